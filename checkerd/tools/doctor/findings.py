"""Defines what a check says, and merges findings that have one cause."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Level = Literal["ok", "warning", "unchecked", "fault"]
AS_ROOT = "run 'checker doctor' as root"
_MOST_NAMED = 5


class Finding(NamedTuple):
    level: Level
    message: str
    fix: str | None = None
    procedures: tuple[str, ...] = ()


def some_of(names: Iterable[str]) -> str:
    ordered = sorted(set(names))
    more = len(ordered) - _MOST_NAMED
    return ", ".join(ordered[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Returns one finding for each cause, however many procedures it concerns."""
    causes: dict[Finding, set[str]] = {}
    for finding in findings:
        causes.setdefault(finding._replace(procedures=()), set()).update(finding.procedures)
    return [cause._replace(procedures=tuple(sorted(names))) for cause, names in causes.items()]
