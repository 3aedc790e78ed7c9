"""Keeps the tasks that this node sends to others in its own store, until nothing here needs them."""

import os

import msgspec

from checkerd.cluster.queue import Cancel
from checkerd.store.store import Store
from checkerd.store.task import Task

SENT_FACTS = "cluster/sent/"


class SentTask(msgspec.Struct):
    task: Task  # as it was sent, and in the end as it ended
    node: str | None  # a name or a uuid, or None for the VIP's holder
    cancel: Cancel | None = None
    # The database keeps it while this record lasts, so that a task is queued once even if its row is pruned.
    sending: str = msgspec.field(default_factory=lambda: os.urandom(16).hex())


class SentTasks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.by_id = store.read_records("facts", SentTask, SENT_FACTS)
        self.posted: set[str] = set()  # those that are known to be in the database

    @property
    def tasks(self) -> list[Task]:
        return [sent.task for sent in self.by_id.values()]

    @property
    def unposted(self) -> list[Task]:
        return [sent.task for task_id, sent in self.by_id.items() if task_id not in self.posted]

    def put(self, sent: SentTask) -> None:
        self.by_id[sent.task.uuid] = sent
        self._store.put("facts", SENT_FACTS + sent.task.uuid, msgspec.json.encode(sent))

    def remove(self, task_id: str) -> None:
        del self.by_id[task_id]
        self.posted.discard(task_id)
        self._store.delete("facts", SENT_FACTS + task_id)
