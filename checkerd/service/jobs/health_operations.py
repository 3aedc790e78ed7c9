"""Handles `checker job list`, `show` and `acknowledge`."""

import math
from contextlib import suppress
from dataclasses import dataclass

from checkerd.api.health import (
    LONGEST_NOTE,
    Acknowledge,
    FailureRecord,
    HealthDetails,
    HealthRecord,
    ListHealth,
    ShowHealth,
)
from checkerd.base.errors import NotFound, Refused, suggestion
from checkerd.base.status import Status
from checkerd.base.times import iso_time
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.health.failures import MOST_KEPT, OpenFailure, latest_task
from checkerd.health.states import NEEDS_ATTENTION, OK, RANKS, Finding, State, holding
from checkerd.runner.shared_resources import Resources
from checkerd.service.health.job_health import JobHealth
from checkerd.service.health.memory import Acknowledgement
from checkerd.service.health.records import next_commands, state_records
from checkerd.service.jobs.job_statuses import JobStatuses
from checkerd.service.jobs.status import JobStatus
from checkerd.store.history import TaskFilter, TaskSearch

_MISS_SHOWN_FOR = 86400


@dataclass
class HealthOperations:
    _resources: Resources
    _folder: ProcedureFolder
    _health: JobHealth
    _statuses: JobStatuses
    _search: TaskSearch

    async def list_health(self, operation: ListHealth) -> list[HealthRecord]:
        statuses = await self._statuses.all()
        now, tags, wanted = self._health.now(), set(operation.tags), set(operation.states)
        jobs = (self._statuses.own.by_key if operation.only_this_node else statuses).values()
        found = [(each, holding(each.findings, now)) for each in jobs if tags.issubset(each.tags)]
        if wanted:
            found = [(job, held) for job, held in found if wanted & ({str(each.state) for each in held} or {OK})]
        found.sort(key=lambda pair: RANKS[pair[1][0].state] if pair[1] else len(RANKS))
        return [_record(job, held) for job, held in found]

    async def show(self, operation: ShowHealth) -> HealthDetails:
        return await self._details(await self._find(operation.name, operation.user))

    async def acknowledge(self, operation: Acknowledge) -> HealthDetails:
        if len(operation.note or "") > LONGEST_NOTE:
            raise Refused(f"a note may have {LONGEST_NOTE} characters; shorten it")
        key = await self._find(operation.name, operation.user)
        made = Acknowledgement(self._health.now(), operation.who or "request", operation.note or None)
        self._health.acknowledge(key, made, is_own=True)
        await self._resources.store.commit_or_refuse()
        return await self._details(key)

    async def _find(self, name: str, user: str | None) -> str:
        """Returns the history name of the procedure, or if there is none, of the one wrapped job that is called so."""
        if not user:
            with suppress(NotFound):
                return self._folder.find(name).name
        jobs = await self._statuses.all()
        keys = [key for key, job in jobs.items() if job.name == name and user in (None, job.user or "")]
        if len(keys) == 1 or name in keys:
            return name if name in keys else keys[0]
        if keys:
            users = ", ".join(jobs[key].user or "" for key in keys)
            raise Refused(f"several users have a wrapped job '{name}'; choose with --user: {users}")
        fix = "" if user else suggestion(name, {job.name for job in jobs.values()}).removeprefix("; ")
        raise NotFound(f"unknown job '{name}'{f' of {user}' if user else ''}", fix or "see 'checker job list'")

    async def _details(self, key: str) -> HealthDetails:
        if not (job := (await self._statuses.one(key))[0]):
            raise NotFound(f"the job '{key}' has just gone")
        now, acknowledgement = self._health.now(), self._health.memories.of(key).acknowledgement
        held, by_instance = (
            holding(job.findings, now),
            self._health.facts(key, now).failures if self._health.has(key) else {},
        )
        failures = [_failure_record(each, instance) for instance, own in by_instance.items() for each in own]
        failures.sort(key=lambda each: each["last_at"], reverse=True)
        wanted = TaskFilter(job.name, job.user or "", [Status.MISSED], now - _MISS_SHOWN_FOR, None, 1)
        missed = await self._search.newest(wanted)
        failing_since = min((each.since for each in held if each.state == State.FAILING), default=None)
        return {
            **_record(job, held),
            "description": job.description,
            "failing_since": iso_time(failing_since),
            "open_failures": failures[:MOST_KEPT],
            "more_failures": sum(each["count"] for each in failures[MOST_KEPT:]),
            "acknowledged": (
                {"at": iso_time(acknowledgement.at), "by": acknowledgement.by, "note": acknowledgement.note}
                if acknowledgement
                else None
            ),
            "last_status": str(job.last_run["status"]) if job.last_run else None,
            "last_run_at": iso_time(job.last_run["finished"]) if job.last_run else None,
            "last_missed": missed[0].error if missed else None,
            "next_run_at": None if job.next_run == math.inf else iso_time(job.next_run),
            "next_commands": next_commands(job.name, job.user, held),
        }


def _record(job: JobStatus, held: list[Finding]) -> HealthRecord:
    return {
        "name": job.name,
        "kind": "wrapped" if job.user else "procedure",
        "user": job.user,
        "states": state_records(held) if held else [],
        "needs_attention": bool(held) and held[0].state in NEEDS_ATTENTION,
        "for_another_node": job.is_elsewhere,
    }


def _failure_record(failure: OpenFailure, instance: str) -> FailureRecord:
    return {
        "count": failure["count"],
        "instance": instance or None,
        "vars": failure["values"],
        "step": failure["step"],
        "run_error": failure["error"],
        "first_at": iso_time(failure["first_at"]),
        "first_task_uuid": failure["first_task"],
        "last_at": iso_time(failure["last_at"]),
        "task_uuid": latest_task(failure),
    }
