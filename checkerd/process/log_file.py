"""Writes a run's `stdout` or `stderr`, which several supervisors may append to at once."""

import fcntl
import os
import re

_KEPT_TAIL = 1 << 20
_SLACK = 8 << 20
_GAP = b"\n[checkerd: %d bytes dropped here, over max-log-size]\n"
_GAP_PATTERN = re.compile(re.escape(_GAP).replace(b"%d", b"([0-9]+)"))


class LogFile:
    """Keeps the first `limit` bytes and the last MiB. A fault is noted in `error` and never stops the command."""

    def __init__(self, path: str, limit: int) -> None:
        self._path = path
        self._limit = limit
        self._file: int | None = None
        self.size = 0
        self.error: str | None = None

    def write(self, data: bytes, slack: int = _SLACK) -> None:
        try:
            if self._file is None:
                self._file = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o640)
            if (self.size or os.lseek(self._file, 0, os.SEEK_END)) < self._limit:
                self._append(self._file, data)
            else:
                self._append_past_limit(self._file, data, slack)
        except OSError as error:
            self.error = f"{self._path}: {error.strerror}"

    def trim(self) -> None:
        """Cuts the file down to the limit and the last MiB, which `write` lets it overshoot by `slack`."""
        if self._file is not None and self.size > self._limit + _KEPT_TAIL:
            self.write(b"", slack=0)

    def close(self) -> None:
        self.trim()
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _append_past_limit(self, file: int, data: bytes, slack: int) -> None:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            self._append(file, data)
            if self.size > self._limit + _KEPT_TAIL + slack:
                self._drop_middle(file)
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)

    def _drop_middle(self, file: int) -> None:
        gap = _GAP_PATTERN.match(os.pread(file, 100, self._limit))
        dropping = self.size - _KEPT_TAIL - self._limit - (gap.end() if gap else 0)
        if dropping > 0:
            tail = os.pread(file, _KEPT_TAIL, self.size - _KEPT_TAIL)
            os.ftruncate(file, self._limit)
            self._append(file, _GAP % (dropping + (int(gap[1]) if gap else 0)) + tail)

    def _append(self, file: int, data: bytes) -> None:
        while data:
            data = data[os.write(file, data) :]
        self.size = os.lseek(file, 0, os.SEEK_END)
