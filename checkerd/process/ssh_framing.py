"""Picks a remote command's own output out of one of ssh's streams."""

import re
from collections.abc import Callable, Iterator

from checkerd.process.stream_replace import StreamReplacer

_MOST_HELD = 1 << 16
_LONGEST_DETAIL = 80
_AFTER_TOKEN = rb":(ready|refused|settled|alive|stuck|[0-9]{1,3})(?: (.{1,%d}))?\n" % _LONGEST_DETAIL


class SshFraming(StreamReplacer):
    """Takes out the script's own lines, and gives the word and the detail of each to `on_line`.

    Banners, ssh's warnings and what login scripts print come before "ready", and show only if that never does.
    """

    def __init__(self, token: bytes, on_line: Callable[[bytes, bytes], None]) -> None:
        self._token = token
        self._on_line = on_line
        self.preamble: bytes | None = b""  # None once it is ready

    def feed(self, data: bytes, *, is_last: bool = False) -> bytes:
        if self.preamble is not None:
            data = self.preamble + data
            if (start := data.find(self._token + b":ready\n")) < 0 and not is_last:
                self.preamble = data[-_MOST_HELD:]
                return b""
            self.preamble, data = None, data[max(start, 0) :]
        return super().feed(data, is_last=is_last)

    def _settled(self, data: bytes) -> int:
        longest = len(self._token) + 10 + _LONGEST_DETAIL
        return max(data.rfind(b"\n", -longest) + 1, len(data) - longest)

    def _matches(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        # Each ends in a newline, and so is settled and is not seen again.
        for line in re.finditer(self._token + _AFTER_TOKEN, data) if self._token in data else ():
            self._on_line(line[1], line[2])
            yield line.start(), line.end(), b""
