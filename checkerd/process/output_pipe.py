"""Reads one of a command's two output pipes, and copies it to the log."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress

from checkerd.process.event_loop import EventLoop
from checkerd.process.log_file import LogFile
from checkerd.process.stream_replace import StreamReplacer

_USUAL_PIPE_SIZE = 1 << 16
_LARGE_PIPE_SIZE = 1 << 20
_TAIL_SIZE = 2000


class OutputPipe:
    """Passes what it reads through `framing`, then to `readers` as it is, and through `masking` to `sink`."""

    def __init__(
        self, loop: EventLoop, log: LogFile, framing: StreamReplacer | None, masking: StreamReplacer | None
    ) -> None:
        self._loop = loop
        self._framing = framing
        self._masking = masking
        self._read_size = _USUAL_PIPE_SIZE
        self._pipe, self.write_end = os.pipe()
        self.inode = os.fstat(self._pipe).st_ino
        self.log = log
        self.readers: list[Callable[[bytes], None]] = []
        self.tail = b""
        self.is_open = True
        self.last_read = 0.0  # on the monotonic clock
        self.sink: Callable[[bytes], None] | None = self._write_log
        loop.add(self._pipe, self._copy)

    def close(self) -> None:
        self.is_open = False
        self._loop.discard(self._pipe)
        os.close(self._pipe)
        self.flush()
        self.log.close()

    def log_instead(self, data: bytes) -> None:
        """Logs this in place of all that another sink took, and drops what is still to come."""
        self.sink = None
        if data:
            self._write_log(data)
        if not self.is_open:
            self.log.close()

    def flush(self) -> None:
        if self._framing or self._masking:
            self._pass_on(b"", is_last=True)

    def _copy(self) -> None:
        data = os.read(self._pipe, self._read_size)
        if not data:
            self.close()
            return
        self.last_read = time.monotonic()
        self._pass_on(data, is_last=False)
        if len(data) == self._read_size == _USUAL_PIPE_SIZE:
            # Only now, since large pipes count against a per-user limit.
            self._read_size = _LARGE_PIPE_SIZE
            with suppress(OSError):
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _LARGE_PIPE_SIZE)

    def _pass_on(self, data: bytes, *, is_last: bool) -> None:
        if self._framing:
            data = self._framing.feed(data, is_last=is_last)
        for read in self.readers:
            read(data)
        if self._masking:
            data = self._masking.feed(data, is_last=is_last)
        if data and self.sink:
            self.sink(data)

    def _write_log(self, data: bytes) -> None:
        self.log.write(data)
        self.tail = (self.tail + data[-_TAIL_SIZE:])[-_TAIL_SIZE:]
