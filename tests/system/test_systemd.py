import json
import shutil

import pytest

from tests.harness import until

pytestmark = pytest.mark.xdist_group("test host")

EVERY_SECOND = "steps: {s: {action: {apicall: 'true'}}}\nconfig: {schedule: '* * * * * *'}"
GATED = "steps: {s: {action: {shell: 'echo $$ >>/run/%s.pids; until [ -e /run/%s.open ]; do sleep 0.05; done'}}}\n"


def gated(host, name, more=""):
    host.procedure(name, GATED % (name, name) + more)


def reach_gate(host, name):
    return until(lambda: host.run(f"cat /run/{name}.pids").stdout.strip())


@pytest.mark.skipif(
    not shutil.which("prometheus-node-exporter") or not shutil.which("prometheus"),
    reason="needs Debian's Prometheus and node_exporter",
)
def test_a_timer_fires_a_procedure_and_prometheus_sees_its_success(host):
    host.write(
        "/etc/prometheus/prometheus.yml",
        """
        global: {scrape_interval: 1s}
        scrape_configs: [{job_name: node, static_configs: [{targets: ["127.0.0.1:9100"]}]}]
        """,
    )
    host.sh("systemctl start prometheus prometheus-node-exporter")
    host.procedure("pulse", EVERY_SECOND)

    def query(expression):
        answer = host.run(f"promtool query instant -o json http://127.0.0.1:9090 '{expression}'")
        return [sample["value"][1] for sample in json.loads(answer.stdout or "[]")]

    until(lambda: query('checkerd_procedure_last_run_success{procedure="pulse",runner="daemon"}') == ["1"], limit=90)
    assert query("node_textfile_scrape_error") == ["0"]
    assert host.json("status")["scheduler"] == "systemd"
    until(lambda: host.sh("systemctl show -P LastTriggerUSec checkerd-pulse.timer") not in ("", "n/a"))
    assert (
        host.sh(
            'for file in /var/lib/prometheus/node-exporter/checkerd*.prom; do promtool check metrics <"$file" 2>&1; done'
        )
        == ""
    )
    host.sh("systemctl stop prometheus prometheus-node-exporter")


def test_timers_follow_their_files_and_all_units_verify(host):
    odd_timer = r"checkerd-50\x25\x20\xd1\x8f.timer"
    host.procedure("50% я", EVERY_SECOND)
    host.procedure(
        "two",
        "steps: {s: {action: {const: 1}}}\nconfig: {schedule: ['0 3 1 * 1', 'Sat 04:00'], timezone: Europe/Berlin}",
    )
    until(lambda: "SUCCESS" in host.statuses("50% я"))
    timers = until(
        lambda: len(found := host.sh("ls /run/systemd/system | grep '^checkerd-two' || true").split()) == 2 and found
    )
    verified = host.run(
        "systemd-analyze verify checkerd.service checkerd-run@two.service /run/systemd/system/checkerd-*"
    )
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    assert "checkerd-two.timer" in timers and until(lambda: host.is_active(odd_timer))

    host.procedure("two", EVERY_SECOND)
    host.sh("rm '/etc/checkerd/procedures/50% я.yaml'")
    until(lambda: "SUCCESS" in host.statuses("two"))
    until(lambda: host.sh("cd /run/systemd/system; echo checkerd-*.timer") == "checkerd-two.timer")
    assert not host.is_active(odd_timer)

    host.sh("systemctl stop checkerd")
    until(lambda: not host.is_active("checkerd-two.timer"))
    host.sh("systemctl start checkerd")
    until(lambda: host.is_active("checkerd-two.timer"))
    assert host.sh("systemctl list-units --failed --no-legend") == ""


def test_a_stopped_or_masked_timer_stops_its_schedule_across_reloads_and_restarts(host):
    names = ("stopped", "masked", "going")
    for name in names:
        host.procedure(name, EVERY_SECOND)
    until(lambda: all("SUCCESS" in host.statuses(name) and host.is_active(f"checkerd-{name}.timer") for name in names))
    host.sh("systemctl stop checkerd-stopped.timer; systemctl mask --now checkerd-masked.timer")

    def let_ticks_pass():
        count = len(host.statuses("going"))
        until(lambda: len(host.statuses("going")) >= count + 2)
        return [len(host.statuses(name)) for name in names[:2]]

    counts = let_ticks_pass()
    crash = "kill -9 $(systemctl show -P MainPID checkerd); sleep 0.1; until checker status; do sleep 0.1; done"
    for change in ("systemctl reload checkerd", crash, "systemctl restart checkerd", crash):
        host.sh(change)
        assert let_ticks_pass() == counts
    assert host.json("status")["faults"] == []
    timers = "checkerd-masked.timer checkerd-stopped.timer"
    host.sh(f"systemctl unmask checkerd-masked.timer; systemctl start {timers}")
    until(lambda: len(host.statuses("stopped")) > counts[0] and len(host.statuses("masked")) > counts[1])
    host.sh(f"systemctl stop {timers}")
    assert let_ticks_pass() == let_ticks_pass()


