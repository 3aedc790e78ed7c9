"""Handles the operations that show how procedures and wrapped jobs stand."""

import math
import re
import time
from collections import Counter
from typing import Protocol, TypeVar, cast

import anyio

from checkerd.api.jobs import JobDetails, JobList, JobRecord, JobSource, ListJobs, RunSummary, ShowJob, ShowSource
from checkerd.api.procedures import ShowProcedure
from checkerd.base.errors import NotFound, Outage, Refused
from checkerd.base.status import FAILED, Status
from checkerd.base.times import iso_time
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.language.values import shorten
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.runner.event_topics import Topic
from checkerd.runner.runner import Runner
from checkerd.service.jobs.masked_source import shown_source
from checkerd.service.jobs.merging import merged, nodes_by_state
from checkerd.service.jobs.own_statuses import OwnStatuses
from checkerd.service.jobs.status import NEEDS_ATTENTION, STATES, JobStatus, drain
from checkerd.service.procedures import ProcedureOperations
from checkerd.store.history import TaskSearch
from checkerd.store.task import TaskSummary

Value = TypeVar("Value")
_STRIP = 30
_RUNS_SHOWN = 200
_RUNS_SEARCHED = 3000
_MOST_ROWS = 200
_MOST_INSTANCES = 100
_MOST_TAGS = 200
_NUMBER = re.compile("[0-9]+")
_RANKS: dict[str, int] = {state: rank for rank, state in enumerate(STATES) if state != "paused"}


class Peers(Protocol):
    """Holds the other nodes' statuses, and publishes to `changed` each job that a refresh has changed."""

    changed: Topic[str]

    def of(self, key: str) -> dict[str, JobStatus]:
        """Returns the job's status on each other node, by the node's name."""

    async def refresh(self) -> None:
        """Reads what has changed. In an outage, what was last read stays."""


