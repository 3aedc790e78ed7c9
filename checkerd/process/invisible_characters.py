"""Removes escape sequences and control characters from data, and maps positions in what is left back to it."""

import re
from collections.abc import Callable, Iterator, Sequence

# As in ECMA-48: a control sequence, a string such as a title or a link, or a short one. Each may be unfinished.
ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]?|[]PX^_][^\x07\x1b\n]*\x07?|[ -/]*[0-~]?)"
_CONTROLS = bytes([*range(0x09), *range(0x0B, 0x20), 0x7F])


class _Invisible:
    """Describes a kind of invisible text. Each match holds one of `signs`, and `remove` is a faster `re.sub`."""

    def __init__(self, signs: bytes, pattern: bytes, remove: Callable[[bytes], bytes] | None = None) -> None:
        self.signs = signs
        self.pattern = pattern
        self.remove = remove or (lambda data: re.sub(pattern, b"", data))


def _without_overstruck(data: bytes) -> bytes:
    *struck, last = data.split(b"\b")
    return b"".join([*(piece.removesuffix(piece[-1:].strip(b"\n")) for piece in struck), last])


_SEQUENCES = _Invisible(b"\x1b", ESCAPE_SEQUENCE.encode())
_OVERSTRUCK = _Invisible(b"\b", rb"[^\x08\n]?\x08", _without_overstruck)
_SINGLE = _Invisible(_CONTROLS, b"[%b]+" % re.escape(_CONTROLS), lambda data: data.translate(None, _CONTROLS))
_QUOTED_SEQUENCE = rb"(?:u001[bB]|x1[bB]|033|[eE])(?:\[[0-?]*[ -/]*[@-~]?|[]PX^_][^\\\n]*|\\\\|\(B|[0-?])?"
_AFTER_SEQUENCES = (
    _SINGLE,
    # In UTF-8: the C1 controls and the soft hyphen; marks of no width; the byte order mark.
    _Invisible(b"\xc2", rb"\xc2(?:\x9b(?:[0-?]+[@-~]?|[mK])|\x9d[^\xc2\n]*\xc2\x9c|[\x80-\x9f\xad])"),
    _Invisible(b"\xe2", rb"\xe2(?:\x80[\x8b-\x8f\xaa-\xae]|\x81[\xa0-\xa9])"),
    _Invisible(b"\xef", rb"\xef\xbb\xbf"),
    # As JSON, Python or a shell has quoted them.
    _Invisible(b"\\", rb"\\\\{0,7}(?:%b|(?:u00|x)(?:[01][0-9a-fA-F]|7[fF])|[abfrv])" % _QUOTED_SEQUENCE),
)


class View:
    """Holds some data, or what is left of another view without one kind of invisible text."""

    def __init__(self, data: bytes, source: "tuple[View, _Invisible] | None" = None) -> None:
        self.data = data
        self._source = source

    def without(self, kind: _Invisible) -> "View":
        data = self.data
        if any(map(data.__contains__, kind.signs)) and len(left := kind.remove(data)) < len(data):
            return View(left, (self, kind))
        return self

    def origins(self, positions: Sequence[int]) -> Sequence[int]:
        """Returns where the bytes at these ascending positions are in the data as it came."""
        if not self._source or not positions:
            return positions
        source, kind = self._source
        gaps = re.finditer(kind.pattern, source.data)
        found, removed, gap = [], 0, next(gaps, None)
        for position in positions:
            while gap and gap.start() <= position + removed:
                removed += gap.end() - gap.start()
                gap = next(gaps, None)
            found.append(position + removed)
        return source.origins(found)


def views_of(data: bytes) -> Iterator[View]:
    """Yields the data as it is, and then each different text that a reader could be left with."""
    yield (whole := View(data))
    if (view := whole.without(_SEQUENCES)) is not whole:
        yield view
        yield whole.without(_SINGLE)  # a stray ESC takes the next letter for a sequence
    if (other := view.without(_OVERSTRUCK)) is not view:
        yield other
    for kind in _AFTER_SEQUENCES:
        if (other := view.without(kind)) is not view:
            yield (view := other)
