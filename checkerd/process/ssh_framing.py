"""Picks a remote command's own output out of one of ssh's streams."""

import re
from collections.abc import Callable

from checkerd.process.stream_replace import Rewriter

_MOST_HELD = 1 << 16
_LONGEST_DETAIL = 80


class Framing(Rewriter):
    """Banners, ssh's warnings and what login scripts print come before "ready", and show only if that never does."""

    def __init__(self, token: bytes, hear: Callable[[re.Match[bytes]], bytes]) -> None:
        line = re.compile(
            token + rb":(ready|refused|settled|alive|stuck|[0-9]{1,3})(?: (.{1,%d}))?\n" % _LONGEST_DETAIL
        )
        super().__init__(lambda data: line if token in data else None, len(token) + 10 + _LONGEST_DETAIL, hear)
        self._ready = token + b":ready\n"
        self.preamble: bytes | None = b""  # None once it is ready

    def feed(self, data: bytes, *, is_last: bool = False) -> bytes:
        if self.preamble is not None:
            data = self.preamble + data
            if (start := data.find(self._ready)) < 0 and not is_last:
                self.preamble = data[-_MOST_HELD:]
                return b""
            self.preamble, data = None, data[max(start, 0) :]
        return super().feed(data, is_last=is_last)
