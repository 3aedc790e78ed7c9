"""Keeps the database's copy of this node's history in step with its store, behind the runs and never in their way.

No journal is needed: each session starts by comparing the two, which also mends a database that has lost rows.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import anyio
import msgspec

from checkerd.base.errors import Refused
from checkerd.base.status import Status
from checkerd.cluster import outputs
from checkerd.cluster.background import Worker
from checkerd.cluster.connection import Statement
from checkerd.cluster.database import IS_UNFINISHED, SharedDatabase
from checkerd.cluster.placement import needs_cluster
from checkerd.cluster.progress import Progress, Waits
from checkerd.cluster.retry_states import copying_state
from checkerd.cluster.sent_tasks import SentTasks
from checkerd.runner.live_run import Run
from checkerd.runner.shared_resources import Resources
from checkerd.store.database import Changes, Row
from checkerd.store.task import Task

_PAUSE = 0.02  # most runs end sooner, and so are copied once
_PROGRESS_DELAY = 0.2
_TASKS_AT_ONCE = 100
_COMPARED_AT_ONCE = 5000
_LAST_SEQ = 2**63 - 1
IS_OWN_COPY = "owner = %(node)s AND destination IS NULL"
_COLUMNS = (
    "seq",
    "uuid",
    "name",
    "status",
    "created",
    "data",
    "size",
    "progress",
    "waits",
    "needs_cluster",
    "retried_as",
)
# One that was given up stays so until it has ended here too, and then the truth replaces that.
_PUT = f"""
    INSERT INTO history (owner, {", ".join(_COLUMNS)})
    SELECT %(node)s::text, * FROM unnest(
        %(seq)s::bigint[], %(uuid)s::text[], %(name)s::text[], %(status)s::text[], %(created)s::float[],
        %(data)b::bytea[], %(size)s::int[], %(progress)b::bytea[], %(waits)b::bytea[], %(needs_cluster)s::bool[],
        %(retried_as)s::text[]
    )
    ON CONFLICT (uuid) DO UPDATE SET owner = excluded.owner, destination = NULL, error = NULL, ended = NULL,
        retried_as = COALESCE(excluded.retried_as, history.retried_as),
        {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS if column not in ("uuid", "retried_as"))}
    WHERE history.owner IN (%(node)s, '')
        AND (history.error IS NULL OR excluded.size IS NOT NULL OR NOT history.needs_cluster)
"""
_IS_GONE = f"{IS_OWN_COPY} AND seq = ANY(%(seqs)s::bigint[]) AND uuid <> ALL(%(sent)s::text[])"
# Of one that was given up before this node had stored it, the row is the only record.
_DELETE = f"""
    WITH kept AS (UPDATE history SET owner = '' WHERE {_IS_GONE} AND error IS NOT NULL RETURNING uuid),
        unasked AS (DELETE FROM requests WHERE task IN (SELECT uuid FROM kept))
    DELETE FROM history WHERE {_IS_GONE} AND error IS NULL
