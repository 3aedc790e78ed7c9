"""Turns a run's output into text that is safe to show and send."""

import os
import re
from contextlib import suppress

from checkerd.base.run_folder import STREAMS
from checkerd.process.invisible_characters import ESCAPE_SEQUENCE

_TAIL_BYTES = 1 << 20
_MOST_SEARCHED_BYTES = 8 << 20  # for the lines before a progress bar
_CUT_MARK = "[… earlier output left out]"
_TO_FIRST_COLUMN = rb"\x1b\[[01]?G"
_CONTROL_CHARACTERS = r"[\x00-\x08\x0b-\x1f\x7f]"


def output_tails(path: str, lines: int = 10_000) -> dict[str, str]:
    """Returns the last lines of stderr and stdout as text that is safe to send, under a mark if there were more."""
    tails = {}
    for stream in reversed(STREAMS):
        with suppress(OSError):
            tails[stream] = _tail_of(f"{path}/{stream}", lines) if lines else ""
    return tails


def _tail_of(path: str, lines: int) -> str:
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        for reach in (_TAIL_BYTES, _MOST_SEARCHED_BYTES):
            start = file.seek(max(size - reach, 0))
            data = file.read(size - start)
            found = data.removesuffix(b"\n").rsplit(b"\n", lines)
            tail = b"\n".join(map(_last_drawn, found[-lines:]))
            if not start or len(found) > lines or len(tail) > len(data) // 2:
                break
    text = plain_text(tail[-_TAIL_BYTES:].decode(errors="replace"))
    return f"{_CUT_MARK}\n{text}" if start or len(found) > lines or len(tail) > _TAIL_BYTES else text


def _last_drawn(line: bytes) -> bytes:
    """Returns the last text that a line showed, where a progress bar has drawn it again and again."""
    drawings = re.sub(_TO_FIRST_COLUMN, b"\r", line).split(b"\r")
    while len(drawings) > 1 and not re.sub(ESCAPE_SEQUENCE.encode(), b"", drawings[-1]).strip():
        drawings.pop()
    return drawings[-1]


def plain_text(output: str) -> str:
    """Returns the output without what was meant for a terminal."""
    lines = output.replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(_CONTROL_CHARACTERS, "\ufffd", re.sub(ESCAPE_SEQUENCE, "", lines))
