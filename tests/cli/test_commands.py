import json
import os
import pty
import subprocess
from contextlib import suppress

import click
import pytest

from checkerd.api.grammar import checker
from tests.harness import REPOSITORY, until

JOB = """
    vars: {word: {type: string, visibility: public, default: ok, description: what to say}}
    steps:
      first: {action: {shell: echo to-stdout; echo to-stderr >&2, log: a log line}}
      second: {action: {apicall: "seq-of {{ word }} {{ word }}"}}
    config: {description: Says a word, tags: [talk]}
"""
RECORD_KEYS = {
    *("task_uuid", "task_name", "task_status", "step", "task_steps_total", "run_error", "task_message", "run_on_vip"),
    *("run_on_node", "worker_node", "created_at", "updated_at", "started_at", "finished_at", "trigger", "parent_uuid"),
    *("vars", "waiting_for", "log_dir"),
}


@pytest.fixture
def daemon(site):
    site.write("job", JOB)
    site.start()
    return site


def all_commands(command=checker, words=()):
    yield words
    for name, child in command.commands.items() if isinstance(command, click.Group) else ():
        yield from all_commands(child, (*words, name))


@pytest.mark.parametrize("words", list(all_commands()), ids=" ".join)
def test_every_help_has_an_example(site, words):
    done = site.checker(*words, "--help")
    assert done.returncode == 0 and " ".join(("checker", *words)) in done.stdout.partition("Example:")[2]


def test_without_a_daemon(site):
    done = site.checker("task", "list")
    assert done.returncode == 69 and "systemctl start checkerd" in done.stderr


def test_run_shows_steps_output_and_log_lines_in_order_as_plain_text(site):
    done = site.checker("run", site.write("job", JOB))
    assert done.stdout.splitlines()[:-1] == ["[1/2] first", "to-stdout", "  a log line", "[2/2] second", "ok"]
    assert done.stdout.splitlines()[-1].startswith("job: SUCCESS in ") and done.stderr == "to-stderr\n"


def test_a_terminal_gets_live_progress_and_colour(site):
    ours, theirs = pty.openpty()
    site.env.pop("NO_COLOR", None)
    run = site.spawn("run", site.write("job", "steps: {s: {action: {apicall: gate g}}}"), stdout=theirs, stderr=theirs)
    os.close(theirs)
    seen = b""
    while b"s gate g" not in seen:
        seen += os.read(ours, 4096)
    site.open_gate("g")
    with suppress(OSError):
        while True:
            seen += os.read(ours, 4096)
    assert run.wait() == 0 and b"\x1b[32mSUCCESS" in seen


def test_a_reader_that_leaves_does_not_stop_the_run(site):
    run = site.spawn(
        "run", site.write("job", "steps: {a: {action: {apicall: seq 500000}}, b: {action: {apicall: mark b}}}")
    )
    run.stdout.close()
    assert "Traceback" not in run.stderr.read()
    assert site.marks == ["b"]


@pytest.mark.parametrize("spelling", [["--json", "job"], ["--json", "yes", "job"], ["--name", "job", "--json=true"]])
def test_execute_prints_the_record_and_nothing_else(daemon, spelling):
    record = json.loads(daemon.checker("procedure", "execute", "--wait", *spelling).stdout)
    assert record.keys() >= RECORD_KEYS and (record["task_status"], record["trigger"]) == ("SUCCESS", "manual")


def test_execute_without_waiting_prints_the_task_id(daemon):
    answer = json.loads(daemon.checker("procedure", "execute", "job", "--json", "no").stdout)
    assert list(answer) == ["task_uuid"] and daemon.wait(answer["task_uuid"][:6])["task_uuid"] == answer["task_uuid"]


def test_exit_statuses(daemon):
    assert daemon.checker("procedure", "execute", "job", "--follow", "--var", "word=FAIL").returncode == 1
    failed = daemon.show("job")["task_uuid"]
    assert daemon.checker("task", "wait", daemon.execute("job")).returncode == 0
    assert daemon.checker("task", "wait", "job", failed).returncode == 1
    assert daemon.checker("task", "cancel", failed).returncode == 2
    assert daemon.checker("task", "show", "zzz").returncode == 2
    done = daemon.checker("procedure", "execute", "jbo")
    assert done.returncode == 2 and "did you mean 'job'" in done.stderr


