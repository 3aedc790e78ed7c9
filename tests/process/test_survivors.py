"""Root without the right to kill stands in for a user, and a process of nobody's for a child of sudo."""

import os
import signal

import pytest

from tests.harness import is_alive, parent_of, until

CANNOT_KILL = ("setpriv", "--bounding-set", "-kill")


@pytest.fixture
def stuck(site, root_only, where):
    site.tool("other", "exec setpriv --reuid 65534 sh -c 'echo $$; exec sleep 600' >\"$SITE/other.pid\"")
    site.tool(
        "work", 'other & until [ -s "$SITE/other.pid" ]; do sleep 0.02; done; mark began; [ -z "$1" ] || exit $1; wait'
    )
    if where:
        (site.root / "ssh/.bashrc").write_text(f"exec {' '.join(CANNOT_KILL)} sh\n")
    site.write("probe", "steps: {s: {action: {const: 1}}}\nconfig: {lock: shared, overlap: skip}")
    site.start(*CANNOT_KILL)

    def start(action="apicall: work", config=""):
        site.write(
            "job", f"steps: {{s: {{action: {{{where} {action}}}}}}}\nconfig: {{{config} lock: shared, kill-after: 0.1}}"
        )
        site.checker("reload")
        site.execute("job")
        until(lambda: site.marks)
        return site.pid("other")

    return start


def assert_said_and_held(site, pid, start_of_error):
    error = site.wait("job")["run_error"]
    assert error.startswith(start_of_error)
    assert error.count(f"could not be ended and is still running: {pid} (sleep)") == 1
    assert f"could not be ended: {pid} (sleep)" in site.wait(site.execute("probe"))["run_error"]
    assert site.marks == ["began"]
    os.kill(pid, signal.SIGKILL)
    until(lambda: site.wait(site.execute("probe"))["task_status"] == "SUCCESS")


@pytest.mark.parametrize(
    ("action", "config", "error"),
    [
        ("apicall: work, timeout: 2", "", "CommandTimeout"),
        ("apicall: work", "timeout: 2,", "Timeout"),
        ("apicall: work 3", "", "CommandError"),
    ],
)
def test_a_process_that_cannot_be_ended_is_named_and_keeps_the_lock(site, stuck, action, config, error):
    assert_said_and_held(site, stuck(action, config), error)


def test_after_a_cancel_it_keeps_the_lock_through_a_restart(site, stuck):
    pid = stuck()
    site.checker("task", "cancel", "job")
    site.wait("job")
    site.restart()
    assert_said_and_held(site, pid, "Cancelled")


def test_no_attempt_starts_beside_it_even_after_a_restart(site, stuck):
    pid = stuck("apicall: work 3, attempts: {max: 2, interval: 2}")
    until(lambda: '"exit"' in (site.root / "log/job/latest/events.jsonl").read_text())
    site.restart()
    assert_said_and_held(site, pid, "AttemptsLimitReached")


@pytest.mark.parametrize("where", [""])
def test_it_is_named_and_keeps_the_lock_when_the_supervisor_is_killed(site, stuck):
    pid = stuck()
    os.kill(parent_of(work := parent_of(pid)), signal.SIGKILL)
    assert_said_and_held(site, pid, "Interrupted")
    assert not is_alive(work)


@pytest.mark.parametrize("where", [""])
def test_it_is_named_in_the_log_when_a_handler_lets_the_run_succeed(site, stuck):
    pid = stuck("apicall: work 3}, on-error: {handler: _continue")
    assert site.wait("job")["task_status"] == "SUCCESS"
    until(lambda: f"could not be ended and is still running: {pid} (sleep)" in site.daemon_log, 10)
