import os
import shutil
import signal
import subprocess
import time

import pytest

from tests.harness import REPOSITORY, is_alive, until

USER = subprocess.check_output(["id", "-un"], text=True).strip()
# Root's spare folders are the machine's own.
NOT_AS_ROOT = ["unshare", "--user", "--map-user=1000"] if os.geteuid() == 0 else []


def start(site, *words):
    return subprocess.Popen(["checker-wrap", *words], env=site.env, cwd=site.root, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def mailbox(site):
    site.tool("sendmail", 'cat >>"$SITE/mailbox"')
    (site.root / "mailbox").touch()
    return (site.root / "mailbox").read_text


def test_success_is_silent_and_the_job_keeps_its_stdin_folder_and_environment(site):
    done = site.wrap("--name", "job", "sh", "-c", 'cat; echo "$PWD $WORD"; echo warned >&2', stdin="fed\n", WORD="kept")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert (site.root / "log/job/stdout").read_text() == f"fed\n{site.root} kept\n"
    assert (site.root / "log/job/stderr").read_text() == "warned\n"
    assert site.metrics()["last_run_success", "job", USER] == 1


def test_each_run_keeps_its_own_logs(site):
    (site.root / "own").mkdir()
    (site.root / "own/stdout").write_text("from the bash wrapper")
    for word in ("first", "second"):
        site.wrap("echo", word, LOGS="own")
    assert sorted(path.read_text() for path in site.root.glob("own/2*/stdout")) == ["first\n", "second\n"]
    assert (site.root / "own/stdout").read_text() == "second\n"


def test_with_nowhere_to_send_it_the_report_is_printed(site):
    done = site.wrap("--tail", "2", "sh", "-c", "seq 100 105; echo broke >&2; exit 7")
    ending = "----- stderr -----\nbroke\n\n----- stdout -----\n[… earlier output left out]\n104\n105\n"
    assert done.returncode == 7 and done.stdout.endswith(ending)
    assert site.wrap("--exit-zero", "false").returncode == 0


def test_a_timeout_ends_the_tree_and_is_still_mailed(site, mailbox):
    script = "(setsid gate hidden &); echo started; trap '' TERM; gate g"
    done = site.wrap(
        "--kill-after",
        ".2",
        "sh",
        "-c",
        script,
        MAX_EXECUTION_TIME="0.05m",
        REPORT_MAIL="ops@example.com",
        REPORT_SUBJ="it {{ hung }}",
    )
    assert (done.returncode, done.stdout, done.stderr) == (124, "", "")
    assert "Subject: it {{ hung }}" in mailbox() and "started" in mailbox()
    assert not is_alive(site.pid("hidden")) and not is_alive(site.pid("g"))


@pytest.mark.parametrize("address", ["ops@example.com", "not an @ address"])
def test_a_mail_that_fails_does_not_lose_the_report(site, address):
    site.tool("sendmail", "exit 75")
    done = site.wrap("--mail", address, "sh", "-c", "echo the evidence; exit 1")
    assert "\nthe evidence\n" in done.stdout and "checker-wrap: cannot" in done.stderr


def test_the_lock_outlasts_a_deploy_and_a_skip_is_silent_and_counted(site):
    site.tool("job", "exec gate g")
    first = start(site, "--lock", "job")
    site.reach_gate("g")
    (site.root / "bin/job").unlink()
    site.tool("job", "mark second")
    done = site.wrap("job", SET_EXECUTION_LOCK="any text")
    assert (done.returncode, done.stdout, done.stderr, site.marks) == (0, "", "", ["g"])
    metrics = site.metrics()
    assert (metrics["runs_total", "job", USER, "skipped"], metrics["running", "job", USER]) == (1, 1)
    site.wrap("--lock", "job", "with", "arguments")
    assert site.marks == ["g", "second"]
    site.open_gate("g")
    assert first.wait() == 0 and site.metrics()["running", "job", USER] == 0


def test_a_named_lock_is_shared_with_procedures(site):
    start(site, "--lock-name", "disks", "gate", "g")
    site.reach_gate("g")
    assert (
        site.run("steps: {s: {action: {const: 1}}}\nconfig: {lock: disks, overlap: skip}")["task_status"] == "SKIPPED"
    )


def test_a_hung_job_is_reported_once(site):
    start(site, "--lock", "gate", "g")
    site.reach_gate("g")
    (lock,) = (path for path in site.root.glob("run/locks/*/*") if path.name != "locks-intact")
    os.utime(lock, (0, time.time() - 3700))
    first, second = (site.wrap("--lock", "gate", "g") for _ in range(2))
    assert (first.returncode, second.stdout) == (0, "") and "did not run" in first.stdout


def test_a_clock_that_jumps_ahead_for_a_moment_does_not_make_a_job_look_hung(site):
    site.use_fake_clock()
    site.set_clock(time.strftime("%FT%T", time.gmtime()))
    start(site, "--lock", "gate", "g")
    site.reach_gate("g")
    site.set_clock(time.strftime("%FT%T", time.gmtime(time.time() + 40 * 86400)))
    assert site.wrap("--lock", "gate", "g").stdout == "" and site.marks == ["g"]


def test_a_background_child_lives_on_and_holds_neither_the_wrapper_nor_the_lock(site):
    site.tool("job", 'mark ran; [ -e "$SITE/child.pid" ] || (gate child; echo more; mark still-writing) &')
    site.wrap("--lock", "job")
    site.reach_gate("child")
    site.wrap("--lock", "job")
    site.open_gate("child")
    until(lambda: site.marks == ["ran", "child", "ran", "still-writing"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_signals_are_passed_on(site, number):
    wrapper = start(site, "gate", "g")
    site.reach_gate("g")
    wrapper.send_signal(number)
    assert f"signal {number}" in wrapper.communicate()[0] and wrapper.returncode == 128 + number


def test_commands_that_cannot_start_and_scripts_with_no_first_line(site):
    assert (site.wrap("no-such-job").returncode, site.wrap("/etc/passwd").returncode) == (127, 126)
    (site.root / "bin/bare").write_text('mark "$1"\n')
    (site.root / "bin/bare").chmod(0o755)
    assert (site.wrap("bare", "a b").returncode, site.marks) == (0, ["a b"])


def test_marker_and_on_exit(site):
    assert site.wrap("--marker", "ALL DONE", "printf", r"work\n  ALL DONE \r\n").returncode == 0
    done = site.wrap("--marker", "ALL DONE", "--on-exit", "mark tidied", "echo", "NOT ALL DONE")
    assert (done.returncode, site.marks) == (1, ["tidied"]) and "never printed 'ALL DONE'" in done.stdout
    assert site.wrap("--on-exit", "exit 9", "true").returncode == 9
    both = site.wrap("--on-exit", "exit 9", "false")
    assert both.returncode == 1 and "status 1; then CommandError: --on-exit exited with status 9" in both.stdout


def test_start_delay_and_schedule(site):
    began = time.time()
    site.wrap("--schedule", "@yearly", "true", START_DELAY_RANGE="1-1")
    metrics = site.metrics()
    assert (
        began + 1
        <= metrics["last_run_timestamp_seconds", "true", USER]
        < metrics["next_run_timestamp_seconds", "true", USER]
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "command is missing"),
        (["--timeout", "1h30m", "x"], "MAX_EXECUTION_TIME"),
        (["--lokc", "x"], "'--lock'"),
        (["--name", "../x", "x"], "cannot name"),
        (["--mail"], "--mail needs a value"),
        (["--start-delay", "9-1", "x"], "'9-1' is not a range"),
        (["--tail", "all", "x"], "'all' is not a number of lines"),
    ],
)
def test_bad_options(site, words, said):
    done = site.wrap(*words)
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.parametrize(("option", "said"), [("--help", "\n  Run a cron job"), ("--version", "checker-wrap, version")])
def test_help_and_version_run_nothing(site, option, said):
    done = site.wrap(option, "mark", "ran")
    assert (done.returncode, site.marks) == (0, []) and said in done.stdout


def test_a_lock_that_cannot_be_taken_fails_the_run(site):
    site.wrap("--lock", "mark", "ran")
    (lock,) = site.root.glob("run/locks/*/wrap_*")
    lock.unlink()
    lock.mkdir()
    done = site.wrap("--lock", "mark", "ran")
    assert (done.returncode, site.marks) == (1, ["ran"]) and "cannot take the lock" in done.stdout


def test_a_bad_schedule_is_said_once_and_does_not_stop_the_job(site):
    done = site.wrap("--schedule", "now and then", "mark", "ran")
    assert (done.returncode, site.marks, done.stderr.count("cannot use --schedule")) == (0, ["ran"], 1)


@pytest.mark.parametrize("text", ["log-dir: [", "runtime-dir: marks"], ids=["a broken config", "a closed lock folder"])
def test_the_users_own_folders_stand_in_for_the_configs(site, text):
    (site.root / "checkerd.yaml").write_text(text)
    own = dict.fromkeys(("XDG_STATE_HOME", "XDG_RUNTIME_DIR"), str(site.root))
    done = site.wrap("--lock", "mark", "ran", launcher=NOT_AS_ROOT, **own)
    assert (done.returncode, site.marks) == (0, ["ran"]) and list(site.root.glob("checkerd/locks/wrap_*"))


@pytest.mark.parametrize("obstacle", ["log", "prom", "state", "checkerd.yaml"])
def test_trouble_never_stops_the_job(site, obstacle):
    config = (site.root / "checkerd.yaml").read_text()
    (site.root / obstacle).write_text(config + "notifiers: [")
    words = "--lock", "sh", "-c", "mark ran; exit 5"
    done = site.wrap(*words, launcher=NOT_AS_ROOT, XDG_STATE_HOME=str(site.root / "xdg"))
    assert (done.returncode, site.marks) == (5, ["ran"]) and "checker-wrap: cannot" in done.stderr
    assert done.stdout.endswith("ran\n") and bool(site.metrics()) == (obstacle != "prom")


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_the_shell_files_are_shellcheck_clean():
    done = subprocess.run(["shellcheck", *(REPOSITORY / "wrapper").glob("*.sh")], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(("ending", "status"), [("true", 0), ("false | true", 1), ("sleep 60", 124)])
def test_a_job_from_the_template(site, ending, status):
    text = (REPOSITORY / "wrapper/template.sh").read_text()
    text = text.replace('    "$@"\n', f'    made="$LC_ALL $PATH"; {ending}\n').replace(
        "    :\n", '    echo "$made" >>"$SITE/marks"\n'
    )
    (site.root / "nightly").write_text(text)
    env = site.env | {"MAX_EXECUTION_TIME": "3", "PATH": f"{REPOSITORY}/wrapper:{site.env['PATH']}"}
    done = subprocess.run(["bash", "nightly"], cwd=site.root, env=env, capture_output=True, text=True)
    assert (done.returncode, bool(done.stdout), done.stderr) == (status, bool(status), "")
    assert site.marks == ["C /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"]
    assert "+ main" in (site.root / "log/nightly/stderr").read_text()


def test_killing_the_wrapper_leaves_the_lock_and_the_report_in_force(site):
    wrapper = start(site, "--lock", "--name", "job", "gate", "g")
    site.reach_gate("g")
    wrapper.kill()
    wrapper.wait()
    site.wrap("--lock", "--name", "job", "mark", "second")
    site.open_gate("g", status=4)
    assert "exited with status 4" in wrapper.stdout.read() and site.marks == ["g"]


def test_a_subject_in_another_encoding_costs_no_report(site, mailbox):
    site.wrap("sh", "-c", "echo the evidence; exit 1", REPORT_MAIL="ops@example.com", REPORT_SUBJ="\udcd3\udcc2")
    assert "\nthe evidence\n" in mailbox()


def test_with_logs_that_cannot_be_written_the_report_still_has_the_end_of_stderr(site):
    script = 'cd "$SITE/log/job/latest"; rm stderr; mkdir stderr; echo the cause >&2; exit 1'
    assert site.wrap("--name", "job", "sh", "-c", script).stdout.endswith("----- stderr -----\nthe cause\n")


def test_old_logs_are_pruned_with_failures_counted_apart(site):
    site.configure("defaults: {keep: {runs: 2}}")
    for number, status in enumerate((1, 1, 0, 0, 0, 0)):
        site.wrap("--name", "job", "sh", "-c", f"printf {number}; exit {status}")
    assert sorted(path.read_text() for path in site.root.glob("log/job/2*/stdout")) == ["0", "1", "4", "5"]
