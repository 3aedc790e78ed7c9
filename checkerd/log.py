"""Writes the daemon's log: coloured on a terminal, with priorities in the journal, and as logfmt elsewhere."""

import json
import os
import sys
import time
from contextlib import suppress

import structlog
from structlog.typing import EventDict, FilteringBoundLogger, Processor

from checkerd.base.times import iso_time

_PRIORITIES = {"error": 3, "warning": 4, "info": 6}
_RENDERER = structlog.processors.LogfmtRenderer()
# The renderer passes control characters through, doubles the backslash of any escape that it is given, and quotes
# only some values. So our escapes go through it with this in place of the backslash: its space gets the value quoted.
_BACKSLASH = " \0"
_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029)
_ESCAPES = {code: json.dumps(chr(code))[1:-1].replace("\\", _BACKSLASH) for code in _CONTROLS}
log: FilteringBoundLogger = structlog.get_logger()


class _Stderr:
    """Writes a line and ignores any error, since a log that cannot be written must not stop the jobs."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, line.encode(errors="backslashreplace") + b"\n")

    info = warning = error = write


def set_up_logging() -> None:
    processors: list[Processor] = [_for_journal if _goes_to_journal() else _for_file]
    if os.isatty(2):
        console = structlog.dev.ConsoleRenderer(colors="NO_COLOR" not in os.environ, sort_keys=False)
        stamp = structlog.processors.TimeStamper("%H:%M:%S", utc=False)
        processors = [structlog.processors.add_log_level, stamp, console]
    structlog.configure(
        processors=[_drop_empty, *processors],
        wrapper_class=structlog.make_filtering_bound_logger("info"),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )


def logfmt(fields: EventDict) -> str:
    """Returns one line, from which a logfmt parser reads each value back as it was."""
    texts = {
        key: text if (text := str(value)).isprintable() else text.translate(_ESCAPES) for key, value in fields.items()
    }
    return _RENDERER(None, "", texts).replace(_BACKSLASH, "\\")


def _goes_to_journal() -> bool:
    stderr = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


def _drop_empty(logger: object, level: str, event: EventDict) -> EventDict:
    return {key: value for key, value in event.items() if value is not None}


def _for_journal(logger: object, level: str, event: EventDict) -> str:
    message = event.pop("event")
    return f"<{_PRIORITIES[level]}>{message} {logfmt(event)}".rstrip()


def _for_file(logger: object, level: str, event: EventDict) -> str:
    return f"time={iso_time(time.time())} level={level} {logfmt({'event': event.pop('event'), **event})}"
