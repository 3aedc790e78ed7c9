"""One of a command's two output pipes."""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress

from checkerd.process.logfile import LogFile
from checkerd.process.watch import Watch

_USUAL_PIPE_SIZE = 1 << 16
_LARGE_PIPE_SIZE = 1 << 20
_TAIL_SIZE = 2000


class Stream:
    """Copies to the log, and to `capture` while that is set."""

    def __init__(self, watch: Watch, log: LogFile, capture: Callable[[bytes], None] | None = None) -> None:
        self._watch = watch
        self._read_size = _USUAL_PIPE_SIZE
        self._pipe, self.inlet = os.pipe()
        self.log = log
        self.capture = capture
        self.tail = b""
        self.is_open = True
        watch.add(self._pipe, self._copy)

    @property
    def inode(self) -> int:
        return os.fstat(self._pipe).st_ino

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._watch.remove(self._pipe)
            os.close(self._pipe)
            self.log.close()

    def _copy(self) -> None:
        data = os.read(self._pipe, self._read_size)
        if not data:
            self.close()
            return
        self.log.write(data)
        if self.capture:
            self.capture(data)
        self.tail = (self.tail + data[-_TAIL_SIZE:])[-_TAIL_SIZE:]
        if len(data) == self._read_size == _USUAL_PIPE_SIZE:
            # Only now, since large pipes count against a per-user limit.
            self._read_size = _LARGE_PIPE_SIZE
            with suppress(OSError):
                fcntl.fcntl(self._pipe, fcntl.F_SETPIPE_SZ, _LARGE_PIPE_SIZE)
