"""Stores how this node's runs are getting on, for the other nodes."""

import asyncio

import msgspec

from checkerd.cluster.deadlock import waits_of
from checkerd.cluster.outputs import tails_of
from checkerd.cluster.progress import Progress
from checkerd.cluster.runner import ClusterRunner
from checkerd.store.task import Task

# Most runs end sooner, and so cost nothing here.
_DELAY = 0.1


class Publisher:
    def __init__(self, runner: ClusterRunner) -> None:
        self._runner = runner
        self._store = runner.resources.store
        self._changed: set[str] = set()
        self._stored: dict[tuple[str, str], bytes] = {}  # by table and task

    def note_resumed(self, task: Task) -> None:
        """An earlier daemon may have stored something of it."""
        self._stored |= {(table, task.uuid): b"?" for table in ("progress", "waits")}
        self.note_change(task)

    def note_change(self, task: Task) -> None:
        if task.finished is None and not task.posting:
            if not self._changed:
                asyncio.get_running_loop().call_later(_DELAY, self._publish)
            self._changed.add(task.uuid)
            return
        self._put("progress", task.uuid, None)
        self._put("waits", task.uuid, None)
        if task.log_dir:
            self._runner.keep_output(task, tails_of(task.log_dir))

    def _publish(self) -> None:
        changed, self._changed = self._changed, set()
        for run in map(self._runner.live.get, changed):
            if run and run.task.finished is None:
                self._put("progress", run.task.uuid, Progress.of(run))
                self._put("waits", run.task.uuid, waits_of(run, self._runner))
        if not self._store.fault:
            self._store.commit()

    def _put(self, table: str, task_id: str, content: object) -> None:
        if content is None:
            if self._stored.pop((table, task_id), None):
                self._store.delete(table, task_id)
        elif (data := msgspec.json.encode(content)) != self._stored.get((table, task_id)):
            self._stored[table, task_id] = data
            self._store.put(table, task_id, data)
