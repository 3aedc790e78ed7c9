import signal

import pytest

from checkerd.api import tasks
from checkerd.api.client import Client
from checkerd.api.grammar import parse_quietly
from checkerd.base.errors import Refused, Unreachable
from tests.harness import until

GATED = "steps: {s: {action: {apicall: gate g}}}"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("", "a command is missing"),
        ("task logs job --stdout --stderr", "give --stdout or --stderr"),
        ("run job.yaml --dry-run --record", "a dry run has nothing to record"),
        ("import crontab - --system --user root", "give --system or --user"),
    ],
)
def test_options_that_contradict_each_other(line, problem):
    with pytest.raises(Refused, match=problem):
        parse_quietly(line.split())


def test_bad_requests_name_the_cause(site):
    site.write("job", GATED)
    site.start()
    for line, problem in (
        ("procedure unschedule abc", "no stored schedule has the id 'abc'; there are none"),
        ("procedure schedule job --at 2300-01-01", "too far ahead"),
        ("task show job", "no procedure of that name has run; see 'checker task list'"),
        ("test missing", "there is no such file or folder"),
        ("web --listen nowhere:x", "nowhere:x"),
        ("web token revoke ci", "there is no token 'ci'"),
    ):
        done = site.checker(*line.split())
        assert done.returncode == 2 and problem in done.stderr, line


def test_task_ids_are_checked_and_a_start_of_one_must_be_unambiguous(site):
    site.write("job", "steps: {s: {action: {const: 1}}}")
    site.start()
    client, ids = Client([f"{site.root}/run/control.sock"]), [f"aaaa000{n}-0000-4000-8000-{0:012}" for n in (1, 2)]
    client.ask(tasks.ExecuteProcedure(name="job", task_id=ids[0]))
    for _ in range(2):
        assert client.ask(tasks.RescheduleTask(task="job", task_id=ids[1])) == {"task_uuid": ids[1]}
    assert len(site.tasks()) == 2
    assert "'aaaa' starts several task ids" in site.checker("task", "show", "aaaa").stderr
    with pytest.raises(Refused, match="cannot be a task id"):
        client.ask(tasks.ExecuteProcedure(name="job", task_id="../x"))


def test_a_client_gives_up_on_a_daemon_that_is_stuck_or_gone(site):
    site.start()
    stuck, left = (Client([f"{site.root}/run/control.sock"], patience=0.2) for _ in range(2))
    with pytest.raises(Refused, match="over the limit of 16 MiB"):
        stuck.ask(tasks.ShowTask(task="x" * (16 << 20)))
    site.daemon.send_signal(signal.SIGSTOP)
    with pytest.raises(Unreachable, match="did not answer"):
        stuck.ask(tasks.ListTasks())
    site.stop(signal.SIGKILL)
    with pytest.raises(Unreachable, match="has not come back"):
        left.ask(tasks.ListTasks())


def test_ctrl_c_leaves_the_run_going_and_says_how_to_end_it(site):
    site.write("job", GATED)
    site.start()
    waiting = site.spawn("procedure", "execute", "job", "--follow")
    assert waiting.stdout.readline() == "[1/1] s\n"
    waiting.send_signal(signal.SIGINT)
    assert "the run goes on; to end it: checker task cancel" in waiting.communicate()[1]
    assert (waiting.returncode, site.show("job")["task_status"]) == (130, "RUNNING")


def test_what_the_built_in_checker_refuses_fails_the_step(site):
    site.write("slow", "vars: {v: {visibility: public, default: ''}}\n" + GATED)
    site.start()
    site.execute("slow")
    for action, error in (
        ("apicall: checker task show nothing", "CommandError: checker: no task has the id 'nothing'"),
        ("apicall: checker status, marker: done", "the built-in checker starts no process"),
        ("apicall: checker task wait slow, timeout: 0.1", "checker did not end within"),
        ("apicall: 'checker procedure schedule slow --at 1h --var v={{ key }}'", "a schedule cannot keep a secret"),
    ):
        site.write("job", f"vars: {{key: {{secret: true, default: hunter22}}}}\nsteps: {{s: {{action: {{{action}}}}}}}")
        assert error in site.wait(site.execute("job"))["run_error"]


def test_run_waits_for_children_that_the_procedure_did_not_wait_for(site):
    site.write("child", "steps: {s: {action: {apicall: [gate g, mark done]}}}")
    running = site.spawn("run", site.write("job", "steps: {s: {action: {apicall: checker procedure execute child}}}"))
    site.reach_gate("g")
    until(lambda: any('"end"' in path.read_text() for path in site.root.glob("log/job/*/events.jsonl")))
    site.open_gate("g")
    assert (running.wait(30), site.marks) == (0, ["g", "done"])
