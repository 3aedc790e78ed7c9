"""Waits for tasks on other nodes to end."""

import asyncio
import time
from typing import NoReturn

import anyio
import msgspec

from checkerd.base.status import Status
from checkerd.cluster.background import Worker
from checkerd.cluster.copies import COLUMNS, copies_in
from checkerd.cluster.database import IS_UNFINISHED, SharedDatabase
from checkerd.cluster.sent_tasks import SentTasks
from checkerd.store.task import Task

_POLL_INTERVAL = 1.0  # only the end of a task that needs the cluster brings a notice, and a pooler may drop that
_ENDED_OR_MISSING = f"""
    SELECT wanted, {COLUMNS} FROM unnest(%(ids)s::text[]) AS wanted LEFT JOIN history ON uuid = wanted
    WHERE uuid IS NULL OR NOT {IS_UNFINISHED}
"""


class Endings:
    def __init__(self, database: SharedDatabase, sent: SentTasks) -> None:
        self._database = database
        self._sent = sent
        # Futures, since each carries its task. None is for one that has vanished.
        self._waiting: dict[str, set[asyncio.Future[Task | None]]] = {}
        self._worth_a_look: set[str] = set()
        self.worker = Worker(database, self._look)
        database.notices.subscribe(lambda kind, task_id: self.look_at(task_id) if kind == "ended" else None)

    @property
    def is_any_awaited(self) -> bool:
        return bool(self._waiting)

    async def news_of(self, task_id: str) -> Task | None:
        """Returns the task once it has ended or been announced, or None if the database no longer has it."""
        news: asyncio.Future[Task | None] = asyncio.get_running_loop().create_future()
        waiting = self._waiting.setdefault(task_id, set())
        waiting.add(news)
        self.look_at(task_id)
        try:
            return await news
        finally:
            waiting.remove(news)
            if not waiting:
                del self._waiting[task_id]

    def announce(self, task_id: str, task: Task | None) -> None:
        for news in self._waiting.get(task_id, ()):
            if not news.done():
                news.set_result(task)

    def look_at(self, task_id: str) -> None:
        if task_id in self._waiting:
            self._worth_a_look.add(task_id)
            self.worker.wake()

    async def poll(self) -> NoReturn:
        while True:
            await anyio.sleep(_POLL_INTERVAL)
            for task_id in self._waiting:
                self.look_at(task_id)

    async def _look(self) -> None:
        unposted = self._sent.by_id.keys() - self._sent.posted
        task_ids, self._worth_a_look = self._worth_a_look - unposted, set()
        for task_id, *row in await self._database.ask(_ENDED_OR_MISSING, ids=list(task_ids)) if task_ids else ():
            if row[0] and (tasks := copies_in([tuple(row)])) and tasks[0].finished is not None:
                self.announce(task_id, tasks[0])
            elif self._database.is_settled:  # until then, its node may be about to copy it again
                self.announce(task_id, None)


def as_vanished(task: Task) -> Task:
    error = "Unknown: the task is no longer in the database, and neither is its outcome"
    return msgspec.structs.replace(task, status=Status.ERROR, error=error, finished=time.time(), is_copy=True)
