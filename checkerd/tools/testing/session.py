"""Runs suites, and keeps their results and what they reached."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

import msgspec

from checkerd.config.settings import Settings
from checkerd.language.model import BUILT_IN_HANDLERS, Procedure
from checkerd.tools.testing.cases import Answer, Suite
from checkerd.tools.testing.expectations import differences
from checkerd.tools.testing.patterns import matches, one_line
from checkerd.tools.testing.simulated_runtime import SimulatedRuntime


class CaseResult(msgspec.Struct):
    path: str
    name: str
    failures: list[str]
    seconds: float
    virtual_seconds: float


class Unreached(msgspec.Struct):
    path: str
    steps: list[str]
    handlers: list[str]


class UnusedAnswers(msgspec.Struct):
    path: str
    command: str
    given: int
    taken: int = 0  # by the test that took the most


class _Answers:
    """Hands out a test's canned answers in sequence."""

    def __init__(self, commands: Mapping[str, Sequence[Answer]]) -> None:
        self.by_pattern = {one_line(pattern): answers for pattern, answers in commands.items()}
        self.taken = dict.fromkeys(self.by_pattern, 0)
        self._sequences = {pattern: _in_sequence(answers) for pattern, answers in self.by_pattern.items()}

    def next_for(self, line: str) -> Answer | None:
        """Returns the call's next answer. Its exact line goes before the patterns, which go in the file's order."""
        for pattern in [line] if line in self._sequences else self._sequences:
            if matches(pattern, line):
                self.taken[pattern] += 1
                return next(self._sequences[pattern])
        return None


def _in_sequence(answers: Sequence[Answer]) -> Iterator[Answer]:
    for answer in answers:
        yield from repeat(answer, answer.times)
    yield from repeat(answers[-1])


class Session:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reached: dict[str, tuple[Procedure, set[int], set[str]]] = {}
        self._uses: dict[tuple[str, str, bytes], UnusedAnswers] = {}
        self.results: list[CaseResult] = []

    def run(self, suite: Suite, match: str) -> Iterator[CaseResult]:
        procedure = suite.procedure
        for name, case in suite.cases.items():
            if match.casefold() not in f"{procedure.name} {name}".casefold():
                continue
            began = time.perf_counter()
            answers = _Answers(case.commands)
            simulation = SimulatedRuntime(procedure, case, self._settings, answers.next_for)
            simulation.play()
            for pattern, sequence in answers.by_pattern.items():
                use = UnusedAnswers(suite.path, simulation.mask(pattern), sum(answer.times for answer in sequence))
                use = self._uses.setdefault((suite.path, pattern, msgspec.json.encode(sequence)), use)
                use.taken = max(use.taken, answers.taken[pattern])
            _, steps, handlers = self._reached.setdefault(procedure.path, (procedure, set(), set()))
            steps.update(simulation.trace.step_numbers)
            handlers |= simulation.trace.handlers
            failures = differences(case.expect, simulation)
            self.results.append(CaseResult(suite.path, name, failures, time.perf_counter() - began, simulation.seconds))
            yield self.results[-1]

    def has_tested(self, path: str) -> bool:
        return path in self._reached

    def unused_answers(self) -> list[UnusedAnswers]:
        """Returns the answers that no test took. One test alone may well leave some that it shares with others."""
        return [use for use in self._uses.values() if use.taken < use.given]

    def unreached(self) -> Iterator[Unreached]:
        for path, (procedure, steps, handlers) in self._reached.items():
            left = Unreached(
                path,
                [name for number, name in enumerate(procedure.step_names) if number not in steps],
                [name for name in procedure.handlers if name not in handlers and name not in BUILT_IN_HANDLERS],
            )
            if left.steps or left.handlers:
                yield left
