from pathlib import Path

import pytest

from tests.harness import is_alive, until

STAMP = 'while read -r line; do sleep 0.02; echo "> $line"; done'
FILTERS = {
    "slow": f"exec > >({STAMP})",
    "silent at first": "exec > >(sleep 1; sed 's/^/> /')",
    "on a named pipe": f'mkfifo "$SITE/pipe"; {STAMP} <"$SITE/pipe" & exec >"$SITE/pipe"',
    "shared with a daemon": f"exec > >({STAMP}); sleep 600 &",
}


def run_script(site, where, text, keys="log: '{{ @result }}'"):
    (site.root / "script").write_text(text)
    return site.run(f"steps: {{s: {{action: {{{where} apicall: bash {site.root}/script, {keys}}}}}}}")


@pytest.mark.parametrize("kind", FILTERS)
def test_the_result_is_whole_behind_a_scripts_own_filter(site, where, kind):
    record = run_script(site, where, f"{FILTERS[kind]}\nseq 40")
    assert record["task_message"] == "\n".join(f"> {number}" for number in range(1, 41))


def test_a_failure_keeps_its_reason_behind_a_filter(site, where):
    record = run_script(site, where, f"exec 2> >({STAMP} >&2); seq 40 >&2; echo the reason >&2; exit 3")
    assert record["run_error"].endswith("> 40\n> the reason")


def test_a_result_that_the_timeout_cuts_off_is_not_used(site, where):
    record = run_script(site, where, "exec > >(sleep 600); echo x", "timeout: 2, log: '{{ @result }}'")
    assert "a filter that it started was still printing" in record["run_error"]


def test_a_result_behind_a_filter_that_stays_silent_is_not_used(site):
    record = run_script(site, "", "echo half; exec > >(sleep 600; cat); echo the rest")
    assert "a filter that it started was still printing" in record["run_error"]


@pytest.mark.parametrize("start", ["chatter &", "echo input | chatter &", "exec > >(cat); chatter &"])
def test_a_daemon_that_keeps_printing_does_not_hold_up_the_run(site, where, start):
    site.tool("chatter", 'echo $$ >"$SITE/daemon.pid"; while echo more; do sleep 0.05; done')
    # To be waited for until the timeout would fail the run.
    assert run_script(site, where, start, "timeout: 9, log: '{{ length(@result) }}'")["run_error"] is None
    assert is_alive(site.pid("daemon"))


def test_what_a_remote_command_leaves_running_can_print_after_the_connection_has_gone(site, sshd):
    site.tool("daemon", "gate g; seq 100000 && seq 100000 >&2 && mark printed")
    record = run_script(site, "ssh: far,", "nohup daemon &")
    assert record["run_error"] is None
    site.reach_gate("g")
    site.open_gate("g")
    until(lambda: "printed" in site.marks)


def test_remote_daemons_do_not_use_up_the_sessions_of_the_shared_connection(site, sshd):
    record = site.run(f"""
        vars: {{all: {{type: array, default: {list(range(12))}}}}}
        steps: {{s: {{action: {{shell: 'sleep 600 &', env: {{N: "{{{{*all}}}}"}}, ssh: far}}}}}}
    """)
    assert (record["run_error"], Path(record["log_dir"], "stderr").read_text(), sshd.logins) == (None, "", 1)
