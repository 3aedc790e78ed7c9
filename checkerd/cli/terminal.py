"""Prints text for people: in colour and cut to fit on a terminal, plain and whole in a pipe."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TextIO

import click

from checkerd.base.status import Status
from checkerd.base.task_record import TaskRecord

_COLOURS = {
    Status.SUCCESS: "green",
    Status.RUNNING: "cyan",
    Status.PENDING: "cyan",
    Status.ERROR: "red",
    Status.TIMEOUT: "red",
    Status.CANCELLED: "yellow",
    Status.SKIPPED: "yellow",
    Status.MISSED: "yellow",
    "OK": "green",
    **dict.fromkeys(("STUCK", "FAILING", "OVERDUE", "BROKEN"), "red"),
    **dict.fromkeys(("NEEDS-APPROVAL", "PAUSED"), "yellow"),
}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_EXIT_STATUSES: dict[str, int] = {Status.SUCCESS: 0, Status.TIMEOUT: 124, Status.SKIPPED: 75, Status.MISSED: 75}


def exit_status(record: TaskRecord) -> int:
    return _EXIT_STATUSES.get(record["task_status"], 1)


def harmless(text: str) -> str:
    """Escapes control characters, so that a job's output cannot drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda character: f"\\x{ord(character[0]):02x}", text)


def styled(text: str, stream: TextIO | None = None, **style: Any) -> str:
    return click.style(text, **style) if (stream or sys.stdout).isatty() and "NO_COLOR" not in os.environ else text


def status_text(status: str, stream: TextIO | None = None) -> str:
    return styled(status, stream, fg=colour) if (colour := _COLOURS.get(status.upper())) else status


def width_of(stream: TextIO) -> int:
    return (os.get_terminal_size(stream.fileno()).columns or 80) if stream.isatty() else sys.maxsize


def clipped(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(width - 1, 0)] + "…"


def local_time(iso: str | None) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S") if iso else ""


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def complain(message: str, label: str = "checker") -> None:
    for line in harmless(message).splitlines():
        print(line if re.match(r".+:\d+:\d+: ", line) else f"{label}: {line}", file=sys.stderr)


def print_json(value: Any) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(
        json.dumps(value, ensure_ascii=False, indent=2 if sys.stdout.isatty() else None).encode() + b"\n"
    )


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints aligned columns. The last may be empty, and is cut to fit a narrow terminal."""
    cells = [list(headings), *([harmless(" ".join(cell.split())) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
    room = max(width_of(sys.stdout) - sum(widths) - 2 * len(widths), 20)
    for number, row in enumerate(cells):
        padded = [
            status_text(cell or "-") + " " * (width - len(cell or "-"))
            for cell, width in zip(row, widths, strict=False)
        ]
        line = "  ".join([*padded, clipped(row[-1], room)]).rstrip()
        print(line if number else styled(line, bold=True))


def print_fields(fields: dict[str, object]) -> None:
    """Prints a line for each field whose value is not empty."""
    shown = {name: str(value) for name, value in fields.items() if value}
    width = max(map(len, shown)) + 2
    for name, value in shown.items():
        print(
            styled(f"{name}:".ljust(width), bold=True) + status_text(harmless(value)).replace("\n", "\n" + " " * width)
        )
