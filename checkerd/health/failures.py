"""Keeps a job's open failures: each stays until a run proves it mended, or someone acknowledges it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from checkerd.base.ids import TASK_ID

MOST_KEPT = 100
LONGEST_VALUE = 200
# How far a run can get in a step.
STAGES = ("start", "when", "assert", "approve", "conditions", "action")
_LONGEST_ERROR = 1000
_FORGOTTEN = "forgotten"  # no run has this key


class OpenFailure(TypedDict):
    """Stands for all the failures at one place with the same values, and describes the latest."""

    key: str | None  # of its values; None if any count as the same
    values: dict[str, Any]
    was_due: bool  # nobody asked for the run, so nobody has had its failure
    step: str | None
    stage: str
    error: str
    count: int
    first_at: float
    first_task: str
    last_at: float
    tasks: list[str]  # the newest, in order


class Success(NamedTuple):
    """Says what a successful run proves. `cut_short` has the stage reached in each step that did not get to act."""

    key: str
    cut_short: Mapping[str, str]
    carried_over: Mapping[str, float] = {}  # by each step that a retry did not repeat: when the run that did it ended

    def has_values_of(self, failure: OpenFailure) -> bool:
        return failure["key"] in (None, self.key)

    def mends(self, failure: OpenFailure) -> bool:
        step = failure["step"] or ""
        if failure["last_at"] > self.carried_over.get(step, failure["last_at"]):
            return False
        reached = self.cut_short.get(step)
        got_as_far = reached is None or failure["stage"] in STAGES[: STAGES.index(reached) + 1]
        return got_as_far and (self.has_values_of(failure) or not failure["was_due"])


def new_failure(task: str, at: float, error: str) -> OpenFailure:
    """Returns a failure that any success mends."""
    return OpenFailure(
        key=None,
        values={},
        was_due=False,
        step=None,
        stage=STAGES[-1],
        error=error[:_LONGEST_ERROR],
        count=1,
        first_at=at,
        first_task=task,
        last_at=at,
        tasks=[task],
    )


def with_failure(failures: list[OpenFailure], new: OpenFailure) -> list[OpenFailure]:
    """Returns the failures with the new one last. Past MOST_KEPT, the oldest lose their values and their tasks."""
    failures = _folded([*failures, new])
    known = [each for each in failures if each["key"] != _FORGOTTEN]
    if len(known) > MOST_KEPT:
        oldest = known[0]
        nameless: OpenFailure = {**oldest, "key": _FORGOTTEN, "values": {}, "tasks": []}
        failures = _folded([nameless if each is oldest else each for each in failures])
    if sum(len(each["tasks"]) for each in failures) > MOST_KEPT:
        most = max(failures, key=lambda each: len(each["tasks"]))
        failures = [{**each, "tasks": each["tasks"][1:]} if each is most else each for each in failures]
    return failures


def _folded(failures: list[OpenFailure]) -> list[OpenFailure]:
    alike: dict[object, OpenFailure] = {}
    for each in failures:
        kind = each["key"], each["was_due"], each["step"], each["stage"]
        alike[kind] = _joined(earlier, each) if (earlier := alike.pop(kind, None)) else each
    return list(alike.values())


def _joined(earlier: OpenFailure, later: OpenFailure) -> OpenFailure:
    first = min(earlier, later, key=lambda each: each["first_at"])
    return {
        **later,
        "count": earlier["count"] + later["count"],
        "first_at": first["first_at"],
        "first_task": first["first_task"],
        "tasks": earlier["tasks"] + later["tasks"],
    }


def latest_task(failure: OpenFailure) -> str:
    return failure["tasks"][-1] if failure["tasks"] else failure["first_task"]


def count_of(failures: list[OpenFailure]) -> int:
    return sum(each["count"] for each in failures)


def are_plausible(failures: list[OpenFailure]) -> bool:
    """Returns whether checkerd can have made these, which come from another user or node."""
    return len(failures) <= 10 * MOST_KEPT and all(
        len(each["tasks"]) <= MOST_KEPT
        and all(re.fullmatch(TASK_ID, task) for task in (each["first_task"], *each["tasks"]))
        and all(0 <= number < 1e11 for number in (each["first_at"], each["last_at"], each["count"] - 1))
        and all(sum(map(repr(value).count, "[{")) <= LONGEST_VALUE for value in each["values"].values())  # its depth
        and len(f"{each['key']}{each['step']}{each['stage']}{each['error']}{each['values']}") < 1 << 16
        for each in failures
    )
