"""Looks for the line with which a command says that it has done its work."""

import os

_LONGEST_LINE = 1 << 16


class MarkerSearch:
    def __init__(self, marker: str) -> None:
        self._marker = os.fsencode(marker).strip()
        self._line = b""
        self._was_seen = False

    @property
    def is_found(self) -> bool:
        return self._was_seen or self._line.strip() == self._marker

    def feed(self, data: bytes) -> None:
        if not self._was_seen:
            lines, _, rest = (self._line + data).rpartition(b"\n")
            self._was_seen = self._marker in lines and self._marker in map(bytes.strip, lines.split(b"\n"))
            self._line = rest[:_LONGEST_LINE]
