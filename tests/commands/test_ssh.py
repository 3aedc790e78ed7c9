import json
import os
import signal
from pathlib import Path

from tests.harness import is_alive, parent_of, until

AWKWARD = "a b'c\"d $(mark injected) `id` \\ ; * \n юникод"


def test_values_stay_values_and_off_the_command_line(site, sshd):
    folder = site.root / "a 'folder'"
    folder.mkdir()
    record = site.run(
        """
        vars: {v: {type: string, visibility: public}, folder: {type: string, visibility: public}}
        steps:
          words: {action: {apicall: "printf [%s] {{ v }} ''", ssh: far, log: "{{ @result }}"}}
          settings:
            action:
              shell: printf '%s|' "$FAR" "$v" "$OWN" "$PWD"; cat
              ssh: far
              env: {OWN: "{{ v }}"}
              workdir: "{{ folder }}"
              stdin: "<{{ v }}>"
              log: "{{ @result }}"
          hidden:
            action: {shell: "! grep -sl 'off[-]the-line' /proc/[0-9]*/cmdline | grep .", ssh: far, env: {X: off-the-line}}
        """,
        *("--var", f"v={AWKWARD}", "--var", f"folder={folder}"),
    )
    assert record["run_error"] is None
    assert record["task_message"] == f"[{AWKWARD}][]\nyes|{AWKWARD}|{AWKWARD}|{folder}|<{AWKWARD}>"
    assert (site.marks, sshd.logins) == ([], 1)
    assert Path(record["log_dir"], "stderr").read_text() == ""


def test_the_remote_status_is_told_from_a_failure_of_ssh(site, sshd):
    def error_of(keys):
        return site.run(f"steps: {{s: {{action: {{{keys}}}}}}}")["run_error"]

    assert error_of("shell: exit 255, ssh: far, exit-codes: 255") is None
    assert error_of("shell: echo bad >&2; exit 7, ssh: far").endswith("on far exited with status 7: bad")
    assert "a remote shell cannot set 'a-b'" in error_of("apicall: mark x, ssh: far, env: {a-b: 1}")
    assert "no such workdir on far" in error_of("apicall: mark x, ssh: far, workdir: /nowhere, exit-codes: [0, 1, 2]")
    (sshd.folder / "known_hosts").write_text("")
    refused = error_of("apicall: mark x, ssh: far-unknown, exit-codes: [0, 255]")
    assert refused.startswith("CommandError: cannot start mark") and "Host key verification failed" in refused
    assert "not an ssh target" in error_of("""apicall: mark x, ssh: "{{ '-oProxyCommand=mark' }}" """)
    assert site.marks == []


def test_a_timeout_ends_the_remote_tree_and_spares_the_shared_connection(site, sshd):
    site.tool("stubborn", "trap '' TERM; echo $$ >$SITE/$1.pid; while :; do sleep 1; done")
    site.write(
        "slow",
        """
        steps: {s: {action: {shell: "setsid stubborn apart & env -i SITE=$SITE $(which stubborn) bare & gate slow", ssh: far}}}
        config: {kill-after: 0.3}
    """,
    )
    site.write("other", "steps: {s: {action: {apicall: gate other, ssh: far}}}")
    site.start()
    slow = site.execute("slow")
    pids = [site.reach_gate("slow"), site.pid("apart"), site.pid("bare")]
    other = site.execute("other")
    site.reach_gate("other")
    site.checker("task", "cancel", slow)
    assert site.wait(slow)["task_status"] == "CANCELLED"
    assert not any(map(is_alive, pids))
    site.restart()
    site.open_gate("other")
    assert (site.wait(other)["task_status"], sshd.logins) == ("SUCCESS", 1)
    record = site.run("steps: {s: {action: {apicall: gate late, ssh: far, timeout: 2}}}")
    assert record["run_error"].startswith("CommandTimeout") and not is_alive(site.pid("late"))


def test_a_lost_connection_is_not_tried_again(site, sshd):
    site.write("p", "steps: {s: {action: {apicall: gate once, ssh: far, attempts: {max: 3, interval: 0}}}}")
    site.start()
    task = site.execute("p")
    pid = site.reach_gate("once")
    above = parent_of(pid)
    while not Path(f"/proc/{above}/comm").read_text().startswith("sshd"):
        above = parent_of(above)
    os.kill(above, signal.SIGKILL)
    assert site.wait(task)["run_error"].startswith("Interrupted: the connection was lost")
    until(lambda: not is_alive(pid))
    assert site.marks == ["once"]


def test_large_input_and_output_pass_whole_and_a_started_daemon_stays(site, sshd):
    (site.root / "vars.json").write_text(json.dumps({"text": "0123456789'\n" * 30_000}))
    record = site.run(
        """
        vars: {text: {type: string, visibility: public}}
        steps: {s: {action: {shell: "cat; printf end; sleep 60 & echo $! >$SITE/daemon.pid", ssh: far, stdin: "{{ text }}"}}}
        """,
        *("--vars", "@vars.json"),
    )
    assert record["run_error"] is None
    assert Path(record["log_dir"], "stdout").read_text() == "0123456789'\n" * 30_000 + "end"
    assert is_alive(site.pid("daemon"))


def test_a_failed_commands_workers_end_and_its_daemons_stay(site, sshd):
    script = "gate worker >/dev/null & setsid gate daemon >/dev/null & until [ $(wc -l <$SITE/marks) = 2 ]; do sleep 0.02; done; exit 3"
    assert "status 3" in site.run(f"steps: {{s: {{action: {{shell: '{script}', ssh: far}}}}}}")["run_error"]
    assert (is_alive(site.pid("worker")), is_alive(site.pid("daemon"))) == (False, True)


def test_what_the_login_prints_is_not_the_commands_output(site, sshd):
    (sshd.folder / ".bashrc").write_text("echo Welcome; printf 'no locale' >&2\n")
    record = site.run("steps: {s: {action: {apicall: echo 42, ssh: far, log: '{{ @result }}'}}}")
    assert (record["task_message"], Path(record["log_dir"], "stderr").read_text()) == ("42", "")
    (sshd.folder / ".bashrc").write_text("echo This account is closed >&2; exit 1\n")
    assert "This account is closed" in site.run("steps: {s: {action: {apicall: 'true', ssh: far}}}")["run_error"]


def test_more_commands_at_once_than_sshd_takes_sessions_or_logins(site, sshd):
    with open(sshd.folder / "ssh_config", "a") as config:
        config.write(f"KnownHostsCommand {site.root}/bin/lag %I\n")
    site.tool("lag", "[ $1 = ORDER ] || sleep 1")  # as on a real network, logins overlap
    site.tool("meet", "mark $1; until [ $(wc -l <$SITE/marks) = 30 ]; do sleep 0.5; done")
    record = site.run(
        f"vars: {{all: {{type: array, default: {list(range(30))}}}}}\n"
        "steps: {s: {action: {apicall: 'meet {{*all}}', ssh: far, parallel: 30, timeout: 40s}}}"
    )
    assert (record["run_error"], Path(record["log_dir"], "stderr").read_text()) == (None, "")
