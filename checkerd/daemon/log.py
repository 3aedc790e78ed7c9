"""The daemon's log: coloured on a terminal, with priorities in the journal, and logfmt elsewhere."""

import os
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

import structlog

_PRIORITIES = {"error": 3, "warning": 4, "info": 6}
_logfmt = structlog.processors.LogfmtRenderer(
    key_order=["time", "level", "event"], drop_missing=True, bool_as_flag=False
)
log: structlog.typing.FilteringBoundLogger = structlog.get_logger()


class _Stderr:
    """A log that cannot be written must not stop the jobs."""

    def write(self, line: str) -> None:
        with suppress(OSError):
            os.write(2, line.encode(errors="backslashreplace") + b"\n")

    info = warning = error = write


def set_up_logging() -> None:
    stamps = [structlog.processors.add_log_level, structlog.processors.TimeStamper("iso", key="time")]
    processors: list[Any] = [*stamps, _logfmt]
    if os.isatty(2):
        console = structlog.dev.ConsoleRenderer(colors="NO_COLOR" not in os.environ, sort_keys=False)
        processors = [stamps[0], structlog.processors.TimeStamper("%H:%M:%S", utc=False), console]
    elif _goes_to_journal():
        processors = [_for_journal]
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
    return f"<{_PRIORITIES[level]}>{message} {_logfmt(logger, level, event)}".rstrip()
