"""Replaces what a pattern matches in a stream, wherever the reads happen to split it."""

import re
from collections.abc import Callable, Iterator


class Rewriter:
    """A match is at most `longest` bytes, with no newline before its end. `pattern_for` gives None to skip a search."""

    def __init__(
        self,
        pattern_for: Callable[[bytes], re.Pattern[bytes] | None],
        longest: int,
        replacement: Callable[[re.Match[bytes]], bytes],
    ) -> None:
        self._pattern_for = pattern_for
        self._longest = longest
        self._replacement = replacement
        self._held = b""

    def feed(self, data: bytes, *, is_last: bool = False) -> bytes:
        """All but the end of an unfinished line, which may be the start of a match."""
        data = self._held + data
        settled = len(data) if is_last else self._settled(data)
        pieces: list[bytes] = []
        position = 0
        for start, end, replacement in self._changes(data, settled):
            pieces += data[position:start], replacement
            position = end
        settled = max(settled, position)
        self._held = data[settled:]
        return b"".join([*pieces, data[position:settled]])

    def _settled(self, data: bytes) -> int:
        """Returns the position before which no unfinished match can start."""
        return max(data.rfind(b"\n", -self._longest) + 1, len(data) - self._longest)

    def _changes(self, data: bytes, before: int) -> Iterator[tuple[int, int, bytes]]:
        """Yields the start, end and replacement of each match that starts before that position."""
        for match in pattern.finditer(data) if (pattern := self._pattern_for(data)) else ():
            if match.start() >= before:
                break
            yield match.start(), match.end(), self._replacement(match)
