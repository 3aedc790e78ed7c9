"""Defines a job's states, and the findings that say from when each holds."""

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    """Lists the states, the worst first."""

    STUCK = "stuck"
    FAILING = "failing"
    OVERDUE = "overdue"
    BROKEN = "broken"
    NEEDS_APPROVAL = "needs-approval"
    PAUSED = "paused"


class Lateness(StrEnum):
    """Says what an `overdue` is about."""

    COMING_TICK = "coming-tick"
    OWED_TICK = "owed-tick"
    QUEUE = "queue"
    NO_SUCCESS = "no-success"


OK = "ok"  # the name for having no state
NEEDS_ATTENTION = frozenset(State) - {State.PAUSED}
RANKS = {state: rank for rank, state in enumerate(State)}


class Finding(NamedTuple):
    """Says that a state holds from `since` on. One that lies ahead comes true unless something happens first."""

    state: State
    since: float
    reason: str
    instance: str | None = None  # None if it is about the whole job
    task: str | None = None
    lateness: Lateness | None = None
    tick: float | None = None
    node: str | None = None  # where a cluster's nodes are shown together


# The others hold as soon as they are found, whatever the clock has done since.
_TIMED = (State.STUCK, State.OVERDUE)


def holding(findings: Iterable[Finding], now: float) -> list[Finding]:
    """Returns the findings that hold, the worst first and then the oldest."""
    held = [each for each in findings if each.since <= now or each.state not in _TIMED]
    return sorted(held, key=lambda each: (RANKS[each.state], each.since)) if len(held) > 1 else held


def next_change(findings: Iterable[Finding], now: float) -> float:
    """Returns when the next finding comes true, which is infinity if none is to."""
    return min((each.since for each in findings if each.since > now and each.state in _TIMED), default=math.inf)