def test_a_timer_masked_before_its_file_exists_stops_the_schedule_from_its_first_tick(host):
    host.sh("systemctl mask checkerd-barred.timer; touch /etc/systemd/system/checkerd-emptied.timer")
    for name in ("barred", "emptied", "free"):
        host.procedure(name, EVERY_SECOND)
    until(lambda: len(host.statuses("free")) >= 3)
    assert host.statuses("barred") == host.statuses("emptied") == []
    assert host.json("status")["faults"] == []


def test_timers_that_stopped_with_a_crashed_daemon_come_back(host):
    host.procedure("pulse", EVERY_SECOND)
    until(lambda: "SUCCESS" in host.statuses("pulse"))
    host.sh("kill -9 $(systemctl show -P MainPID checkerd); systemctl stop checkerd")
    until(lambda: not host.is_active("checkerd-pulse.timer"))
    host.sh("systemctl start checkerd")
    until(lambda: host.is_active("checkerd-pulse.timer"))


def test_the_run_unit_waits_fails_and_cancels(host):
    host.procedure("db-backup", "steps: {s: {action: {apicall: 'true'}}}")
    host.procedure("failing", "steps: {s: {action: {apicall: 'false'}}}")
    gated(host, "long")
    host.sh("systemctl start checkerd-run@db-backup")
    assert host.json("task show db-backup")["trigger"] == "systemd" and host.statuses("db-backup") == ["SUCCESS"]
    assert not host.holds("systemctl start checkerd-run@failing")
    host.sh("systemctl start --no-block checkerd-run@long")
    command = reach_gate(host, "long")
    host.sh("systemctl stop checkerd-run@long")
    assert host.statuses("long") == ["CANCELLED"] and not host.holds(f"kill -0 {command}")


def test_the_journal_has_priorities_and_systemd_the_status(host):
    host.procedure("typo", "stpes: {}")
    until(lambda: "stpes" in host.sh("journalctl -u checkerd -p err -o cat"))
    assert "ready" not in host.sh("journalctl -u checkerd -p warning -o cat")
    until(lambda: "1 broken" in host.sh("systemctl show -P StatusText checkerd"))
    config = "/etc/checkerd/checkerd.yaml"
    host.sh(f"cp {config} /run/good.yaml; seq -f 'ключ%g: 1' 100 >>{config}")
    host.sh(f"checker reload || cp /run/good.yaml {config}")
    until(lambda: "ключ1" in host.sh("systemctl show -P StatusText checkerd"))


def test_operators_are_let_in_and_other_users_are_not(host):
    host.procedure("job", "steps: {s: {action: {apicall: echo hello}}}")
    host.sh("useradd -m -G checkerd operator-1; useradd -m stranger")
    host.sh("runuser -u operator-1 -- checker procedure execute job --wait")
    assert host.sh("runuser -u operator-1 -- checker task logs job --stdout") == "hello"
    refused = host.run("runuser -u stranger -- checker status")
    assert refused.returncode == 69 and "group 'checkerd'" in refused.stderr
    assert not host.holds("runuser -u stranger -- cat /var/log/checkerd/job/latest/stdout")
    host.sh(
        "runuser -l stranger -c 'checker run /etc/checkerd/procedures/job.yaml && test -s .local/state/checkerd/log/job/latest/stdout'"
    )


def test_it_works_as_a_user_service(host):
    host.sh("useradd -m -u 4321 someone; install -d -o someone -m 700 /run/user/4321")
    host.sh(
        "systemd-run --unit=manager -p User=someone -p Delegate=yes -p Type=notify -E XDG_RUNTIME_DIR=/run/user/4321 /lib/systemd/systemd --user"
    )
    as_user = "runuser -u someone -- env XDG_RUNTIME_DIR=/run/user/4321"
    host.sh(f"{as_user} systemctl --user start checkerd")
    host.sh(f"{as_user} tee /home/someone/.config/checkerd/procedures/mine.yaml", EVERY_SECOND.encode())
    until(lambda: "SUCCESS" in host.sh(f"{as_user} checker task list --procedure mine"))
    until(lambda: host.holds(f"{as_user} systemctl --user is-active checkerd-mine.timer"))
    assert (
        host.sh(f"{as_user} systemctl --user show -P StartLimitIntervalUSec checkerd checkerd-run@x").split()
        == ["0"] * 2
    )
    host.sh("systemctl stop manager")


def test_uninstall_keeps_the_data_and_a_new_install_the_config(host):
    host.procedure("kept", EVERY_SECOND)
    until(lambda: "SUCCESS" in host.statuses("kept"))
    host.sh("echo 'max-commands: 9' >>/etc/checkerd/checkerd.yaml; make -C /srv/checkerd uninstall")
    assert host.sh("find /usr/local/bin /usr/local/lib /run/systemd/system -maxdepth 3 -name 'checker*'") == ""
    assert not host.is_active("checkerd") and not host.is_active("checkerd-kept.timer")
    host.sh(
        "PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/checkerd/wheelhouse make -C /srv/checkerd install; systemctl start checkerd"
    )
    assert "SUCCESS" in host.statuses("kept") and host.holds("grep 'max-commands: 9' /etc/checkerd/checkerd.yaml")


