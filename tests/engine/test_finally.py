import signal

import pytest

from tests.harness import is_alive, until

GATED = """
    steps: {work: {action: {apicall: [mark first, gate work]}}}
    finally: {tidy: {action: {apicall: gate tidy, log: "{{ @run.task_status }}"}}}
"""


@pytest.mark.parametrize(
    ("work", "tidy", "status", "step", "error"),
    [
        ("apicall: 'true'", "'true'", "SUCCESS", "work", None),
        ("apicall: 'false'", "'true'", "ERROR", "work", "CommandError: false exited with status 1"),
        ("apicall: 'true'", "'false'", "ERROR", "tidy", "CommandError: false exited with status 1"),
        ("apicall: 'true'", "sleep 60", "ERROR", "tidy", "Timeout: the finally steps did not end within 2s"),
        (
            "apicall: sleep 60",
            "'false'",
            "TIMEOUT",
            "work",
            "Timeout: the run did not end within 2s; then the finally step 'tidy' failed: CommandError: false exited with status 1",
        ),
    ],
)
def test_finally_runs_after_each_outcome_and_hides_none(site, work, tidy, status, step, error):
    record = site.run(f"""
        steps: {{work: {{action: {{{work}}}}}}}
        finally:
          note: {{action: {{apicall: "mark {{{{ @run.task_status }}}}"}}}}
          tidy: {{action: {{apicall: {tidy}}}}}
        config: {{timeout: 2, finally-timeout: 2}}
    """)
    assert (record["task_status"], record["step"], record["run_error"]) == (status, step, error)
    assert site.marks == [status if step == "work" else "SUCCESS"]


def test_finally_follows_a_cancel_keeps_the_lock_and_outlives_the_daemon(site):
    site.write("p", GATED)
    site.start()
    task = site.execute("p")
    worker = site.reach_gate("work")
    site.spawn("task", "cancel", task)
    site.reach_gate("tidy")
    assert not is_alive(worker)
    site.restart()
    assert site.wait(site.execute("p"))["task_status"] == "SKIPPED"
    site.open_gate("tidy")
    record = site.wait(task)
    assert (record["task_status"], record["step"], record["task_message"]) == ("CANCELLED", "work", "CANCELLED")
    site.open_gate("work")
    assert "no step 'tidy'" in site.checker("task", "retry", task, "--from-step", "tidy").stderr
    assert site.json("task", "retry", task, "--wait")["task_status"] == "SUCCESS"
    assert site.marks == ["first", "work", "tidy", "work", "tidy"]


def test_only_force_ends_finally_and_its_retry_repeats_no_other_step(site):
    site.write("p", GATED)
    site.open_gate("work")
    site.start()
    task = site.execute("p")
    tidier = site.reach_gate("tidy")
    assert "--force" in site.checker("task", "cancel", task).stderr and is_alive(tidier)
    site.checker("task", "cancel", task, "--force")
    assert (site.wait(task)["task_status"], is_alive(tidier)) == ("CANCELLED", False)
    site.open_gate("tidy")
    assert site.json("task", "retry", task, "--wait")["task_status"] == "SUCCESS"
    assert site.marks == ["first", "work", "tidy", "tidy"]


def test_a_run_that_never_started_has_nothing_to_tidy(site):
    site.write("p", GATED + "    config: {start-delay: 1h-2h}")
    site.start()
    assert (site.json("task", "cancel", site.execute("p"))["task_status"], site.marks) == ("CANCELLED", [])


def test_a_second_ctrl_c_ends_finally(site):
    process = site.spawn("run", site.write("p", GATED))
    for gate in ("work", "tidy"):
        pid = site.reach_gate(gate)
        process.send_signal(signal.SIGINT)
        until(lambda pid=pid: not is_alive(pid))
    assert process.wait(30) == 1


def test_a_child_that_succeeds_after_its_parent_stopped_waiting_is_not_run_again(site):
    site.write("child", "steps: {s: {action: {apicall: mark paid}}}\nfinally: {f: {action: {sleep: 2.5}}}")
    record = site.run(
        "steps: {s: {action: {apicall: checker procedure execute child --wait, timeout: 2, attempts: {max: 2}}}}"
    )
    assert (record["task_status"], site.marks) == ("SUCCESS", ["paid"])


def test_statuses_and_triggers_are_plain_text_to_filters(site):
    site.write("child", "steps: {s: {action: {const: 1}}}")
    site.write(
        "job",
        """
        steps:
          start: {action: {apicall: checker procedure execute child, parse: {var: "@deps", op: push}}}
          deps: {action: {apicall: "mark {{ join('+', @deps_status[].task_status) }}"}}
          ask:
            action:
              apicall: checker procedure list
              parse: {var: listed, filter: "join('+', [].last_status)"}
        finally:
          end: {action: {apicall: "mark {{ join('+', [@run.task_status, @run.trigger, listed]) }}"}}
        vars: {listed: {default: ""}}
        """,
    )
    site.start()
    assert site.wait(site.execute("job"))["run_error"] is None
    assert site.marks == ["SUCCESS", "SUCCESS+manual+SUCCESS"]