def test_lists_and_their_filters(daemon):
    daemon.write("other", "steps: {s: {action: {const: 1}}}")
    ids = [
        daemon.wait(daemon.execute(*words))["task_uuid"] for words in (["job"], ["other"], ["job", "--var=word=FAIL"])
    ]

    def listed(*words):
        return [ids.index(task["task_uuid"]) for task in daemon.json("task", "list", *words)]

    assert listed() == listed("--since", "1h") == [2, 1, 0]
    assert (listed("--procedure", "job"), listed("--status", "error"), listed("--limit", "1")) == ([2, 0], [2], [2])
    assert listed("--since", "2200-01-01") == []
    for words in (["--failed"], ["--tag", "talk"]):
        assert [row["name"] for row in daemon.json("procedure", "list", *words)] == ["job"]
    table = daemon.checker("task", "list").stdout.splitlines()
    assert table[1].split()[:3] == [ids[2][:8], "job", "ERROR"] and "it broke" in table[1] and "\x1b" not in table[1]
    assert 'word: public string = "ok"  # what to say' in daemon.checker("procedure", "show", "job").stdout


def test_show_says_what_a_run_waits_for(site):
    site.write("job", "steps: {s: {conditions: {apicall: 'echo [7]', expect: {filter: '[0]', op: '<', value: 5}}}}")
    site.start()
    site.execute("job")
    until(lambda: "condition 1: [0] is 7, wanted < 5" in site.checker("task", "show", "job").stdout)


def test_logs(daemon):
    daemon.wait(daemon.execute("job"))
    assert daemon.checker("task", "logs", "job", "--stdout").stdout == "to-stdout\nok\n"
    assert daemon.checker("task", "logs", "job", "--stderr").stdout == "to-stderr\n"
    assert "a log line" in daemon.checker("task", "logs", "job").stdout
    assert daemon.json("task", "logs", "job")[-1]["status"] == "SUCCESS"


def test_logs_follow_prints_as_the_run_goes(site):
    site.write("job", "steps: {s: {action: {shell: echo early; gate g late}}}")
    site.start()
    follower = site.spawn("task", "logs", site.execute("job"), "--follow", "--stdout")
    assert follower.stdout.readline() == "early\n"
    site.open_gate("g")
    assert follower.stdout.read() == "late\n" and follower.wait() == 0


def test_reschedule_repeats_the_values(daemon):
    first = daemon.wait(daemon.execute("job", "--var", "word=again"))["task_uuid"]
    again = daemon.wait(daemon.json("scheduler", "request", "reschedule", "--task", first)["task_uuid"])
    assert (again["vars"], daemon.marks) == ({"word": "again"}, ["again", "again"])
    later = daemon.json("scheduler", "request", "reschedule", "--task", first, "--delay", "1h")["task_uuid"]
    assert daemon.show(later)["task_status"] == "PENDING"
    assert "unknown node" in daemon.checker("scheduler", "request", "reschedule", "--task", first, "--node", "x").stderr


def test_lint_takes_folders_and_the_config(site):
    done = site.checker("lint", REPOSITORY / "etc/procedures", REPOSITORY / "etc/checkerd.yaml")
    assert (done.returncode, done.stderr) == (0, "")
    site.configure("scheduler: cron")
    assert "checkerd.yaml:6:12" in site.checker("lint", "checkerd.yaml").stderr


def test_the_demo_runs_its_examples_and_ends(site):
    subprocess.run(["cp", "-R", REPOSITORY / "etc", site.root], check=True)
    done = subprocess.run(
        ["sh", "etc/demo.sh"], cwd=site.root, env=site.env, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stderr
    assert 'checkerd_procedure_last_run_success{procedure="writable",runner="daemon"} 1' in done.stdout
    assert 'checkerd_procedure_next_run_timestamp_seconds{procedure="disk-space"' in done.stdout
    until(lambda: not site.processes())
