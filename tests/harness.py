"""A private checkerd set-up in a temporary folder, driven through the real programs."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing, suppress
from datetime import datetime
from itertools import product
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

BIN = Path(sys.executable).parent
REPOSITORY = Path(__file__).parent.parent
FOLDERS = "procedures-dir: procedures\nstate-dir: state\nlog-dir: log\nruntime-dir: run\ntextfile-dir: prom\n"
TOOLS = {
    # mark WORD…: records the call, and prints its words
    "mark": 'IFS="|"; printf "%s\\n" "$*" | tee -a "$SITE/marks"',
    # seq-of KEY A B …: records KEY, and prints A the first time, B the next…; the word FAIL exits 3
    "seq-of": """echo "$1" >>"$SITE/marks"; count=$(grep -cx -- "$1" "$SITE/marks"); shift
        while [ "$count" -gt 1 ] && [ $# -gt 1 ]; do shift; count=$((count - 1)); done
        [ "$1" != FAIL ] || { echo "it broke" >&2; exit 3; }; printf "%s\\n" "$1" """,
    # gate NAME [OUTPUT]: records NAME, and waits until the test opens that gate
    "gate": """echo $$ >"$SITE/$1.pid"; echo "$1" >>"$SITE/marks"
        until [ -e "$SITE/$1.open" ]; do sleep 0.02; done; echo "${2:-through}"; exit "$(cat "$SITE/$1.open")" """,
}


def until(condition, limit=30):
    """Returns the condition's value once it is true. A failure says what each function that it called gave last."""
    give_up = time.monotonic() + limit
    while time.monotonic() < give_up:
        if value := condition():
            return value
        time.sleep(0.03)
    seen = []

    def note(frame, event, result):
        if event == "return" and frame.f_back.f_code is getattr(condition, "__code__", None):
            seen.append(f"\n{frame.f_code.co_name} gave {result!r:.2000}")

    sys.setprofile(note)
    try:
        value = condition()
    finally:
        sys.setprofile(None)
    assert value, f"after {limit} s the condition is still {value!r}{''.join(seen[-10:])}"
    return value


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Site:
    def __init__(self, root, cluster=None):
        """`cluster` holds keys for that section of every config."""
        self.root = root
        self.cluster = cluster
        self.shared = root  # where the marks and gates are
        self.procedures = root / "procedures"
        self.procedures.mkdir()
        (root / "bin").mkdir()
        for name, body in TOOLS.items():
            self.tool(name, body)
        (root / "marks").touch()
        self.configure("")
        self.env = os.environ | {
            "PATH": f"{root}/bin:{BIN}:{os.environ['PATH']}",
            "CHECKERD_CONFIG": str(root / "checkerd.yaml"),
            "SITE": str(root),
        }
        self.daemon = None

    def tool(self, name, body):
        (self.root / "bin" / name).write_text(f"#!/bin/sh\n{textwrap.dedent(body)}\n")
        (self.root / "bin" / name).chmod(0o755)

    def configure(self, extra):
        section = f"cluster: {json.dumps(self.cluster)}\n" if self.cluster and "cluster:" not in extra else ""
        (self.root / "checkerd.yaml").write_text(FOLDERS + textwrap.dedent(extra) + f"\n{section}" * bool(section))

    def write(self, name, text):
        path = self.procedures / f"{name}.yaml"
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    @property
    def marks(self):
        return (self.shared / "marks").read_text().splitlines()

    def reach_gate(self, name):
        """The pid of the command that waits there."""
        until(lambda: name in self.marks)
        return self.pid(name)

    def pid(self, name):
        path = self.shared / f"{name}.pid"
        return int(until(lambda: path.exists() and path.read_text().strip()))

    def open_gate(self, name, status=0):
        (self.shared / f"{name}.new").write_text(str(status))
        (self.shared / f"{name}.new").rename(self.shared / f"{name}.open")

    def spawn(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen(["checker", *map(str, words)], env=self.env, cwd=self.root, **options)

    def checker(self, *words, **options):
        process = self.spawn(*words, **options)
        stdout, stderr = process.communicate(timeout=60)
        assert "Traceback" not in str(stderr), stderr
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def wrap(self, *words, stdin="", launcher=(), **variables):
        words = [*launcher, "checker-wrap", *map(str, words)]
        done = subprocess.run(
            words, env=self.env | variables, cwd=self.root, input=stdin, capture_output=True, text=True, timeout=90
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *words):
        done = self.checker(*words, "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def run(self, text, *words):
        """The task record of `checker run`."""
        return self.json("run", self.write("main", text), *words)

    def execute(self, name, *words):
        return self.json("procedure", "execute", name, *words)["task_uuid"]

    def show(self, task):
        return self.json("task", "show", task)

    def wait(self, task):
        return self.json("task", "wait", task)[0]

    def tasks(self, *words):
        return self.json("task", "list", "--limit", 1_000_000, *words)

    def listed(self):
        return {row["name"]: row for row in self.json("procedure", "list")}

    def start(self, *launcher):
        self.launch(*launcher)
        self.await_daemon()

    def launch(self, *launcher):
        with open(self.root / "daemon.log", "ab") as log:
            self.daemon = subprocess.Popen([*launcher, "checkerd"], env=self.env, cwd=self.root, stdout=log, stderr=log)

    def await_daemon(self):
        until(lambda: self.daemon.poll() is not None or self.checker("status").returncode == 0)
        assert self.daemon.poll() is None, self.daemon_log

    def stop(self, how=signal.SIGTERM):
        self.daemon.send_signal(how)
        return self.daemon.wait(30)

    def restart(self, how=signal.SIGKILL):
        self.stop(how)
        self.start()

    @property
    def daemon_log(self):
        return (self.root / "daemon.log").read_text()

    def metrics(self):
        """Values by name and labels, without the common prefix and the runner label."""
        found, texts = {}, []
        for path in (self.root / "prom").glob("checkerd*.prom"):
            with suppress(FileNotFoundError):
                texts.append(path.read_text())
        for text in texts:
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    labels = tuple(value for key, value in sample.labels.items() if key != "runner")
                    key = (sample.name.removeprefix("checkerd_").removeprefix("procedure_"), *labels)
                    assert key not in found
                    found[key] = sample.value
        return found

    def use_fake_clock(self):
        """For programs started from now on. `set_clock` then steps their wall clock."""
        library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
        if not library:
            pytest.skip("needs libfaketime")
        self.env |= {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": str(self.root / "clock"), "TZ": "UTC"}
        self.env |= {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
        self.env["FAKETIME_FORCE_MONOTONIC_FIX"] = "0"

    def set_clock(self, moment):
        offset = datetime.fromisoformat(f"{moment}Z").timestamp() - time.time()
        (self.root / "clock.new").write_text(f"{offset:+.3f}")
        (self.root / "clock.new").rename(self.root / "clock")

    def pretend_reboot(self):
        """With no daemon up: ends every process, and makes the database that of an earlier boot."""
        self.clean_up()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        with closing(sqlite3.connect(self.root / "state/checkerd.db")) as database, database:
            for table in ("checkpoints", "facts"):
                database.execute(f"UPDATE {table} SET data = CAST(replace(data, ?, 'earlier') AS BLOB)", [boot])

    def processes(self):
        """All that this site has started and that still live."""
        pids = []
        for environ in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if f"SITE={self.root}".encode() in environ.read_bytes().split(b"\0"):
                    pids.append(int(environ.parent.name))
        return pids

    def clean_up(self):
        while pids := self.processes():
            # All are stopped first, so that none gets to record another's death.
            for number, pid in product((signal.SIGSTOP, signal.SIGKILL), pids):
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        if self.daemon:
            self.daemon.wait()
