"""Runs the sender's process: reads a line `[number, destination, notice]`, and later writes `[number, result]`.

Each try has a thread, so a server that hangs costs little. The process keeps the tries' limits itself, and so
they hold when the daemon is gone.
"""

import importlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, BinaryIO

import msgspec

from checkerd.notify.limit import DELIVERY_LIMIT, NO_ANSWER, deadline, time_left
from checkerd.notify.notice import DeliveryError, Notice
from checkerd.notify.sender import TryResult
from checkerd.process.printable_output import output_tails

_MODULES = {"url": "chat"}
_SEND_NO_TEXT = ("zabbix", "pushgateway")
# More than any service but mail takes, so that `Notice.text` still makes the cut and marks it.
_MOST_CHARACTERS_HELD = 20_000
_PREPARATION_WAIT = 0.25
# For a try to notice its deadline and clean up, such as by killing sendmail.
_GRACE = 1.0
_answering = threading.Lock()
# The sockets of this thread's try, by descriptor, since TLS replaces the object. The inode tells if one was reused.
_connections: ContextVar[list[tuple[int, int]]] = ContextVar("connections")


class _Try:
    def __init__(self, request: bytes, answers: BinaryIO) -> None:
        self._number, self._destination, self._notice = msgspec.json.decode(
            request, type=tuple[int, dict[str, Any], Notice]
        )
        self._answers = answers
        self._deadline = time.monotonic() + DELIVERY_LIMIT
        self._connections: list[tuple[int, int]] = []
        self._is_prepared, self._is_answered = threading.Event(), threading.Event()

    def start(self) -> None:
        try:
            threading.Thread(target=self._run, daemon=True).start()
        except RuntimeError as error:
            self._answer(TryResult(str(error)))
        else:
            self._is_prepared.wait(_PREPARATION_WAIT)  # so that few hold a run's whole output at once

    def keep_limit(self) -> None:
        if not self._is_answered.wait(self._deadline - time.monotonic()):
            self._cut_connections()
        if not self._is_answered.wait(self._deadline + _GRACE - time.monotonic()):
            self._answer(TryResult(NO_ANSWER, is_still_trying=True))

    def _cut_connections(self) -> None:
        """Ends them whichever library made them, since a server that answers slowly never times out."""
        for descriptor, inode in self._connections:
            with suppress(OSError):
                if os.fstat(descriptor).st_ino == inode:
                    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
                        copy.shutdown(socket.SHUT_RDWR)

    def _run(self) -> None:
        deadline.set(self._deadline)
        _connections.set(self._connections)
        result = TryResult()
        try:
            deliver = self._prepare()
            try:
                deliver(self._destination, self._notice)
            except DeliveryError as error:
                if not error.is_refusal or self._destination["kind"] in _SEND_NO_TEXT:
                    raise
                result.left_out_because, self._notice = str(error), self._notice.without_output()
                deliver(self._destination, self._notice)
        except DeliveryError as error:
            result.problem, result.is_refusal, result.is_busy = str(error), error.is_refusal, error.is_busy
        except Exception as error:  # each library has errors of its own
            result.problem = f"{type(error).__name__}: {error}"
        if result.problem and time_left() <= 0:
            result.problem = NO_ANSWER
        self._notice.output = None  # this object lasts until every older try has ended
        self._answer(result)

    def _prepare(self) -> Callable[[dict[str, Any], Notice], None]:
        kind, notice = self._destination["kind"], self._notice
        try:
            if notice.with_output and notice.output is None and notice.run["log_dir"] and kind not in _SEND_NO_TEXT:
                notice.output = output_tails(notice.run["log_dir"])
            if notice.output and kind != "mail":
                notice.output = {name: text[-_MOST_CHARACTERS_HELD:] for name, text in notice.output.items()}
            return importlib.import_module(f"checkerd.notify.{_MODULES.get(kind, kind)}").deliver  # type: ignore[no-any-return]
        finally:
            self._is_prepared.set()

    def _answer(self, result: TryResult) -> None:
        result.reached = self._notice.reached
        result.problem = result.problem and result.problem.encode(errors="replace").decode()
        with _answering:
            if not self._is_answered.is_set():
                with suppress(OSError):  # the daemon is gone
                    self._answers.write(msgspec.json.encode((self._number, result)) + b"\n")
                    self._answers.flush()
                self._is_answered.set()


def _note_connection(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect":
        descriptor = arguments[0].fileno()
        _connections.get([]).append((descriptor, os.fstat(descriptor).st_ino))


def _keep_limits(tries: SimpleQueue[_Try | None]) -> None:
    while oldest := tries.get():
        oldest.keep_limit()


def _serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    sys.addaudithook(_note_connection)
    socket.setdefaulttimeout(DELIVERY_LIMIT)
    tries: SimpleQueue[_Try | None] = SimpleQueue()
    watch = threading.Thread(target=_keep_limits, args=[tries])
    watch.start()
    try:
        for request in sys.stdin.buffer:
            signal.alarm(int(DELIVERY_LIMIT) + 5)  # in case a library keeps every thread from running
            tries.put(newest := _Try(request, answers))
            newest.start()
    finally:
        tries.put(None)
        watch.join()
        os._exit(0)


if __name__ == "__main__":
    _serve()
