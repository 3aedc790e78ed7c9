"""Asks the daemon over the control socket, with one JSON line each way."""

import json
import select
import socket
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any, cast

from checkerd.api.operation import Answer, Operation
from checkerd.base import sockets
from checkerd.base.errors import NoPermission, NotFound, Refused, Unreachable

MAX_REQUEST_BYTES = 16 << 20
REQUEST_TOO_LARGE = f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB"
_RESTART_PATIENCE = 30.0
_ANSWER_PATIENCE = 60.0
_MEANWHILE_INTERVAL = 0.05


class Client:
    def __init__(self, paths: Sequence[str], *, patient: bool = False, patience: float = _ANSWER_PATIENCE) -> None:
        """Connects, if `patient` even to a daemon that is restarting. An answer may take `patience` seconds."""
        self._patience = patience
        self._paths = paths
        self._channel = self._await_daemon() if patient else self._connect()

    def ask(self, operation: Operation[Answer], meanwhile: Callable[[], None] | None = None) -> Answer:
        """Returns the answer or raises Refused, calling `meanwhile` as it waits. It asks again after a restart."""
        line = json.dumps({"op": operation.op, "args": vars(operation)}).encode() + b"\n"
        if len(line) > MAX_REQUEST_BYTES:  # the daemon would hang up, which looks like a restart
            raise Refused(REQUEST_TOO_LARGE)
        while True:
            try:
                self._channel.socket.sendall(line)
                answer = self._receive(meanwhile, endless=operation.is_endless)
                break
            except (EOFError, ConnectionError):
                self._channel.socket.close()
                self._channel = self._await_daemon()
        if "missing" in answer:
            raise NotFound(*answer["missing"])
        if "error" in answer:
            refusal = Refused(answer["error"])
            refusal.exit_status = answer["exit_status"]
            raise refusal
        return cast(Answer, answer["result"])

    def peer(self) -> tuple[int, int]:
        """Returns the daemon's pid and uid, as the kernel gives them. The pid is 0 if it is outside our namespace."""
        credentials = self._channel.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        pid, uid, _ = struct.unpack("iII", credentials)
        return pid, uid

    def close(self) -> None:
        self._channel.socket.close()

    def _receive(self, meanwhile: Callable[[], None] | None, *, endless: bool) -> Any:
        give_up = time.monotonic() + self._patience
        answer = select.poll()
        answer.register(self._channel.socket, select.POLLIN)
        while endless or time.monotonic() < give_up:
            if answer.poll(1000 * (_MEANWHILE_INTERVAL if meanwhile else self._patience)):
                if answers := self._channel.receive():
                    return answers[0]
            elif meanwhile:
                meanwhile()
        raise Unreachable(f"the daemon did not answer in {self._patience:.0f} s; it may still do what was asked")

    def _connect(self) -> sockets.Channel:
        for path in self._paths:
            try:
                channel = sockets.Channel(sockets.connect(path))
            except PermissionError:
                raise NoPermission(f"no permission to use {path}; run as root, or join the group 'checkerd'") from None
            except OSError:
                continue
            self._paths = [path]
            return channel
        where = " or ".join(self._paths)
        raise Unreachable(f"the daemon is not running: nothing answers at {where}; try 'systemctl start checkerd'")

    def _await_daemon(self) -> sockets.Channel:
        give_up = time.monotonic() + min(_RESTART_PATIENCE, self._patience)
        while time.monotonic() < give_up:
            try:
                return self._connect()
            except Unreachable:
                time.sleep(0.1)
        raise Unreachable("the daemon went away and has not come back; tasks that it stored go on when it does")
