"""The daemon's log: coloured on a terminal, with priorities in the journal, and logfmt elsewhere."""

import json
import os
import re
import sys
import time
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import structlog

from checkerd.base.times import iso_time

_PRIORITIES = {"error": 3, "warning": 4, "info": 6}
_NEEDS_QUOTES = re.compile(r'[\x00-\x20"=\x7f]|^$').search
log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class _Stderr:
    """A log that cannot be written must not stop the jobs."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, line.encode(errors="backslashreplace") + b"\n")

    info = warning = error = write


def set_up_logging() -> None:
    processors: list[Any] = [_for_journal if _goes_to_journal() else _for_file]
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


def _goes_to_journal() -> bool:
    stderr = os.fstat(sys.stderr.fileno())
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


def _drop_empty(logger: object, level: str, event: MutableMapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in event.items() if value is not None}


def _for_journal(logger: object, level: str, event: MutableMapping[str, Any]) -> str:
    message = event.pop("event")
    return f"<{_PRIORITIES[level]}>{message} {_logfmt(event)}".rstrip()


def _for_file(logger: object, level: str, event: MutableMapping[str, Any]) -> str:
    return f"time={iso_time(time.time())} level={level} {_logfmt({'event': event.pop('event'), **event})}"


def _logfmt(event: MutableMapping[str, Any]) -> str:
    # structlog's own looks at every letter of every key, which was a tenth of a short run's cost.
    texts = ((key, str(value)) for key, value in event.items())
    return " ".join(
        f"{key}={json.dumps(text, ensure_ascii=False) if _NEEDS_QUOTES(text) else text}" for key, text in texts
    )
