import json

import pytest

from checkerd.base import sockets

pytestmark = pytest.mark.also_in_a_cluster

JOB = """
    vars:
      where: {type: string, visibility: public, default: here}
      token: {type: string}
      hosts: [ant, bee, cat]
    steps:
      prepare: {action: {apicall: mark ticket, parse: {var: token}}}
      deploy:
        action:
          apicall: deploy {{*hosts}} EXTRA
          log: "{{ @result }}"
        on-error: {handler: tell}
      finish: {action: {apicall: "mark {{ token }} {{ where }}"}}
    error-handlers: {tell: {apicall: mark told}}
"""


@pytest.fixture
def daemon(site):
    site.tool("deploy", '[ "$1" != bee ] || [ -e "$SITE/mended" ] || exit 1; mark "$1"')
    site.start()
    return site


def retry(site, *words):
    return site.json("task", "retry", *words, "--wait")


@pytest.mark.parametrize("extra", ["", "{{ @run.task_uuid }}"])
def test_it_goes_on_from_the_failed_call_with_the_variables(daemon, extra):
    daemon.write("job", JOB.replace("EXTRA", extra))
    failed = daemon.wait(daemon.execute("job", "--var", "where=there"))
    daemon.restart()
    assert retry(daemon, "job")["task_status"] == "ERROR"
    (daemon.root / "mended").touch()
    record = retry(daemon, "job")
    assert (record["task_status"], record["trigger"], record["task_message"]) == (
        "SUCCESS",
        "retry",
        '["ant","bee","cat"]',
    )
    assert daemon.marks == ["ticket", "ant", "told", "told", "bee", "cat", "ticket|there"]
    assert daemon.show(failed["task_uuid"]) == failed


def test_it_runs_the_mended_file(daemon):
    daemon.write("job", JOB)
    daemon.wait(daemon.execute("job"))
    daemon.write(
        "job",
        JOB.replace("[ant, bee, cat]", "[dog, ant]").replace(
            "    steps:", "    steps:\n      new: {action: {apicall: mark new}}"
        ),
    )
    assert retry(daemon, "job")["task_status"] == "SUCCESS"
    assert daemon.marks == ["ticket", "ant", "told", "dog", "ticket|here"]


def test_from_step_and_refusals(daemon):
    daemon.write("job", JOB)
    failed = daemon.wait(daemon.execute("job"))["task_uuid"]
    assert "did you mean 'finish'" in daemon.checker("task", "retry", failed, "--from-step", "finnish").stderr
    succeeded = retry(daemon, failed, "--from-step", "finish")["task_uuid"]
    assert daemon.marks == ["ticket", "ant", "told", "ticket|here"]
    for task, said in ((failed, f"already retried as {succeeded}"), (succeeded, "no failed step")):
        done = daemon.checker("task", "retry", task)
        assert done.returncode == 2 and said in done.stderr


def test_a_cancelled_run_keeps_its_finished_calls(daemon):
    daemon.write("job", "steps: {s: {action: {apicall: [mark once, gate g]}}}")
    daemon.execute("job")
    daemon.reach_gate("g")
    assert "has not ended" in daemon.checker("task", "retry", "job").stderr
    daemon.checker("task", "cancel", "job")
    daemon.wait("job")
    daemon.open_gate("g")
    assert (retry(daemon, "job")["task_status"], daemon.marks) == ("SUCCESS", ["once", "g", "g"])


@pytest.mark.parametrize("fault", ["filter: 'abs(@)', ", "}, log: '{{ abs(seen) }}', x: {"])
def test_an_action_that_succeeded_is_not_run_again_for_a_fault_after_it(daemon, fault):
    job = "vars: {seen: []}\nsteps: {s: {action: {apicall: mark acted, parse: {op: push, var: seen, %s}}}}"
    daemon.write("job", (job % fault).replace(", x: {}", ""))
    assert daemon.wait(daemon.execute("job"))["task_status"] == "ERROR"
    daemon.write("job", job % "")
    record = retry(daemon, "job")
    assert (record["task_status"], record["vars"], daemon.marks) == ("SUCCESS", {"seen": ["acted"]}, ["acted"])


def test_two_retries_at_once_start_one(daemon):
    daemon.write("job", JOB + "    config: {overlap: queue}")
    request = {"op": "task.retry", "args": {"task": daemon.wait(daemon.execute("job"))["task_uuid"]}}
    with sockets.connect(str(daemon.root / "run/control.sock")).makefile("rwb") as connection:
        connection.write((json.dumps(request) + "\n").encode() * 2)
        connection.flush()
        assert sorted("error" in json.loads(connection.readline()) for _ in range(2)) == [False, True]


def test_children_that_were_cancelled_with_it_are_retried_too(daemon):
    daemon.write("child", "steps: {s: {action: {apicall: [mark once, gate g, mark child-done]}}}")
    start = "{apicall: checker procedure execute child, parse: {op: push, var: '@deps'}}"
    daemon.write("job", f"steps: {{a: {{action: {start}}}, b: {{action: {{apicall: mark after}}}}}}")
    daemon.execute("job")
    daemon.reach_gate("g")
    daemon.checker("task", "cancel", "job")
    daemon.wait("job")
    daemon.open_gate("g")
    assert retry(daemon, "job")["task_status"] == "SUCCESS"
    assert daemon.marks == ["once", "g", "g", "child-done", "after"]


def test_output_that_was_not_kept_is_not_made_up_and_from_step_gets_it_anew(daemon):
    job = "vars: {got: []}\nsteps: {s: {action: {apicall: [mark a, seq-of b FAIL ok], %s}}}"
    daemon.write("job", job % "")
    daemon.wait(daemon.execute("job"))
    daemon.write("job", job % "parse: {var: got}")
    assert "its output was not kept" in retry(daemon, "job")["run_error"]
    assert retry(daemon, "job", "--from-step", "s")["vars"] == {"got": ["a", "ok"]}
