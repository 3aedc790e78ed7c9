"""No mishap of a timer or of systemd costs a tick, and no unit gives up."""

import pytest

from tests.harness import until

pytestmark = pytest.mark.xdist_group("test host")

JOB = "steps: {s: {action: {const: 1}}}\nconfig: {schedule: '%s'}"
UNITS = "/run/systemd/system"
SHORT_WAITS = (
    "import sys; from checkerd.daemon.main import main; from checkerd.schedule import stopped_timers, timers; "
    "timers._CHECK_INTERVAL = timers._RETRY_DELAY = stopped_timers._WAIT_LIMIT = 1; sys.exit(main())"
)


@pytest.fixture(scope="module", autouse=True)
def short_waits(installed_host):
    """Makes the daemon look at its timers, and give up on systemd, after a second."""
    folder = f"{UNITS}/checkerd.service.d"
    python = installed_host.sh("dirname $(realpath /usr/local/bin/checkerd)") + "/python"
    installed_host.sh(f"mkdir -p {folder}")
    installed_host.write(f"{folder}/waits.conf", f"[Service]\nExecStart=\nExecStart={python} -Ic '{SHORT_WAITS}'\n")
    installed_host.sh("systemctl daemon-reload")
    yield
    installed_host.sh(f"rm {folder}/waits.conf; systemctl daemon-reload")


def start(host, **schedules):
    for name, schedule in schedules.items():
        host.procedure(name, JOB % schedule)
    until(lambda: all(host.is_active(f"checkerd-{name}.timer") for name in schedules))


def await_ticks(host, name):
    count = host.statuses(name).count("SUCCESS")
    until(lambda: host.statuses(name).count("SUCCESS") >= count + 2)


def state(host, unit):
    return host.sh(f"systemctl show -P ActiveState {unit}")


def test_a_timer_starts_no_process_and_goes_on_firing(host):
    start(host, pulse="* * * * * *")
    assert host.sh("systemctl show -P Unit checkerd-pulse.timer").endswith(".target")
    seen = set()
    until(lambda: seen.add(host.sh("systemctl show -P LastTriggerUSec checkerd-pulse.timer")) or len(seen) > 3)
    assert "checkerd-pulse.timer" in host.sh("systemctl list-timers")


def test_a_failed_timer_costs_no_tick_and_is_started_again(host):
    start(host, pulse="* * * * * *", yearly="@yearly")
    timers = "checkerd-pulse.timer checkerd-yearly.timer"
    # Masking an active timer fails it, and unmasking leaves it so.
    host.sh(f"systemctl mask {timers}; systemctl is-failed {timers}; systemctl unmask {timers}")
    await_ticks(host, "pulse")
    until(lambda: state(host, "checkerd-pulse.timer") == state(host, "checkerd-yearly.timer") == "active")


def test_ticks_go_on_while_systemd_cannot_be_asked_and_a_stopped_timer_stays_stopped(host):
    start(host, pulse="* * * * * *", stopped="* * * * * *")
    host.sh("systemctl stop checkerd-stopped.timer")
    await_ticks(host, "pulse")
    count = len(host.statuses("stopped"))
    host.sh("ln -s /bin/ls /usr/local/bin/systemctl")
    try:
        until(lambda: any("cannot ask systemd" in fault for fault in host.json("status")["faults"]))
        await_ticks(host, "pulse")
    finally:
        host.sh("rm /usr/local/bin/systemctl")
    until(lambda: not host.json("status")["faults"])
    assert len(host.statuses("stopped")) == count


def test_a_deploy_that_removes_and_copies_the_files_leaves_each_timer_as_it_was(host):
    start(host, pulse="* * * * * *", stopped="* * * * * *")
    host.sh("systemctl stop checkerd-stopped.timer; rm /etc/checkerd/procedures/*")
    until(lambda: not host.holds(f"ls {UNITS}/checkerd-*.timer"))
    count = len(host.statuses("stopped"))
    host.procedure("stopped", JOB % "* * * * * *")
    start(host, pulse="* * * * * *")
    await_ticks(host, "pulse")
    assert (state(host, "checkerd-stopped.timer"), len(host.statuses("stopped"))) == ("inactive", count)


def test_no_unit_has_a_start_limit(host):
    start(host, job="@yearly")
    units = "checkerd checkerd-web checkerd-run@job checkerd-job.timer checkerd-timers.target checkerd-tick@0.target"
    assert host.sh(f"systemctl show -P StartLimitIntervalUSec {units}").split() == ["0"] * 6
    host.sh("for _ in $(seq 7); do systemctl restart checkerd-job.timer; systemctl start checkerd-run@job; done")


def test_an_upgrade_replaces_timers_that_ran_a_program_and_revives_those_that_gave_up(host):
    start(host, pulse="* * * * * *", failed="@yearly", stopped="@yearly")
    host.sh(f"""
        systemctl stop checkerd-stopped.timer
        kill -STOP $(systemctl show -P MainPID checkerd)
        cd {UNITS}
        {{ head -1 checkerd-tick@.target; printf '[Service]\\nExecStart=/bin/false\\n'; }} >checkerd-tick@.service
        rm checkerd-tick@.target
        sed -i '/^StartLimit/d; /^Unit=/s/target$/service/' checkerd-*.timer
        systemctl daemon-reload
        for _ in $(seq 7); do systemctl restart checkerd-failed.timer || true; done
        systemctl is-failed checkerd-failed.timer
        kill -KILL $(systemctl show -P MainPID checkerd)
    """)
    until(lambda: host.is_active("checkerd-failed.timer"))
    await_ticks(host, "pulse")
    assert not host.holds(f"test -e {UNITS}/checkerd-tick@.service")
    assert host.sh("systemctl show -P Unit checkerd-pulse.timer").endswith(".target")
    assert (state(host, "checkerd-pulse.timer"), state(host, "checkerd-stopped.timer")) == ("active", "inactive")