@pytest.mark.parametrize(
    "upset",
    [
        "systemctl restart checkerd",
        "kill -9 $(systemctl show -P MainPID checkerd)",
        "systemctl kill -s ABRT checkerd",
        "make -C /srv/checkerd install PIP_NO_INDEX=1 PIP_FIND_LINKS=/srv/checkerd/wheelhouse",
    ],
)
def test_a_run_and_its_unit_survive_the_daemon(host, upset):
    host.sh("rm -f /run/backup.*")
    gated(host, "backup")
    host.procedure("pulse", EVERY_SECOND)
    host.sh("systemctl start --no-block checkerd-run@backup")
    command = reach_gate(host, "backup")
    before = host.json("status")["pid"]
    host.sh(upset)
    until(lambda: host.holds("checker status") and host.json("status")["pid"] != before)
    assert "checkerd-commands-" in host.sh(f"cat /proc/{command}/cgroup")
    host.sh("touch /run/backup.open")
    until(lambda: host.sh("systemctl show -P ActiveState checkerd-run@backup") == "inactive")
    assert (host.statuses("backup"), host.sh("cat /run/backup.pids")) == (["SUCCESS"], command)
    pulses = len(host.statuses("pulse"))
    until(lambda: len(host.statuses("pulse")) > pulses + 1)
    assert f"left-over process {command} " not in host.sh("journalctl -u checkerd")


def test_the_watchdog_replaces_a_daemon_that_hangs(host):
    drop_in = "/run/systemd/system/checkerd.service.d"
    host.sh(f"mkdir {drop_in}; printf '[Service]\\nWatchdogSec=4\\nTimeoutAbortSec=1\\n' >{drop_in}/quick.conf")
    host.sh("systemctl daemon-reload; systemctl restart checkerd")
    gated(host, "steady")
    host.sh("checker procedure execute steady")
    reach_gate(host, "steady")
    before = host.json("status")["pid"]
    host.sh(f"kill -STOP {before}")
    until(
        lambda: host.sh("systemctl show -P MainPID checkerd") not in ("0", str(before)) and host.is_active("checkerd")
    )
    host.sh(f"rm -r {drop_in}; systemctl daemon-reload; touch /run/steady.open; checker task wait steady")
    assert "Watchdog timeout" in host.sh("journalctl -u checkerd")


def test_at_shutdown_commands_get_sigterm_and_are_not_run_again(host):
    # The cleanup takes long enough for a second SIGTERM to spoil it.
    script = "trap 'sleep 1 && touch /run/tidied; exit 0' TERM; echo $$ >>/run/tidy.pids; sleep 600 & wait"
    host.procedure("tidy", f'steps: {{s: {{action: {{shell: "{script}"}}}}}}')
    host.sh("checker procedure execute tidy")
    command = reach_gate(host, "tidy")
    host.sh("systemctl stop checkerd 'checkerd-commands-*'; test -e /run/tidied; systemctl start checkerd")
    assert host.json("task wait tidy")[0]["run_error"].startswith("Interrupted")
    assert host.sh("cat /run/tidy.pids") == command


def test_stored_schedules_get_timers_and_a_pause_holds_under_them(host):
    host.procedure("job", "steps: {s: {action: {const: 1}}}")
    timer = host.json("procedure schedule job --at 3s")["timer"]
    until(lambda: host.statuses("job") == ["SUCCESS"])
    until(lambda: not host.holds(f"test -e /run/systemd/system/{timer}"))
    host.procedure("pulse", EVERY_SECOND)
    host.sh("checker procedure pause job; checker procedure schedule job --cron '* * * * * *'")
    until(lambda: len(host.statuses("pulse")) > 2)
    assert len(host.statuses("job")) == 1
    host.sh("checker procedure resume job")
    until(lambda: len(host.statuses("job")) > 1)
    host.sh(f"checker procedure unschedule {host.json('procedure show job')['schedules'][0]['id']}")


def test_a_timer_that_systemd_refuses_is_a_fault(host):
    drop_in = "/run/systemd/system/checkerd-refused.timer.d"
    host.sh(f"mkdir {drop_in}; printf '[Timer]\\nOnCalendar=\\n' >{drop_in}/empty.conf")
    host.procedure("refused", EVERY_SECOND)
    assert "checkerd-refused.timer" in until(lambda: host.json("status")["faults"])[0]
    until(lambda: "SUCCESS" in host.statuses("refused"))
    host.sh(f"rm -r {drop_in}; systemctl daemon-reload")
    until(lambda: host.is_active("checkerd-refused.timer") and not host.json("status")["faults"])
