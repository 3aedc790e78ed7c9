"""Describes the daemon's procedures."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import UNSET

from checkerd.api.procedures import (
    ListProcedures,
    ProcedureDetails,
    ProcedureRecord,
    ScheduleRecord,
    ShowProcedure,
    VariableRecord,
)
from checkerd.base.times import iso_time
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.health.states import State
from checkerd.language.variables import Variable
from checkerd.metrics.totals import Totals
from checkerd.process.secret_masking import MASK
from checkerd.runner.procedure_catalog import CatalogEntry
from checkerd.schedule.scheduler import Scheduler
from checkerd.service.health.job_health import JobHealth
from checkerd.service.health.records import state_records


@dataclass
class ProcedureOperations:
    _folder: ProcedureFolder
    _totals: Totals
    _scheduler: Scheduler
    _health: JobHealth
    _timer_name: Callable[[str], str | None]

    async def list_procedures(self, operation: ListProcedures) -> list[ProcedureRecord]:
        self._health.look()
        records = (self.record(self._folder.entries[name]) for name in sorted(self._folder.entries))
        tagged = (each for each in records if set(operation.tags) <= set(each["tags"]))
        return [each for each in tagged if not operation.failed or each["failing"] or each["error"]]

    async def show(self, operation: ShowProcedure) -> ProcedureDetails:
        entry = self._folder.find(operation.name)
        procedure = entry.procedure
        variables = {name: _describe(each) for name, each in (procedure.variables if procedure else {}).items()}
        return {
            **self.record(entry),
            "vars": variables,
            "steps": procedure.step_names[: procedure.main_count] if procedure else [],
            "finally": procedure.step_names[procedure.main_count :] if procedure else [],
            "timeout": procedure.config.timeout if procedure else None,
            "schedules": [self.describe_schedule(key) for key in self._scheduler.registry.of(entry.name)],
        }

    def describe_schedule(self, schedule_id: str) -> ScheduleRecord:
        schedule = self._scheduler.registry.by_id[schedule_id]
        return {
            "id": schedule_id,
            "procedure": schedule.procedure,
            "cron": schedule.text,
            "at": iso_time(schedule.at),
            "timezone": schedule.calendar.zone if schedule.calendar else None,
            "vars": schedule.values,
            "stored": schedule.is_stored,
            "timer": self._timer_name(schedule_id),
            "next_run_at": iso_time(self._scheduler.next_due(schedule, time.time())),
        }

    def record(self, entry: CatalogEntry) -> ProcedureRecord:
        name, procedure = entry.name, entry.procedure
        held, in_use = self._health.holding(name), self._health.procedure_facts.series_in_use(name)
        runs = [series["last_run"] for series in in_use.values() if "last_run" in series]
        last = max(runs, key=lambda run: run["finished"], default=None)
        pause = self._scheduler.pauses.get(name)
        return {
            "name": name,
            "path": entry.path,
            "error": entry.error,
            "in_force": procedure is not None,
            "description": procedure.config.description if procedure else None,
            "tags": procedure.config.tags if procedure else (),
            "schedule": [each.text or "once" for each in self._scheduler.registry.of(name).values()],
            "paused": pause is not None,
            "paused_until": iso_time(pause.until) if pause else None,
            "pause_reason": pause.reason if pause else None,
            "paused_by": pause.by if pause else None,
            "for_another_node": self._health.is_elsewhere(name),
            "health": state_records(held),
            "running": len(self._totals.running(name)),
            "failing": any(each.state == State.FAILING for each in held),
            "last_status": last["status"] if last else None,
            "last_task_uuid": last["task"] if last else None,
            "last_run_at": iso_time(last["finished"]) if last else None,
            "next_run_at": iso_time(min(self._scheduler.next_runs(name).values(), default=None)),
        }


def _describe(variable: Variable) -> VariableRecord:
    record: VariableRecord = {
        "type": str(variable.type),
        "visibility": "public" if variable.is_public else "private",
        "description": variable.description,
        "secret": variable.is_secret,
        "choices": () if variable.is_secret else variable.choices,
        "source": variable.from_file or (variable.from_env and f"${variable.from_env}"),
    }
    if variable.default is not UNSET:
        record["default"] = MASK if variable.is_secret else variable.default
    return record
