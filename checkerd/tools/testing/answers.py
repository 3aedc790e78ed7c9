"""A test's canned answers, handed out in sequence."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

from checkerd.tools.testing.cases import Answer
from checkerd.tools.testing.patterns import matches, one_line


class Answers:
    def __init__(self, commands: Mapping[str, Sequence[Answer]]) -> None:
        self.by_pattern = {one_line(pattern): answers for pattern, answers in commands.items()}
        self.taken = dict.fromkeys(self.by_pattern, 0)
        self._sequences = {pattern: _in_turn(answers) for pattern, answers in self.by_pattern.items()}

    def next_for(self, line: str) -> Answer | None:
        """The exact line goes before the patterns, which go in the order of the file."""
        pattern = (
            line if line in self._sequences else next((each for each in self._sequences if matches(each, line)), None)
        )
        if pattern is None:
            return None
        self.taken[pattern] += 1
        return next(self._sequences[pattern])


def _in_turn(answers: Sequence[Answer]) -> Iterator[Answer]:
    for answer in answers:
        yield from repeat(answer, answer.times)
    yield from repeat(answers[-1])
