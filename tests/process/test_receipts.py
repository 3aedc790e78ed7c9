import os
import shutil
import signal

import pytest

from checkerd.process import receipt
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


def test_a_supervisor_that_gets_sigterm_ends_its_command_as_interrupted(site):
    site.write("job", "steps: {s: {action: {apicall: gate g}}}\nconfig: {kill-after: 200ms}")
    site.start()
    site.execute("job")
    os.kill(parent_of(command := site.reach_gate("g")), signal.SIGTERM)
    assert site.wait("job")["run_error"].startswith("Interrupted") and not is_alive(command)


def test_a_call_that_is_cancelled_while_it_waits_for_a_supervisor_never_starts(site):
    site.configure("max-commands: 1")
    site.write("job", JOB)
    site.write("next", "steps: {s: {action: {apicall: mark next}}}")
    site.start()
    site.execute("job")
    site.reach_gate("g")
    site.execute("next")
    until(lambda: '"command"' in "".join(path.read_text() for path in site.root.glob("log/next/latest/events.jsonl")))
    site.checker("task", "cancel", "next")
    assert site.wait("next")["task_status"] == "CANCELLED"
    site.open_gate("g")
    assert (site.wait("job")["task_status"], site.marks) == ("SUCCESS", ["g"])


def test_a_killed_fork_server_and_idle_supervisor_are_replaced(site):
    site.write("job", "steps: {s: {action: {shell: 'echo $PPID', log: '{{ @result }}'}}}")
    site.start()
    supervisor = int(site.wait(site.execute("job"))["task_message"])
    for pid in (parent_of(supervisor), supervisor):
        assert pid in site.processes()
        os.kill(pid, signal.SIGKILL)
    assert site.wait(site.execute("job"))["task_status"] == "SUCCESS"


def test_output_over_the_limit_is_an_error_and_not_a_shorter_result(tmp_path, monkeypatch):
    monkeypatch.setattr(receipt, "MAX_CAPTURE", 4)
    file = receipt.Receipt(str(tmp_path / "call"))
    for data in (b"abc", b"de", b"f"):
        file.capture(data)
    file.close(sync=False)
    assert file.captured == 3 and "over the limit" in file.capture_error


@pytest.mark.parametrize("text", ['{"outcome": {"sta', '{"outcome": {"status": 0, "captured": 9}}\n'])
def test_a_torn_receipt_gives_no_outcome(tmp_path, text):
    (tmp_path / "call").write_text(text)
    assert receipt.read_header(str(tmp_path / "call")) == {}
