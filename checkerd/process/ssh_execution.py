"""A command that runs on another host, through the system's ssh."""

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
from checkerd.process.local_execution import Execution
from checkerd.process.protocol import CommandSpec, CommandStop
from checkerd.process.spawn import NUL_PROBLEM, NotStarted, account_of, spawn
from checkerd.process.ssh_framing import Framing
from checkerd.process.stream_replace import Rewriter

_OPTIONS = (
    "BatchMode=yes",
    "RemoteCommand=none",
    "ConnectTimeout=30",
    "ServerAliveInterval=15",
    "ControlMaster=auto",
    "ControlPersist=60",
)
_GOODBYE_WAIT = 0.25
# Past ten logins under way, sshd by default hangs up on some of the next.
_TURNED_AWAY = re.compile(rb"_exchange_identification|Connection (closed|reset) by")
_REDIAL_FOR = 15.0


class SshExecution(Execution):
    """The far end says when it is ready and how the command ended, since ssh's own status cannot tell those apart."""

    def __init__(self, spec: CommandSpec, loop: EventLoop, capture: Callable[[bytes], None] | None) -> None:
        self._unsent = memoryview(os.fsencode(ssh_script.script(spec)))
        self._lifeline: int | None = None
        self._is_sending = self._was_refused = False
        self._endings: list[int] = []  # one for each stream
        self._settled_streams = 0
        self._framings: list[Framing] = []
        self._inlets: list[int] = []  # for another ssh
        super().__init__(spec, loop, capture)

    def has_survivors(self) -> bool:
        """The far end gives the command's ending only when they have gone."""
        return "survivors" in self._outcome and not self._has_exited and len(self._endings) < 2

    def stop(self, reason: CommandStop) -> None:
        super().stop(reason)
        if self._unsent:  # this ssh may have exited, with another to come
            self._outcome.setdefault("stopped", reason)

    def _framing(self) -> Rewriter:
        self._framings.append(Framing(ssh_script.token_of(self._spec).encode(), self._hear))
        return self._framings[-1]

    def _start(self, stdout: int, stderr: int) -> int:
        if b"\0" in self._unsent.tobytes():
            raise NotStarted(NUL_PROBLEM)
        pid = self._dial(stdout, stderr)
        self._inlets = [os.dup(stdout), os.dup(stderr)]
        return pid

    def _dial(self, stdout: int, stderr: int) -> int:
        local = _local_order(self._spec)
        stdin, self._lifeline = os.pipe2(os.O_CLOEXEC)
        try:
            os.write(self._lifeline, ssh_script.greeting(self._spec).encode())
            os.set_blocking(self._lifeline, False)
            return spawn(local, stdout, stderr, stdin)
        except NotStarted as error:
            self._let_go()
            raise NotStarted(f"ssh: {error}") from None
        finally:
            os.close(stdin)

    def _wait_for_exit(self) -> None:
        super()._wait_for_exit()
        pause = 1.0
        while self._was_turned_away() and time.monotonic() + pause < self._began + _REDIAL_FOR:
            status = self._outcome.pop("status")
            self._wait_until(lambda: "stopped" in self._outcome, random.uniform(pause / 2, pause))
            if "stopped" in self._outcome or not self._redial():
                self._outcome["status"] = status
                return
            super()._wait_for_exit()
            pause *= 2

    def _was_turned_away(self) -> bool:
        """Then nothing has run, since the command is sent only after "ready"."""
        if "stopped" in self._outcome or self._outcome["status"] != 255:
            return False
        self._loop.wait(0)
        stdout, stderr = (framing.preamble for framing in self._framings)
        return stdout is not None and stderr is not None and bool(_TURNED_AWAY.search(stderr))

    def _redial(self) -> bool:
        self._let_go()
        try:
            self._pid = self._dial(*self._inlets)
        except (NotStarted, OSError):
            return False
        self._has_exited, self.has_children, self._framings[1].preamble = False, True, b""
        return True

    def _hear(self, line: re.Match[bytes]) -> bytes:
        if line[1] == b"refused":
            self._was_refused = True
        elif line[1] == b"settled":
            self._settled_streams += 1
        elif line[1] == b"alive":
            self._outcome.setdefault("survivor_names", []).append(line[2].decode(errors="replace"))
        elif line[1] == b"stuck":
            count, *status = map(int, line[2].split())
            self._outcome["survivors"] = count
            if status:
                self._outcome["status"] = status[0]
        elif line[1] != b"ready":
            self._endings.append(int(line[1]))
            if len(self._endings) == 2:
                self._outcome["status"] = self._endings[0]
        elif self._lifeline is not None and not self._is_sending:
            self._is_sending = True
            self._loop.add(self._lifeline, self._send, select.POLLOUT)
        return b""

    def _send(self) -> None:
        assert self._lifeline is not None
        try:
            self._unsent = self._unsent[os.write(self._lifeline, self._unsent) :]
        except BrokenPipeError:
            self._let_go()
        if not self._unsent:
            self._stop_sending()

    def _stop_sending(self) -> None:
        if self._is_sending and self._lifeline is not None:
            self._is_sending = False
            self._loop.remove(self._lifeline)

    def _let_go(self) -> None:
        self._stop_sending()
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None

    def _wait_for_filters(self) -> None:
        """Has the far end wait for them, since it can tell them from a started daemon."""
        assert self._lifeline is not None
        with suppress(BrokenPipeError):
            os.write(self._lifeline, b"\n")

        def is_over() -> bool:
            return self._has_exited or self._settled_streams == 2

        limit = min(ssh_script.FILTER_WAIT, self._limit - time.monotonic())
        self._wait_until(lambda: is_over() or self._is_told_to_stop, max(limit, _GOODBYE_WAIT))
        if not is_over():
            self._give_up_on_filters()

    def _wind_down(self) -> None:
        """Signals only ssh itself: the rest of its tree is the connection that other commands share."""
        while self._inlets:
            os.close(self._inlets.pop())
        if len(self._endings) == 2 and self._lifeline is not None:
            self._wait_until(lambda: self._has_exited, _GOODBYE_WAIT)
            if not self._has_exited:
                self._wait_for_filters()
        self._let_go()
        if not self._unsent and len(self._endings) < 2:
            limit = self._spec["kill_after"] * 1.5 + process_tree.SIGKILL_WAIT * 2
            self._wait_until(lambda: self._has_exited or len(self._endings) == 2 or self.has_survivors(), limit)
            self._wait_until(lambda: self._has_exited, _GOODBYE_WAIT)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self._has_exited and not self.has_survivors():
                process_tree.send(self._pid, number)
                self._wait_until(lambda: self._has_exited, 1)
        self._take_last_output()
        if self._was_refused or (self._unsent and "stopped" not in self._outcome):
            problem = "there is no such workdir on" if self._was_refused else "ssh got no shell on"
            self._outcome["not_started"] = f"{problem} {self._spec['remote']['destination']}"
        elif not self._unsent and len(self._endings) < 2 and "survivors" not in self._outcome:
            self._outcome["out_of_reach"] = True
            if self._outcome.get("stopped") in (None, "timeout"):
                self._outcome["stopped"] = "interrupted"


def _local_order(spec: CommandSpec) -> CommandSpec:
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
    local = spec.copy()
    local["argv"] = ["ssh", "-T", *options, *port, "--", remote["destination"], "exec sh"]
    local["env"], local["workdir"] = {}, folder
    return local
