"""Runs one command on another host, through the system's ssh."""

import os
import random
import re
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from zlib import crc32

from checkerd.process import process_tree, ssh_script
from checkerd.process.event_loop import EventLoop
from checkerd.process.local_execution import LocalExecution
from checkerd.process.protocol import CommandSpec, CommandStop
from checkerd.process.spawn import NUL_PROBLEM, NotStarted, account_of, spawn
from checkerd.process.ssh_framing import SshFraming
from checkerd.process.stream_replace import StreamReplacer

_OPTIONS = (
    "BatchMode=yes",
    "RemoteCommand=none",
    "ConnectTimeout=30",
    "ServerAliveInterval=15",
    "ControlMaster=auto",
    "ControlPersist=60",
)
_EXIT_WAIT = 0.25
# Past ten logins under way, sshd by default hangs up on some of the next.
_DROPPED_AT_LOGIN = re.compile(rb"_exchange_identification|Connection (closed|reset) by")
_RECONNECT_FOR = 15.0


class SshExecution(LocalExecution):
    """Learns from the remote script whether the command started and how it ended, which ssh's status cannot tell."""

    def __init__(self, spec: CommandSpec, loop: EventLoop, capture: Callable[[bytes], None] | None) -> None:
        self._unsent = memoryview(os.fsencode(ssh_script.script(spec)))
        self._ssh_stdin: int | None = None  # closing it stops the command
        self._lacks_workdir = False
        self._exit_statuses: list[int] = []  # one for each stream
        self._settled_streams = 0
        self._framings: list[SshFraming] = []
        self._write_ends: list[int] = []  # for another ssh
        super().__init__(spec, loop, capture)

    @property
    def _has_remote_status(self) -> bool:
        return len(self._exit_statuses) >= 2

    def has_survivors(self) -> bool:
        # The script gives the command's status only when they have gone.
        return "survivors" in self._outcome and not self._has_exited and not self._has_remote_status

    def stop(self, reason: CommandStop) -> None:
        super().stop(reason)
        if self._unsent:  # this ssh may have exited, with another to come
            self._outcome.setdefault("stopped", reason)

    def _framing(self) -> StreamReplacer:
        self._framings.append(SshFraming(ssh_script.token_of(self._spec).encode(), self._on_script_line))
        return self._framings[-1]

    def _start(self, stdout: int, stderr: int) -> int:
        if b"\0" in self._unsent.tobytes():
            raise NotStarted(NUL_PROBLEM)
        pid = self._start_ssh(stdout, stderr)
        self._write_ends = [os.dup(stdout), os.dup(stderr)]
        return pid

    def _start_ssh(self, stdout: int, stderr: int) -> int:
        local = _ssh_spec(self._spec)
        stdin, self._ssh_stdin = os.pipe2(os.O_CLOEXEC)
        try:
            os.write(self._ssh_stdin, ssh_script.greeting(self._spec).encode())
            os.set_blocking(self._ssh_stdin, False)
            return spawn(local, stdout, stderr, stdin)
        except NotStarted as error:
            self._close_stdin()
            raise NotStarted(f"ssh: {error}") from None
        finally:
            os.close(stdin)

    def _wait_for_exit(self) -> None:
        super()._wait_for_exit()
        pause = 1.0
        while self._was_dropped_at_login() and time.monotonic() + pause < self._began_monotonic + _RECONNECT_FOR:
            status = self._outcome.pop("status")
            self._loop.wait_until(lambda: "stopped" in self._outcome, random.uniform(pause / 2, pause))
            if "stopped" in self._outcome or not self._start_ssh_again():
                self._outcome["status"] = status
                return
            super()._wait_for_exit()
            pause *= 2

    def _was_dropped_at_login(self) -> bool:
        """Returns whether sshd hung up before "ready". Then nothing has run, since the command is sent after that."""
        if "stopped" in self._outcome or self._outcome["status"] != 255:
            return False
        self._loop.wait(0)
        stdout, stderr = (framing.preamble for framing in self._framings)
        return stdout is not None and stderr is not None and bool(_DROPPED_AT_LOGIN.search(stderr))

    def _start_ssh_again(self) -> bool:
        self._close_stdin()
        try:
            self._pid = self._start_ssh(*self._write_ends)
        except (NotStarted, OSError):
            return False
        self._has_exited, self.has_children, self._framings[1].preamble = False, True, b""
        return True

    def _on_script_line(self, word: bytes, detail: bytes) -> None:
        if word == b"refused":
            self._lacks_workdir = True
        elif word == b"settled":
            self._settled_streams += 1
        elif word == b"alive":
            self._outcome.setdefault("survivor_names", []).append(detail.decode(errors="replace"))
        elif word == b"stuck":
            self._outcome["survivors"], *status = map(int, detail.split())
            if status:
                self._outcome["status"] = status[0]
        elif word != b"ready":
            self._exit_statuses.append(int(word))
            if self._has_remote_status:
                self._outcome["status"] = self._exit_statuses[0]
        elif self._ssh_stdin is not None:
            self._loop.add(self._ssh_stdin, self._send, select.POLLOUT)

    def _send(self) -> None:
        assert self._ssh_stdin is not None
        try:
            self._unsent = self._unsent[os.write(self._ssh_stdin, self._unsent) :]
        except BrokenPipeError:
            self._close_stdin()
        else:
            if not self._unsent:
                self._loop.discard(self._ssh_stdin)

    def _close_stdin(self) -> None:
        if self._ssh_stdin is not None:
            self._loop.discard(self._ssh_stdin)
            os.close(self._ssh_stdin)
            self._ssh_stdin = None

    def _wait_for_filters(self) -> None:
        """Has the remote script wait for them, since it can tell them from a started daemon."""
        assert self._ssh_stdin is not None
        with suppress(BrokenPipeError):
            os.write(self._ssh_stdin, b"\n")

        def is_over() -> bool:
            return self._has_exited or self._settled_streams == 2

        limit = min(ssh_script.FILTER_WAIT, self._limit - time.monotonic())
        self._loop.wait_until(lambda: is_over() or self._is_told_to_stop, max(limit, _EXIT_WAIT))
        if not is_over():
            self._give_up_on_filters()

    def _clean_up(self) -> None:
        """Signals only ssh itself: the rest of its tree is the connection that other commands share."""
        while self._write_ends:
            os.close(self._write_ends.pop())
        if self._has_remote_status and self._ssh_stdin is not None:
            self._loop.wait_until(lambda: self._has_exited, _EXIT_WAIT)
            if not self._has_exited:
                self._wait_for_filters()
        self._close_stdin()
        if not self._unsent and not self._has_remote_status:
            limit = self._spec["kill_after"] * 1.5 + process_tree.SIGKILL_WAIT * 2
            self._loop.wait_until(lambda: self._has_exited or self._has_remote_status or self.has_survivors(), limit)
            self._loop.wait_until(lambda: self._has_exited, _EXIT_WAIT)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self._has_exited and not self.has_survivors():
                process_tree.send(self._pid, number)
                self._loop.wait_until(lambda: self._has_exited, 1)
        self._take_last_output()
        if self._lacks_workdir or (self._unsent and "stopped" not in self._outcome):
            problem = "there is no such workdir on" if self._lacks_workdir else "ssh got no shell on"
            self._outcome["not_started"] = f"{problem} {self._spec['remote']['destination']}"
        elif not self._unsent and not self._has_remote_status and "survivors" not in self._outcome:
            self._outcome["out_of_reach"] = True
            if self._outcome.get("stopped") in (None, "timeout"):
                self._outcome["stopped"] = "interrupted"


def _ssh_spec(spec: CommandSpec) -> CommandSpec:
    """Returns the spec of the local ssh process, and makes the folder for its shared connections."""
    remote = spec["remote"]
    owner = account_of(spec["user"]).pw_uid if spec["user"] else os.geteuid()
    # ssh runs in this folder, since a socket's whole path could be too long.
    folder = f"{remote['sockets']}/ssh-{owner}"
    os.makedirs(remote["sockets"], 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.geteuid() == 0:
        os.chown(folder, owner, -1)
    # %C alone is the same for two aliases that reach one private address through different jump hosts.
    alias = crc32(os.fsencode(remote["destination"]))
    options = [word for option in (*_OPTIONS, f"ControlPath={alias}-%C") for word in ("-o", option)]
    port = ["-p", str(remote["port"])] if remote["port"] else []
    argv = ["ssh", "-T", *options, *port, "--", remote["destination"], "exec sh"]
    return {**spec, "argv": argv, "env": {}, "workdir": folder}