"""


class HistoryCopier:
    def __init__(self, resources: Resources, live: dict[str, Run], database: SharedDatabase, sent: SentTasks) -> None:
        self._resources = resources
        self._live = live
        self._database = database
        self._sent = sent
        # Tasks are known by `seq` here, which is all that is left of one that was pruned.
        self._changed: set[int] = set()
        self._progressed: set[int] = set()
        self._copied: dict[int, tuple[int, set[bytes]]] = {}  # of each live task: its row's hash, its state's digests
        self._flushed_in = 0  # a session
        self._turn = anyio.Lock()
        self.worker = Worker(database, self._copy_changes, _PAUSE)
        self.comparer = Worker(database, self._compare)
        resources.store.follow(self._note_commit)

    def note(self, seqs: Iterable[int]) -> None:
        """Has the tasks copied with the next flush."""
        if not self._database.outage:
            self._changed.update(seqs)
            self.worker.wake()

    async def flush(self, *afterwards: Statement) -> list[Row]:
        """Copies what has changed, runs the statements on top of that, and returns the last one's rows."""
        async with self._turn:
            if self._flushed_in != (session := self._database.session):
                await self._note_unfinished()
                self._flushed_in = session
            changed, self._changed = self._changed, set()
            try:
                left = iter(sorted(changed))
                for _ in range((len(changed) - 1) // _TASKS_AT_ONCE):
                    await self._copy(list(islice(left, _TASKS_AT_ONCE)))
                return await self._copy(list(left), *afterwards)
            except BaseException:
                self.note(changed)
                raise

    def _note_commit(self, changes: Changes) -> None:
        if self._database.outage:
            return
        if "tasks" in changes:
            self.note(changes["tasks"])
        if "checkpoints" in changes:
            if not self._progressed:
                asyncio.get_running_loop().call_later(_PROGRESS_DELAY, self._note_progress)  # anyio has no timers
            self._progressed.update(int(key.partition("/")[0]) for key, row in changes["checkpoints"].items() if row)

    def _note_progress(self) -> None:
        progressed, self._progressed = self._progressed, set()
        self.note(progressed & self._copied.keys())

    async def _copy_changes(self) -> None:
        await self.flush()

    async def _note_unfinished(self) -> None:
        """Has the tasks copied first that others may be waiting for, which are those under way here or there."""
        rows = await self._database.ask(f"SELECT seq FROM history WHERE {IS_OWN_COPY} AND {IS_UNFINISHED}")
        self._copied.clear()
        self._changed.update((seq for (seq,) in rows), (run.task.seq for run in self._live.values()))

    async def _compare(self) -> None:
        """Copies each task whose copy is missing or of another size, and deletes the copies of pruned ones."""
        after, theirs = 0, f"SELECT seq, size FROM history WHERE {IS_OWN_COPY} AND seq > %(after)s AND seq <= %(last)s"
        while after < _LAST_SEQ:
            sizes = await self._resources.history.sizes(after, _COMPARED_AT_ONCE)
            last = sizes[-1][0] if len(sizes) == _COMPARED_AT_ONCE else _LAST_SEQ
            differing = iter(
                sorted({seq for seq, _ in {*sizes} ^ {*await self._database.ask(theirs, after=after, last=last)}})
            )
            while seqs := list(islice(differing, _TASKS_AT_ONCE)):
                async with self._turn:
                    await self._copy(seqs)
            after = last

    async def _copy(self, seqs: list[int], *afterwards: Statement) -> list[Row]:
        stored = self._resources.history.numbered(seqs)
        readable = [(task, size) for task, size in stored.values() if task]  # a damaged one keeps the copy that it has
        tasks = [task for task, _ in readable]
        # Taken out until the commit is certain, so that all of a task is sent again if it is not.
        before = {seq: self._copied.pop(seq, (0, set())) for seq in seqs}
        copied, rows, states = {}, [], []
        for task, size in readable:
            run, (old_hash, digests) = self._live.get(task.uuid) if task.finished is None else None, before[task.seq]
            if hash(row := self._row(task, size, run)) != old_hash:
                rows.append(row)
            if self._may_be_retried_elsewhere(task, run):
                with suppress(Refused):  # it cannot be retried here either
                    changes, digests = copying_state(
                        self._resources, task, run.procedure.step_names if run else (), digests
                    )
                    states += changes
            if task.finished is None:
                copied[task.seq] = hash(row), digests
        statements: list[Statement] = []
        if gone := list(before.keys() - stored.keys()):
            statements.append((_DELETE, {"seqs": gone, "sent": [task.uuid for task in self._sent.unposted]}))
        if rows:
            statements.append((_PUT, dict(zip(_COLUMNS, map(list, zip(*rows, strict=True)), strict=True))))
        statements += [*states, *await outputs.copying(tasks), *afterwards]
        result = await self._database.transact(*statements) if statements else []
        self._copied |= copied
        return result

    def _row(self, task: Task, size: int, run: Run | None) -> Row:
        waits = run and Waits.of(run, self._database.node)
        return (
            *task.row(),
            None if task.finished is None else size,
            msgspec.json.encode(Progress.of(run)) if run else b"",
            msgspec.json.encode(waits) if waits else b"",
            bool(run and needs_cluster(task, run.procedure.config, self._resources.node)),
            task.retried_as,
        )

    def _may_be_retried_elsewhere(self, task: Task, run: Run | None) -> bool:
        """Returns whether the task has failed, or could be given up."""
        if not self._resources.store.vault.is_shared or task.started is None or task.status == Status.SUCCESS:
            return False
        return needs_cluster(task, run.procedure.config, self._resources.node) if run else task.finished is not None
