import os
import shutil
import signal

import pytest

from tests.harness import is_alive, parent_of, until

JOB = "steps: {s: {action: {apicall: gate g reply, attempts: {max: 2, interval: 0}, log: '{{ @result }}'}}}"


@pytest.fixture
def command(site):
    site.write("job", JOB)
    site.start()
    site.execute("job")
    return site.reach_gate("g")


@pytest.mark.parametrize("is_daemon_up", [True, False])
def test_with_its_receipt_and_supervisor_gone_an_action_is_interrupted(site, command, is_daemon_up):
    if not is_daemon_up:
        site.stop()
    next((site.root / "state/receipts").iterdir()).unlink()
    os.kill(parent_of(command), signal.SIGKILL)
    if not is_daemon_up:
        site.start()
    until(lambda: not is_alive(command) or site.marks != ["g"])
    site.open_gate("g")
    assert site.marks == ["g"] and site.wait("job")["run_error"].startswith("Interrupted")


@pytest.mark.parametrize("lost", [["receipts"], ["receipts", "supervisors", "unstarted"]])
def test_an_action_that_ended_with_no_daemon_up_is_not_repeated_without_its_receipt(site, command, lost):
    site.stop()
    site.open_gate("g")
    until(lambda: not site.processes())
    for name in lost:
        (os.unlink if name == "unstarted" else shutil.rmtree)(site.root / "state" / name)
    site.start()
    assert site.wait("job")["run_error"].startswith("Interrupted") and site.marks == ["g"]


def test_a_receipt_deleted_under_a_running_command_is_made_again(site, command):
    site.stop()
    shutil.rmtree(site.root / "state/receipts")
    site.open_gate("g")
    until(lambda: not site.processes())
    site.start()
    record = site.wait("job")
    assert (record["task_status"], record["task_message"], site.marks) == ("SUCCESS", "reply", ["g"])


def test_a_stored_call_that_never_started_runs_after_two_kills_and_without_any_receipts(site):
    site.configure("max-commands: 1")
    site.write("job", JOB)
    site.write("next", "steps: {s: {action: {apicall: mark next}}}")
    site.start()
    site.execute("job")
    site.reach_gate("g")
    site.execute("next")
    until(lambda: '"command"' in "".join(path.read_text() for path in site.root.glob("log/next/latest/events.jsonl")))
    site.restart()
    site.stop(signal.SIGKILL)
    shutil.rmtree(site.root / "state/receipts")
    site.start()
    site.open_gate("g")
    assert (site.wait("next")["task_status"], site.marks) == ("SUCCESS", ["g", "next"])
