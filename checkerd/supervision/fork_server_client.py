"""Starts the fork server, and asks it for supervisors."""

import asyncio
import os
import pwd
import resource
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import checkerd
from checkerd.process.spawn import login_variables, own_environment

# No site module and no PYTHON* variables: it starts faster, and nothing in a job's environment can break it.
_LAUNCH = "import sys; sys.path += sys.argv.pop(1).split(':'); from checkerd.process.fork_server import main; main()"
_SYSTEMD_VARIABLES = (
    "NOTIFY_SOCKET",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
    "JOURNAL_STREAM",
    "INVOCATION_ID",
    "SYSTEMD_EXEC_PID",
    "RUNTIME_DIRECTORY",
    "STATE_DIRECTORY",
)
_FILE_LIMIT_FOR_COMMANDS = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
_UMASK_FOR_COMMANDS = os.umask(0o022)
os.umask(_UMASK_FOR_COMMANDS)


def prepare_process() -> None:
    """Sets this process's umask and raises its limit on open files. Commands see neither change."""
    os.umask(0o022)  # node_exporter must get into folders made here
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))  # each run holds its lock open


class ForkServerClient:
    """Starts the fork server with the words from `launcher` before its own, or without them once they have failed."""

    def __init__(
        self,
        receipts: str,
        *,
        outlives_owner: bool,
        config: str | None,
        launcher: Callable[[], Sequence[str]] = tuple,
        on_launcher_failure: Callable[[], None] = lambda: None,
    ) -> None:
        # An `http` command imports libraries, which need not lie beside checkerd.
        import_path = ":".join([str(Path(checkerd.__file__).parent.parent), *filter(os.path.isabs, sys.path)])
        mode = "outlive" if outlives_owner else "follow"
        self._words = [sys.executable, "-IS", "-Xutf8", "-c", _LAUNCH, import_path, receipts, mode]
        self._words.append(str(_FILE_LIMIT_FOR_COMMANDS))
        given = {os.fsdecode(name): os.fsdecode(value) for name, value in own_environment().items()}
        self._environment = {name: value for name, value in given.items() if name not in _SYSTEMD_VARIABLES}
        with suppress(KeyError):  # systemd gives root's services no HOME, where cron does
            self._environment = login_variables(pwd.getpwuid(os.geteuid())) | self._environment
        if config := config or os.environ.get("CHECKERD_CONFIG"):
            self._environment["CHECKERD_CONFIG"] = os.path.abspath(config)  # for commands that call checker
        self._launcher = launcher
        self._on_launcher_failure = on_launcher_failure
        self._process: subprocess.Popen[bytes] | None = None
        self._socket: socket.socket | None = None
        self._is_launcher_unproven = False

    def serve(self, listener: socket.socket) -> None:
        """Has a new supervisor accept on the listener. If the fork server dies first, connections are reset."""
        if self._socket:
            try:
                socket.send_fds(self._socket, [b"."], [listener.fileno()])
                return
            except ConnectionError:
                self._on_server_gone()
        socket.send_fds(self._start(), [b"."], [listener.fileno()])

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        launcher = self._launcher()
        with theirs:
            # Not our stderr: a supervisor that stays for a started daemon would hold our caller's pipe open.
            self._process = subprocess.Popen(
                [*launcher, *self._words],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=self._environment,
                start_new_session=True,
                umask=_UMASK_FOR_COMMANDS,
            )
        ours.setblocking(False)
        self._socket, self._is_launcher_unproven = ours, bool(launcher)
        asyncio.get_running_loop().add_reader(ours, self._receive, ours)
        return ours

    def _receive(self, ours: socket.socket) -> None:
        with suppress(ConnectionError):
            if ours.recv(1):
                self._is_launcher_unproven = False
                return
        self._on_server_gone()

    def _on_server_gone(self) -> None:
        assert self._socket and self._process
        asyncio.get_running_loop().remove_reader(self._socket)
        self._socket.close()
        self._process.kill()
        self._process.wait()
        self._socket = self._process = None
        if self._is_launcher_unproven:
            self._launcher = tuple
            self._on_launcher_failure()
