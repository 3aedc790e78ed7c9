"""Gives a real run's answers to a simulated one, and tells where the two part ways."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from checkerd.base.ids import TASK_ID
from checkerd.store.task import Task
from checkerd.tools.testing.cases import Answer
from checkerd.tools.testing.patterns import matches
from checkerd.tools.testing.placeholders import NUMBER
from checkerd.tools.testing.simulated_runtime import SimulatedRuntime
from checkerd.tools.testing.trace import Trace

_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b\d{10}(?:\.\d+)?\b"
_DIFFERS_ANYWAY = re.compile(rf"{TASK_ID}|{_TIME}|(?:%2A){{3}}|{NUMBER}(?:\.0)?")


class Replay:
    """Gives a call the answer that the same call got. One with a task id or a time in it gets the next in line."""

    def __init__(self, recorded: list[tuple[str, Answer]]) -> None:
        self._left = dict(enumerate(recorded))
        self._by_line: dict[str, deque[int]] = {}
        for number, (line, _) in self._left.items():
            self._by_line.setdefault(line, deque()).append(number)
        self._strange_call: str | None = None
        self.given: dict[str, list[Answer]] = {}

    def next_for(self, line: str) -> Answer | None:
        same = self._by_line.get(line, deque())
        while same and same[0] not in self._left:
            same.popleft()
        if not same and (line in self._by_line or not self._left):
            if line not in self.given:
                return None
            self._strange_call = self._strange_call or line
            return self.given[line][-1]
        real_line, answer = self._left.pop(same[0] if same else next(iter(self._left)))
        if not _are_alike(line, real_line):
            self._strange_call = self._strange_call or line
        self.given.setdefault(line, []).append(answer)
        return answer

    def differences(self, simulation: SimulatedRuntime, task: Task, real: Trace) -> Iterator[str]:
        """Yields how the test differs. Only the test is quoted, since the run's lines may hold a piece of a secret."""
        if simulation.abort:
            yield simulation.abort
            return
        if _ending(simulation) != _ending(task):
            why = f" with {simulation.error}" if simulation.error else ""
            yield f"it ends in {simulation.status} at step '{simulation.step}'{why}"
        yield from _first_difference("step", simulation.trace.steps, real.steps)
        yield from _first_difference("log line", simulation.trace.log, real.log)
        if self._strange_call:
            yield f"it makes a call that the run did not: {self._strange_call}"
        if self._left:
            yield f"it leaves out {len(self._left)} of the run's calls"


def _ending(run: SimulatedRuntime | Task) -> tuple[str, str | None, str]:
    """Returns the status, the step and the error's type, with which every run_error starts."""
    return run.status, run.step, (run.error or "").partition(":")[0]


def _first_difference(what: str, simulated: Sequence[str], real: Sequence[str]) -> Iterator[str]:
    for number, (own, other) in enumerate(zip_longest(simulated, real), start=1):
        if own is None or other is None or not _are_alike(own, other):
            yield f"its {what} {number} is " + ("missing" if own is None else f"'{own}'")
            return


def _are_alike(simulated: str, real: str) -> bool:
    """Returns whether they match but for masks, placeholders, task ids and times, and the quotes that those bring."""
    first, second = (_DIFFERS_ANYWAY.sub("*", text).replace("'", "") for text in (simulated, real))
    return matches(first, second) or matches(second, first)
