"""A throwaway host whose PID 1 is the real systemd. It has loopback only, and nothing written in it survives."""

import json
import os
import shlex
import subprocess
import textwrap
from pathlib import Path

from tests.harness import until

NAMESPACES = ["--pid", "--fork", "--kill-child", "--mount", "--net", "--uts", "--ipc", "--cgroup"]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def cgroup2_root():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


def in_cgroup(cgroup, words):
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup, *words]


class Host:
    def __init__(self, scratch):
        self._cgroup = cgroup2_root() / f"checkerd-test-host-{os.getpid()}"
        self._cgroup.mkdir()
        boot = ["unshare", *NAMESPACES, "sh", Path(__file__).with_name("boot.sh"), scratch]
        self._launcher = subprocess.Popen(in_cgroup(self._cgroup, boot), stdin=subprocess.DEVNULL)

    def await_boot(self):
        self._init = until(self._find_init)
        (self._cgroup / "visitors.scope").mkdir()
        until(lambda: self.run("systemctl is-system-running").stdout.strip() in ("running", "degraded"))

    def _find_init(self):
        assert self._launcher.poll() is None, "the test host did not boot"
        found = subprocess.run(
            ["pgrep", "-P", str(self._launcher.pid), "-x", "systemd"], capture_output=True, text=True
        )
        return found.stdout.strip()

    def halt(self):
        (self._cgroup / "cgroup.kill").write_text("1")
        self._launcher.wait()
        until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            os.rmdir(folder)

    def run(self, script, stdin=b""):
        words = ["nsenter", "--all", "--target", self._init, "bash", "-euo", "pipefail", "-c", textwrap.dedent(script)]
        env = {"PATH": PATH, "HOME": "/root", "LANG": "C.UTF-8"}
        command = in_cgroup(self._cgroup / "visitors.scope", words)
        done = subprocess.run(command, input=stdin, capture_output=True, env=env, timeout=180)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def sh(self, script, stdin=b""):
        done = self.run(script, stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def holds(self, script):
        return self.run(script).returncode == 0

    def write(self, path, text):
        self.sh(f"cat >{shlex.quote(path)}", textwrap.dedent(text).encode())

    def procedure(self, name, text):
        self.write(f"/etc/checkerd/procedures/{name}.yaml", text)

    def json(self, words):
        return json.loads(self.run(f"checker {words} --json").stdout)

    def statuses(self, procedure):
        return [task["task_status"] for task in self.json(f"task list --procedure {shlex.quote(procedure)}")]

    def is_active(self, unit):
        return self.holds(f"systemctl is-active {shlex.quote(unit)}")
