"""Searches the history of the whole cluster: this node's own store, and the copies of the other nodes'."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from checkerd.base.errors import Outage
from checkerd.base.status import Status
from checkerd.cluster.connection import as_text
from checkerd.cluster.copies import COLUMNS, copies_in
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.placement import config_of
from checkerd.cluster.sent_tasks import SentTasks
from checkerd.runner.shared_resources import Resources
from checkerd.store.history import TaskFilter
from checkerd.store.task import Task, TaskSummary

_OTHERS = f"SELECT {COLUMNS} FROM history WHERE (owner IS DISTINCT FROM %(node)s OR destination IS NOT NULL)"
_IS_WRAPPED_JOB = "(name > %(name)s || '/' AND name < %(name)s || '0')"


@dataclass
class ClusterHistory:
    """Answers for this node alone during an outage, wherever that cannot be taken for another answer."""

    _resources: Resources
    _database: SharedDatabase
    _sent: SentTasks

    async def several(self, task_ids: Sequence[str]) -> dict[str, Task]:
        """Returns those of these tasks that other nodes have. Raises Outage unless this node sent them all."""
        sent = {each: self._sent.by_id[each].task for each in task_ids if each in self._sent.by_id}
        try:
            found = await self._others("uuid = ANY(%(ids)s::text[])", ids=list(map(as_text, task_ids)))
        except Outage as error:
            if unknown := set(task_ids) - sent.keys():
                raise _not_here(min(unknown), error) from None
            found = []
        return sent | {task.uuid: task for task in found}

    async def latest_of(self, name: str) -> Task | None:
        """Returns this node's latest run, unless the procedure runs on one node of the cluster or has not run here."""
        own, config = await self._resources.history.latest_of(name), config_of(self._resources, name)
        if own and not (config and config.is_placed):
            return own
        known = [*filter(None, [own]), *(task for task in self._sent.tasks if task.name == name)]
        order = "name <> %(name)s, status IN ('SKIPPED', 'MISSED'), seq DESC"
        try:
            others = await self._others(
                f"(name = %(name)s OR {_IS_WRAPPED_JOB}) ORDER BY {order} LIMIT 1", name=as_text(name)
            )
        except Outage as error:
            runs_here = config and config.run_on_node and self._resources.node.is_called(config.run_on_node)
            if not (runs_here or any(task.finished is None for task in known)):
                if not own and await self._resources.history.starting_with(name.lower()):
                    return None  # it is the start of an id
                raise _not_here(name, error) from None
            others = []
        return max([*others, *known], key=_rank, default=None)

    async def starting_with(self, prefix: str) -> list[Task]:
        own = await self._resources.history.starting_with(prefix)
        sent = [task for task in self._sent.tasks if task.uuid.startswith(prefix)]
        try:
            others = await self._others(
                "uuid >= %(prefix)s AND uuid < %(prefix)s || '~' LIMIT 5", prefix=as_text(prefix)
            )
        except Outage as error:
            if not (own or sent):
                raise _not_here(prefix, error) from None
            others = []
        return _merged(sent, others, own)

    async def newest(self, wanted: TaskFilter) -> list[Task]:
        own, others = await self._resources.history.newest(wanted), []
        name = f"{wanted.name}/{wanted.user}" if wanted.user else wanted.name
        conditions = ["seq >= %(lowest)s AND seq < %(before)s AND created >= %(since)s"]
        if name:
            conditions.append(f"(name = %(name)s OR {_IS_WRAPPED_JOB if wanted.user is None else 'FALSE'})")
        if wanted.statuses:
            conditions.append("status = ANY(%(statuses)s::text[])")
        since, before = wanted.since or 0.0, wanted.before or 2**62
        try:
            others = await self._others(
                f"{' AND '.join(conditions)} ORDER BY seq DESC LIMIT %(limit)s",
                lowest=own[-1].seq if own and len(own) == wanted.limit else min(int(since * 1e6) - 1, 2**62),
                before=before,
                since=since,
                name=as_text(name or ""),
                statuses=list(map(as_text, wanted.statuses)),
                limit=wanted.limit,
            )
        except Outage:
            if wanted.needs_every_node:
                raise
        sent = [
            task
            for task in self._sent.unposted
            if name in (None, "", task.name) and task.status in (wanted.statuses or [task.status])
            if task.created >= since and task.seq < before
        ]
        return _merged(sent, others, own)[: wanted.limit]

    async def recent(self, names: Sequence[str], limit: int) -> dict[str, list[TaskSummary]]:
        found = await self._resources.history.recent(names, limit)
        sql = f"""
            SELECT newest.* FROM unnest(%(names)s::text[]) AS wanted,
                LATERAL ({_OTHERS} AND name = wanted ORDER BY seq DESC LIMIT %(limit)s) AS newest
        """
        own = {run.uuid for runs in found.values() for run in runs}
        with suppress(Outage):
            for task in copies_in(await self._database.ask(sql, names=list(map(as_text, names)), limit=limit)):
                if task.uuid not in own and task.history_name in found:
                    found[task.history_name].append(task.summary())
        return {name: sorted(runs, key=lambda run: -run.created)[:limit] for name, runs in found.items()}

    async def _others(self, condition: str, **parameters: Any) -> list[Task]:
        return copies_in(await self._database.ask(f"{_OTHERS} AND {condition}", **parameters))


def _not_here(reference: str, error: Outage) -> Outage:
    return Outage(f"'{reference}' may mean a task on another node, which cannot be looked up now: {error}")


def _rank(task: Task) -> tuple[bool, bool, int]:
    return task.user is None, task.status not in (Status.SKIPPED, Status.MISSED), task.seq


def _merged(*sources: list[Task]) -> list[Task]:
    """Returns each task once, newest first, as the last source that has it does."""
    tasks = {task.uuid: task for source in sources for task in source}
    return sorted(tasks.values(), key=lambda task: task.seq, reverse=True)
