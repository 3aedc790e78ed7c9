"""What the daemon says about its procedures: to the command line, and to Prometheus."""

import time
from collections.abc import Callable

from msgspec import UNSET

from checkerd.base.status import FAILED
from checkerd.base.times import iso_time
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.language.values import Json
from checkerd.language.variables import Variable
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.metrics.series import Series
from checkerd.metrics.totals import Totals
from checkerd.process.secret_masking import MASK
from checkerd.runner.procedure_catalog import CatalogEntry
from checkerd.schedule.scheduler import Scheduler


class ProcedureViews:
    def __init__(
        self, folder: ProcedureFolder, totals: Totals, scheduler: Scheduler, timer_name: Callable[[str], str | None]
    ) -> None:
        self._folder = folder
        self._totals = totals
        self._scheduler = scheduler
        self._timer_name = timer_name

    def figures(self, name: str) -> ProcedureFigures | None:
        if not (entry := self._folder.entries.get(name)):
            return None
        paused = self._scheduler.pauses.get(name) is not None
        starts: dict[str, list[float]] = {}
        for task in self._totals.running(name):
            starts.setdefault(task.instance, []).append(task.started or 0)
        labels, next_runs = {"procedure": name, "runner": "daemon"}, self._scheduler.next_runs(name)
        return ProcedureFigures(labels, entry.error is None, paused, self.series_in_use(name), starts, next_runs)

    def series_in_use(self, name: str) -> dict[str, Series]:
        """Without those of schedules that are gone, whose last failure nothing could ever clear."""
        series, procedure = self._totals.series_of(name), self._folder.in_force(name)
        if series.keys() <= {""} or not procedure or procedure.config.instance:
            return series
        schedules = self._scheduler.registry.of(name).values()
        instances = {"", *(self._scheduler.instance_of(schedule, procedure) for schedule in schedules)}
        return {instance: each for instance, each in series.items() if instance in instances}

    async def list_procedures(self, failed: bool = False, tags: list[str] | None = None) -> Json:
        rows = (self.row(self._folder.entries[name]) for name in sorted(self._folder.entries))
        return [
            row
            for row in rows
            if (not failed or row["failing"] or row["error"]) and set(tags or ()) <= set(row["tags"])
        ]

    async def show(self, name: str) -> Json:
        entry = self._folder.find(name)
        procedure = entry.procedure
        variables = {name: _describe(each) for name, each in (procedure.variables if procedure else {}).items()}
        return self.row(entry) | {
            "vars": variables,
            "steps": procedure.step_names[: procedure.main_count] if procedure else [],
            "finally": procedure.step_names[procedure.main_count :] if procedure else [],
            "timeout": procedure.config.timeout if procedure else None,
            "schedules": [self.describe_schedule(key) for key in self._scheduler.registry.of(name)],
        }

    def describe_schedule(self, schedule_id: str) -> dict[str, Json]:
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

    def row(self, entry: CatalogEntry) -> dict[str, Json]:
        name, procedure = entry.name, entry.procedure
        runs = [series["last_run"] for series in self.series_in_use(name).values() if "last_run" in series]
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
            "running": len(self._totals.running(name)),
            "failing": any(run["status"] in FAILED for run in runs),
            "last_status": last["status"] if last else None,
            "last_task_uuid": last["task"] if last else None,
            "last_run_at": iso_time(last["finished"]) if last else None,
            "next_run_at": iso_time(min(self._scheduler.next_runs(name).values(), default=None)),
        }


def _describe(variable: Variable) -> dict[str, Json]:
    default = {} if variable.default is UNSET else {"default": MASK if variable.is_secret else variable.default}
    return {
        "type": str(variable.type),
        "visibility": variable.visibility,
        "description": variable.description,
        "secret": variable.is_secret,
        "choices": () if variable.is_secret else variable.choices,
        "source": variable.from_file or (variable.from_env and f"${variable.from_env}"),
    } | default
