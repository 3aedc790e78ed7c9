"""A private PostgreSQL cluster in a temporary folder, reached through a socket there."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.harness import until


class PostgresServer:
    port = 5432
    is_durable = False
    most_connections = 100

    def __init__(self, address="", launcher=()):
        """With an `address`, it also listens there. `launcher` can put it in a network of its own."""
        self._address, self._launcher = address, launcher
        servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]))
        servers += map(Path, filter(None, [os.environ.get("POSTGRES")]))
        if not servers:
            pytest.skip("needs postgresql")
        self.bin = servers[-1].parent
        # The server refuses to run as root.
        is_root = os.geteuid() == 0
        account = pwd.getpwnam("postgres") if is_root else pwd.getpwuid(os.geteuid())
        self.user = account.pw_name
        self._identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if is_root else {}
        # Not under pytest's folder, which no other user can enter, and which may be too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="checkerd-pg-"))
        shutil.chown(self.folder, self.user)
        self.url = f"postgresql://{self.user}@/postgres?host={self.folder}"
        self._process = None

    def __enter__(self):
        try:
            self.run("initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", "--no-locale", "data")
            with open(self.folder / "data/pg_hba.conf", "a") as rules:
                rules.write("host all all samenet trust\n")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        words = [
            self.bin / "postgres",
            "-D",
            "data",
            "-k",
            self.folder,
            *["-F"] * (not self.is_durable),
            "-c",
            f"listen_addresses={self._address}",
        ]
        words += ["-c", f"max_connections={self.most_connections}"]
        words += ["-c", "dynamic_shared_memory_type=mmap"]  # the default is under /dev/shm, which may be in /run
        with open(self.folder / "log", "ab") as log:
            options = self.options
            if self._launcher:
                words = [
                    *self._launcher,
                    "setpriv",
                    f"--reuid={options.pop('user')}",
                    f"--regid={options.pop('group')}",
                    "--clear-groups",
                    *words,
                ]
            self._process = subprocess.Popen(words, stdout=log, stderr=log, **options)
        is_ready = [self.bin / "pg_isready", "--quiet"]
        until(lambda: self._process.poll() is not None or subprocess.call(is_ready, **self.options) == 0)
        assert self._process.poll() is None, (self.folder / "log").read_text()

    def stop(self, how=signal.SIGINT):
        """SIGINT does not wait for clients. After SIGQUIT it has to recover, as from a crash."""
        if self._process:
            self._process.send_signal(how)
            self._process.wait()

    @property
    def pids(self):
        """The server's first, then its children's."""
        pid = self._process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    @contextmanager
    def frozen(self):
        """Its kernel still answers, so no connection breaks."""
        self._process.send_signal(signal.SIGSTOP)
        pids = self.pids
        try:
            _signal_all(pids, signal.SIGSTOP)
            yield
        finally:
            _signal_all(reversed(pids), signal.SIGCONT)

    def new_database(self):
        """Its URL."""
        name = f"cluster_{os.urandom(4).hex()}"
        self.sql(f"CREATE DATABASE {name}")
        return f"postgresql://{self.user}@{self._address}/{name}" + f"?host={self.folder}" * (not self._address)

    def run(self, program, *words):
        """The output of one of PostgreSQL's programs."""
        done = subprocess.run([self.bin / program, *words], capture_output=True, text=True, **self.options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def sql(self, text, database="postgres"):
        """A line for each row."""
        return self.run("psql", "-XAtq", "--dbname", database, "--command", text).splitlines()

    @property
    def databases(self):
        return set(self.sql("SELECT datname FROM pg_database WHERE NOT datistemplate"))

    @property
    def options(self):
        env = {"PATH": os.defpath, "PGHOST": str(self.folder), "PGPORT": str(self.port)}
        return {"cwd": self.folder, "env": env, **self._identity}


def _signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
