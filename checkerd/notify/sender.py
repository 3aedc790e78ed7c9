"""Delivers from a process of its own, which can be ended when it hangs and keeps heavy libraries out of ours."""

import itertools
import os
import select
import subprocess
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO

import msgspec

from checkerd.notify.limit import DELIVERY_LIMIT
from checkerd.notify.notice import Notice
from checkerd.process.spawn import python_module

_IDLE_LIMIT = 2.0
# The process keeps each try's limit itself, so this is only for one that is stopped or stuck as a whole.
_SILENCE_LIMIT = DELIVERY_LIMIT + 10


class TryResult(msgspec.Struct, omit_defaults=True):
    """Says how one try ended."""

    problem: str | None = None
    is_refusal: bool = False  # also without the output
    is_busy: bool = False
    left_out_because: str | None = None  # the refusal of the full message
    reached: list[str] = []
    is_still_trying: bool = False  # past its limit, which only the end of the process can stop


class Sender:
    """Makes any number of tries at once, in threads of one process that it starts when there is work."""

    def __init__(self) -> None:
        self._process: _Process | None = None

    def send(self, destination: Mapping[str, object], notice: Notice) -> Future[TryResult]:
        """Returns at once. The future always gets a result."""
        result: Future[TryResult] = Future()
        result.set_running_or_notify_cancel()
        if not (self._process and self._process.submit(destination, notice, result)):
            self._process = _Process()
            self._process.submit(destination, notice, result)
            self._process.start()
        return result

    def dismiss(self) -> None:
        """Waits for the tries under way, and for the end of the process."""
        if self._process:
            self._process.close()
            self._process.has_ended.wait()


class _Process:
    """Drives one sender process, which finishes the tries that it has and exits once its input is closed."""

    def __init__(self) -> None:
        self.has_ended = threading.Event()
        self._requests: SimpleQueue[bytes | None] = SimpleQueue()
        self._results: dict[int, Future[TryResult]] = {}
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._is_open = True

    def submit(self, destination: Mapping[str, object], notice: Notice, result: Future[TryResult]) -> bool:
        """Queues a try, unless the process is closed, and returns whether it did."""
        with self._lock:
            if self._is_open:
                number = next(self._numbers)
                self._results[number] = result
                self._requests.put(msgspec.json.encode((number, destination, notice)) + b"\n")
            return self._is_open

    def start(self) -> None:
        try:
            threading.Thread(target=self._run, name="sender", daemon=True).start()
        except RuntimeError as error:
            self._end(f"cannot start the delivering process: {error}")

    def close(self) -> None:
        with self._lock:
            self._is_open = False
            self._requests.put(None)

    def _run(self) -> None:
        words, problem = python_module("checkerd.notify.sender_process"), "the delivering process died"
        env = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        try:
            process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=null, env=env, start_new_session=True)
            assert process.stdin and process.stdout
            try:
                threading.Thread(target=self._write, args=[process.stdin], name="sender", daemon=True).start()
                self._read(process.stdout.fileno())
            finally:
                process.kill()
                process.stdout.close()
                process.wait()
        except (OSError, RuntimeError) as error:
            problem = f"cannot start the delivering process: {error}"
        finally:
            self._end(problem)

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while (request := self._next_request()) is not None:
                pipe.write(request)
                pipe.flush()

    def _next_request(self) -> bytes | None:
        while True:
            with suppress(Empty):
                return self._requests.get(timeout=_IDLE_LIMIT)
            with self._lock:
                if not self._results:
                    self.close()

    def _read(self, pipe: int) -> None:
        answers, unfinished = select.poll(), b""
        answers.register(pipe, select.POLLIN)
        while answers.poll(_SILENCE_LIMIT * 1000) and (data := os.read(pipe, 65536)):
            *lines, unfinished = (unfinished + data).split(b"\n")
            for line in lines:
                number, result = msgspec.json.decode(line, type=tuple[int, TryResult])
                if result.is_still_trying:
                    self.close()
                self._results.pop(number).set_result(result)

    def _end(self, problem: str) -> None:
        self.close()
        for result in self._results.values():
            result.set_result(TryResult(problem))
        self._results.clear()
        self.has_ended.set()
