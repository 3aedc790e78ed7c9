"""Lets many runs that ask the database the same kind of thing share one round trip."""

from collections.abc import Awaitable, Callable, Mapping
from itertools import islice
from typing import Generic, TypeVar

import anyio

Answer = TypeVar("Answer")
_LARGEST_BATCH = 200


class Batches(Generic[Answer]):
    """Has whoever is next in line do the work for all who wait, so that each answer is newer than its question."""

    def __init__(self, work: Callable[[list[str]], Awaitable[Mapping[str, Answer]]]) -> None:
        self._work = work
        self._waiting: dict[object, str] = {}  # the task of each question
        self._answers: dict[object, Answer | None] = {}
        self._turn = anyio.Lock()

    async def ask(self, task_id: str) -> Answer | None:
        """Returns the work's answer for this task, if it has one. If the work raises, the next in line tries again."""
        self._waiting[question := object()] = task_id
        try:
            async with self._turn:
                if question not in self._answers:
                    batch = dict(islice(self._waiting.items(), _LARGEST_BATCH)) | {question: task_id}
                    answers = await self._work(list(dict.fromkeys(batch.values())))
                    for each in batch.keys() & self._waiting.keys():
                        self._answers[each] = answers.get(self._waiting.pop(each))
                return self._answers[question]
        finally:
            self._waiting.pop(question, None)
            self._answers.pop(question, None)