class JobOperations:
    """Keeps every job's status in order, by its history name. A lone node has no `peers`."""

    def __init__(
        self,
        runner: Runner,
        folder: ProcedureFolder,
        procedures: ProcedureOperations,
        own: OwnStatuses,
        search: TaskSearch,
        peers: Peers | None,
    ) -> None:
        self._resources = runner.resources
        self._runner = runner
        self._search = search
        self._folder = folder
        self._procedures = procedures
        self._own = own
        self._peers = peers
        self._job_statuses: dict[str, JobStatus] = {}
        self._is_sorted = True
        self._stale: set[str] = set()
        self._turn = anyio.Lock()
        own.changed.subscribe(self._stale.add)
        if peers:
            peers.changed.subscribe(self._stale.add)

    async def list_jobs(self, operation: ListJobs) -> JobList:
        await self._refresh()
        now, everything = time.time(), self._job_statuses.items()
        kind, tag, state, offset = operation.kind, operation.tag, operation.state, operation.offset
        found = [pair for pair in everything if not kind or (kind == "wrapped") == bool(pair[1].user)]
        for word in operation.search.casefold().split():
            found = [pair for pair in found if word in pair[1].searchable]
        found = [pair for pair in found if tag in pair[1].tags] if tag else found
        states = {key: held for key, job_status in found if (held := job_status.states(now))}
        counts: Counter[str] = Counter(each for held in states.values() for each in held)
        counts["attention"] = sum(held[0] in NEEDS_ATTENTION for held in states.values())
        counts["all"] = len(found)
        first = sorted((key for key in states if states[key][0] in _RANKS), key=lambda key: _RANKS[states[key][0]])
        keys = [*dict.fromkeys([*first, *(key for key, _ in found)])]
        if state:
            wanted = NEEDS_ATTENTION if state == "attention" else {state}
            keys = [key for key in keys if key in states and not wanted.isdisjoint(states[key])]
        page = {key: self._job_statuses[key] for key in keys[offset : offset + min(operation.limit, _MOST_ROWS)]}
        tags = Counter(tag for job_status in self._job_statuses.values() for tag in job_status.tags)
        recent = await self._search.recent(list(page), _STRIP)
        return {
            "total": len(keys),
            "counts": {name: counts[name] for name in ("all", "attention", *STATES)},
            "tags": sorted(tag for tag, _ in tags.most_common(_MOST_TAGS)),
            "jobs": [
                await self._row(job_status, recent[key], self._by_node(key, self._own.by_key.get(key)))
                for key, job_status in page.items()
            ],
        }

    async def show(self, operation: ShowJob) -> JobDetails:
        name, user, instance = operation.name, operation.user, operation.instance
        key = f"{name}/{user}" if user else name
        if self._peers:
            await self._peers.refresh()
        details: dict[str, object] = {}
        try:
            if not user:  # first, since it reads a file that has changed
                details |= await self._procedures.show(ShowProcedure(name=name))
        except NotFound:
            if not self._by_node(key, None):
                raise
        own, figures = self._own.one(key), self._own.figures(key)
        by_node = self._by_node(key, own)
        if not (job_status := merged(by_node) if by_node else own):
            raise NotFound(f"no wrapped job '{name}' of {user} has reported to the daemon")
        instances = _instances(figures, own) if figures and own else {}
        runs = (await self._search.recent([key], _RUNS_SEARCHED if instances or instance else _RUNS_SHOWN))[key]
        by_instance: dict[str, list[TaskSummary]] = {}
        for run in runs:
            if job_status.is_placed or not self._is_elsewhere(run):
                by_instance.setdefault(run.instance, []).append(run)
        rows = [
            await self._row(instances[each], by_instance.get(each, [])[:_STRIP]) | {"instance": each}
            for each in sorted(instances, key=lambda each: not instances[each].failures)[:_MOST_INSTANCES]
        ]
        shown = runs if instance is None else [run for run in runs if run.instance == instance]
        if by_node:
            details |= {"is_placed": job_status.is_placed, "own_error": own and own.error}
            details["by_node"] = [
                await self._row(each, [run for run in runs if run.node == node][:_STRIP]) | {"node": node}
                for node, each in sorted(by_node.items())
                if not each.is_placed
            ]
        details |= await self._row(job_status, shown[:_RUNS_SHOWN], by_node)
        return cast(JobDetails, details | {"instances": rows, "instance_count": len(instances)})

    async def source(self, operation: ShowSource) -> JobSource:
        entry = self._folder.find(operation.name)
        try:
            return {"path": entry.path, "text": await anyio.to_thread.run_sync(shown_source, entry), "withheld": None}
        except Refused as reason:
            return {"path": entry.path, "text": None, "withheld": str(reason)}

    async def _row(
        self, job_status: JobStatus, runs: list[TaskSummary], by_node: dict[str, JobStatus] | None = None
    ) -> JobRecord:
        now, last, approval = time.time(), job_status.last_run, job_status.approval
        failure = max(job_status.failures, key=lambda run: run["finished"], default=None)
        # A wrapped job could name anybody's task.
        try:
            failed = await self._runner.task(failure["task"]) if failure else None
        except Outage:
            failed = None
        failed = failed if failed and (failed.name, failed.user) == (job_status.name, job_status.user) else None
        cause = failed.summary() if failed else None
        if cause and cause.status not in FAILED:  # a cancel since then does not say why it is failing
            alike = (run for run in runs if job_status.is_placed or not self._peers or run.node == cause.node)
            cause = next((run for run in alike if run.status in FAILED and run.instance == cause.instance), cause)
        row: JobRecord = {
            "name": job_status.name,
            "user": job_status.user,
            "description": job_status.description,
            "tags": job_status.tags,
            "states": job_status.states(now),
            "error": job_status.error,
            "failing_instances": len(job_status.failures),
            "failure": self._record(cause, now) if cause else None,
            "approval": {"task_uuid": approval.task, "question": approval.question} if approval else None,
            "last_status": last["status"] if last else None,
            "last_task_uuid": last["task"] if last else None,
            "last_run_at": iso_time(last["finished"]) if last else None,
            "next_run_at": None if job_status.next_run == math.inf else iso_time(job_status.next_run),
            "runs": [self._record(run, now) for run in runs],
        }
        if by_node:
            row["nodes"] = sorted(by_node)
            row["nodes_by_state"] = nodes_by_state(by_node, now, cause.node if cause else None)
        return row

    def _record(self, run: TaskSummary, now: float) -> RunSummary:
        is_running = run.status == Status.RUNNING
        record: RunSummary = {
            "task_uuid": run.uuid,
            "task_status": str(run.status),
            "created_at": iso_time(run.created),
            "duration_seconds": round(max(now - run.started, 0), 3) if is_running and run.started else run.duration,
            "instance": run.instance or None,
            "step": run.step,
            "run_error": run.error and shorten(run.error, 300),
            "log_dir": run.log_dir,
        }
        if self._peers:
            record["worker_node"], record["on_other_node"] = run.node or None, self._is_elsewhere(run)
        return record

    def _is_elsewhere(self, run: TaskSummary) -> bool:
        return self._peers is not None and (run.is_copy or run.node != self._resources.node.name)

    def _by_node(self, key: str, own: JobStatus | None) -> dict[str, JobStatus]:
        """Returns the job's status on each node of a cluster, and nothing on a lone node."""
        return ({self._resources.node.name: own} if own else {}) | self._peers.of(key) if self._peers else {}

    async def _refresh(self) -> None:
        async with self._turn:
            self._own.forget_retired()
            await self._own.refresh()
            if self._peers:
                await self._peers.refresh()
            async for key in drain(self._stale):
                self._is_sorted &= key in self._job_statuses
                by_node = self._by_node(key, own := self._own.by_key.get(key))
                if job_status := merged(by_node) if by_node else own:
                    self._job_statuses[key] = job_status
                else:
                    self._job_statuses.pop(key, None)
            if not self._is_sorted:
                self._job_statuses = dict(sorted(self._job_statuses.items(), key=lambda pair: _in_order(pair[0])))
                self._is_sorted = True


def _in_order(name: str) -> str:
    """Returns a sort key that puts node-2 before node-10."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), name.casefold())


def _instances(figures: ProcedureFigures, whole: JobStatus) -> dict[str, JobStatus]:
    names = sorted({*figures.series, *figures.next_runs, *figures.running_since} - {""}, key=_in_order)
    approvals = {whole.approval.instance: whole.approval} if whole.approval else {}
    return {each: JobStatus.of(_only(figures, each), None, whole.error, approvals.get(each)) for each in names}


def _only(figures: ProcedureFigures, instance: str) -> ProcedureFigures:
    def own(by_instance: dict[str, Value]) -> dict[str, Value]:
        return {instance: by_instance[instance]} if instance in by_instance else {}

    return figures._replace(
        valid=None,
        series=own(figures.series),
        running_since=own(figures.running_since),
        next_runs=own(figures.next_runs),
    )
