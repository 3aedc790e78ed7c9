"""Replaces matches in a stream, wherever the reads happen to split it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator


class StreamReplacer(ABC):
    _held = b""

    def feed(self, data: bytes, *, is_last: bool = False) -> bytes:
        """Returns the data with matches replaced, and holds back an end that may be the start of a match."""
        data = self._held + data
        settled = len(data) if is_last else self._settled(data)
        pieces: list[bytes] = []
        position = 0
        for start, end, replacement in self._matches(data):
            if start >= settled:
                break
            pieces += data[position:start], replacement
            position = end
        settled = max(settled, position)
        self._held = data[settled:]
        return b"".join([*pieces, data[position:settled]])

    @abstractmethod
    def _settled(self, data: bytes) -> int:
        """Returns the position before which no unfinished match can start."""

    @abstractmethod
    def _matches(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        """Yields the start, end and replacement of each match, in order."""
