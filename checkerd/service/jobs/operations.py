"""Handles the operations behind the dashboard's pages of jobs."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import TypeVar, cast, get_args

import anyio

from checkerd.api.jobs import (
    JobDetails,
    JobList,
    JobRecord,
    JobSource,
    JobState,
    ListJobs,
    RunSummary,
    ShowJob,
    ShowSource,
)
from checkerd.api.procedures import ShowProcedure
from checkerd.base.errors import NotFound, Outage, Refused
from checkerd.base.status import FAILED, Status
from checkerd.base.times import iso_time
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.health.states import NEEDS_ATTENTION, RANKS, Finding, State, holding
from checkerd.language.values import shorten
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.runner.runner import Runner
from checkerd.service.health.job_health import JobHealth
from checkerd.service.health.records import state_records
from checkerd.service.jobs.job_statuses import JobStatuses, in_order
from checkerd.service.jobs.masked_source import shown_source
from checkerd.service.jobs.status import JobStatus
from checkerd.service.procedures import ProcedureOperations
from checkerd.store.history import TaskSearch
from checkerd.store.task import TaskSummary

Value = TypeVar("Value")
_STRIP = 30
_RUNS_SHOWN = 200
_RUNS_SEARCHED = 3000
_MOST_ROWS = 200
_MOST_INSTANCES = 100
_MOST_STATES = 100
_MOST_TAGS = 200
_WORDS: tuple[JobState, ...] = get_args(JobState)


@dataclass
class JobOperations:
    _runner: Runner
    _folder: ProcedureFolder
    _procedures: ProcedureOperations
    _health: JobHealth
    _statuses: JobStatuses
    _search: TaskSearch

    async def list_jobs(self, operation: ListJobs) -> JobList:
        everything, now = await self._statuses.all(), self._health.now()
        kind, tag, offset = operation.kind, operation.tag, operation.offset
        found = [pair for pair in everything.items() if not kind or (kind == "wrapped") == bool(pair[1].user)]
        for word in operation.search.casefold().split():
            found = [pair for pair in found if word in pair[1].searchable]
        found = [pair for pair in found if tag in pair[1].tags] if tag else found
        held = {key: findings for key, job in found if (findings := holding(job.findings, now)) or job.is_running}
        words = {key: _words(everything[key], findings) for key, findings in held.items()}
        urgent = [key for key, findings in held.items() if findings and findings[0].state in NEEDS_ATTENTION]
        urgent.sort(key=lambda key: RANKS[held[key][0].state])
        counts: Counter[str] = Counter(word for each in words.values() for word in each)
        counts["attention"], counts["all"] = len(urgent), len(found)
        keys = [*dict.fromkeys([*urgent, *(key for key in words if "running" in words[key]), *dict(found)])]
        if state := operation.state:
            keys = urgent if state == "attention" else [key for key in keys if _word(state) in words.get(key, ())]
        page = {key: everything[key] for key in keys[offset : offset + min(operation.limit, _MOST_ROWS)]}
        tags = Counter(tag for job in everything.values() for tag in job.tags)
        recent, own = await self._search.recent(list(page), _STRIP), self._statuses.own.by_key
        return {
            "total": len(keys),
            "counts": {name: counts[name] for name in ("all", "attention", *_WORDS)},
            "tags": sorted(tag for tag, _ in tags.most_common(_MOST_TAGS)),
            "jobs": [
                await self._row(job, recent[key], self._statuses.by_node(key, own.get(key)))
                for key, job in page.items()
            ],
        }

    async def show(self, operation: ShowJob) -> JobDetails:
        name, user, instance = operation.name, operation.user, operation.instance
        key = f"{name}/{user}" if user else name
        details: dict[str, object] = {}
        try:
            if not user:  # first, since it reads a file that has changed
                details |= await self._procedures.show(ShowProcedure(name=name))
        except NotFound:
            if not (await self._statuses.one(key))[1]:
                raise
        job_status, by_node = await self._statuses.one(key)
        if not job_status:
            raise NotFound(f"no wrapped job '{name}' of {user} has reported to the daemon")
        figures, own_error = self._health.figures(key), cast(str | None, details.get("error"))
        instances = _instances(figures, own_error) if figures else {}
        runs = (await self._search.recent([key], _RUNS_SEARCHED if instances or instance else _RUNS_SHOWN))[key]
        by_instance: dict[str, list[TaskSummary]] = {}
        for run in runs:
            if job_status.is_placed or not self._is_elsewhere(run):
                by_instance.setdefault(run.instance, []).append(run)
        now = self._health.now()
        troubled = {
            each for each, status in instances.items() if any(f.instance for f in holding(status.findings, now))
        }
        rows = [
            await self._row(instances[each], by_instance.get(each, [])[:_STRIP]) | {"instance": each}
            for each in sorted(instances, key=lambda each: each not in troubled)[:_MOST_INSTANCES]
        ]
        shown = runs if instance is None else [run for run in runs if run.instance == instance]
        if by_node:
            details |= {"is_placed": job_status.is_placed, "own_error": own_error}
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
        now, last = time.time(), job_status.last_run
        held = holding(job_status.findings, self._health.now())
        failing = [each for each in held if each.state == State.FAILING]
        cause = await self._failure(job_status, failing[-1].task, runs) if failing else None
        row: JobRecord = {
            "name": job_status.name,
            "user": job_status.user,
            "description": job_status.description,
            "tags": job_status.tags,
            "states": _words(job_status, held),
            "health": state_records(_some_of_each_state(held)),
            "for_another_node": job_status.is_elsewhere,
            "error": job_status.error,
            "failing_instances": len(failing),
            "failure": self._record(cause, now) if cause else None,
            "approval": next((self._approval(each) for each in held if each.state == State.NEEDS_APPROVAL), None),
            "last_status": last["status"] if last else None,
            "last_task_uuid": last["task"] if last else None,
            "last_run_at": iso_time(last["finished"]) if last else None,
            "next_run_at": None if job_status.next_run == math.inf else iso_time(job_status.next_run),
            "runs": [self._record(run, now) for run in runs],
        }
        if by_node:
            nodes = {(_word(each.state), each.node) for each in held if each.node}
            nodes |= {("running", node) for node, each in by_node.items() if each.is_running}
            nodes |= {("failing", cause.node)} if cause else set()
            row["nodes"] = sorted(by_node)
            row["nodes_by_state"] = {
                word: sorted(node for of, node in nodes if of == word) for word, _ in sorted(nodes)
            }
        return row

    async def _failure(self, job: JobStatus, task_id: str | None, runs: list[TaskSummary]) -> TaskSummary | None:
        try:
            task = await self._runner.task(task_id) if task_id else None
        except Outage:
            task = None
        # A wrapped job could name anybody's task.
        if task and (task.name, task.user) == (job.name, job.user) and task.status in FAILED:
            return task.summary()
        return next((run for run in runs if run.status in FAILED), None)

    def _approval(self, finding: Finding) -> dict[str, str]:
        run = self._runner.live.get(finding.task or "")
        return {"task_uuid": finding.task or "", "question": (run and run.question) or finding.reason}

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
        if self._statuses.is_cluster:
            record["worker_node"], record["on_other_node"] = run.node or None, self._is_elsewhere(run)
        return record

    def _is_elsewhere(self, run: TaskSummary) -> bool:
        return self._statuses.is_cluster and (run.is_copy or run.node != self._runner.resources.node.name)


def _word(state: str) -> JobState:
    return "approval" if state == State.NEEDS_APPROVAL else cast(JobState, str(state))


def _words(job: JobStatus, held: Sequence[Finding]) -> list[JobState]:
    words = {_word(each.state) for each in held}
    return [word for word in _WORDS if word in words or (word == "running" and job.is_running)]


def _some_of_each_state(held: Sequence[Finding]) -> list[Finding]:
    return [each for _, alike in groupby(held, lambda each: each.state) for each in islice(alike, _MOST_STATES)]


def _instances(figures: ProcedureFigures, error: str | None) -> dict[str, JobStatus]:
    findings: dict[str | None, list[Finding]] = {}
    for each in figures.findings or ():
        findings.setdefault(each.instance, []).append(each)
    paused = [each for each in findings.get(None, ()) if each.state == State.PAUSED]
    return {
        each: JobStatus.of(_only(figures, each)._replace(findings=findings.get(each, []) + paused), None, error)
        for each in sorted(set(figures.instances) - {""}, key=in_order)
    }


def _only(figures: ProcedureFigures, instance: str) -> ProcedureFigures:
    def own(by_instance: dict[str, Value]) -> dict[str, Value]:
        return {instance: by_instance[instance]} if instance in by_instance else {}

    return figures._replace(
        series=own(figures.series), running_since=own(figures.running_since), next_runs=own(figures.next_runs)
    )
