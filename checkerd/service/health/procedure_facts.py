"""Gathers what is known of a procedure, from its file, its schedules, its totals and its live runs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.health.facts import FileError, JobFacts, PauseFacts, QueuedRun, StartedRun, Tick, Work
from checkerd.language.model import Procedure
from checkerd.metrics.series import Series, stuck_after
from checkerd.metrics.totals import Totals
from checkerd.runner.runner import Runner
from checkerd.runner.waiting_runs import WaitingRuns
from checkerd.schedule.scheduler import Scheduler
from checkerd.service.health.memory import JobMemories
from checkerd.service.health.placement import Placement
from checkerd.store.task import Task


@dataclass(eq=False)
class ProcedureFacts:
    """Gives every time on the confirmed clock. Waits and runs are timed on the steady one, which never steps."""

    _runner: Runner
    _folder: ProcedureFolder
    _totals: Totals
    _scheduler: Scheduler
    _waiting: WaitingRuns
    _placement: Placement
    _memories: JobMemories
    _untaken: Mapping[str, Sequence[Task]]  # by procedure: ticks that this node has queued, and no node has taken
    _started_at: float = field(init=False)

    def __post_init__(self) -> None:
        self._started_at = self._runner.resources.clock.now()

    def series_in_use(self, name: str) -> dict[str, Series]:
        """Returns its series, less those of schedules that are gone, whose failures nothing could mend."""
        series, procedure = self._totals.series_of(name), self._folder.in_force(name)
        if series.keys() <= {""} or not procedure or procedure.config.instance:
            return series
        schedules = self._scheduler.registry.of(name).values()
        instances = {"", *(self._scheduler.work_of(schedule, procedure).instance for schedule in schedules)}
        return {instance: each for instance, each in series.items() if instance in instances}

    def expected_instances(self, procedure: Procedure) -> set[str]:
        """Returns the instances that `expect-success` is judged for: the scheduled ones, or else the plain one."""
        config = procedure.config
        if (
            not config.expect_success
            or self._placement.is_elsewhere(config)
            or self._scheduler.pauses.stored(procedure.name)
        ):
            return set()
        schedules = self._scheduler.registry.of(procedure.name).values()
        return {self._scheduler.work_of(each, procedure).instance for each in schedules if each.calendar} or {""}

    def instances_of(self, procedure: Procedure, work: Work) -> set[str]:
        """Returns the instances of the schedules for this work. A template may give each of their runs another."""
        schedules = self._scheduler.registry.of(procedure.name).values() if procedure.config.instance else ()
        return {own.instance for each in schedules if (own := self._scheduler.work_of(each, procedure)).key == work.key}

    def of(self, name: str, now: float) -> JobFacts:
        entry, memory, pause = self._folder.entries[name], self._memories.of(name), self._scheduler.pauses.stored(name)
        procedure, series = entry.procedure, self.series_in_use(name)
        facts = JobFacts(
            failures={instance: each["open_failures"] for instance, each in series.items() if "open_failures" in each},
            acknowledged_at=self._memories.acknowledged_at(name, now),
            file_error=FileError(entry.error, memory.broken_since or now) if entry.error else None,
            pause=PauseFacts(pause.since, pause.until, pause.reason, pause.by) if pause else None,
        )
        if not procedure:
            return facts
        config, shift = procedure.config, now - self._runner.resources.clock.now()
        is_elsewhere = self._placement.is_elsewhere(config)
        ticks = [] if is_elsewhere else list(self._ticks(procedure, now, self._started_at + shift))
        return facts._replace(
            # A cluster has one series for a placed job, wherever it ran.
            failures={} if is_elsewhere and not self._runner.cluster else facts.failures,
            started=list(self._started(procedure, shift)),
            queued=list(self._queued(procedure, now, shift)),
            ticks=ticks + list(self._untaken_ticks(procedure, facts.acknowledged_at)),
            late_after=config.late_after,
            expect_success=config.expect_success,
            expected_since=memory.expected_since,
        )

    def _ticks(self, procedure: Procedure, now: float, started_at: float) -> Iterator[Tick]:
        scheduler, delay = self._scheduler, procedure.config.start_delay[1]
        schedules = scheduler.registry.of(procedure.name)
        for schedule_id, schedule in schedules.items():
            owed = scheduler.owed.get(schedule_id, schedule, now)
            if (at := owed.tick if owed else schedule.next_due(now)) is not None:
                seen_at, cause = (owed.seen_at, owed.cause) if owed else (None, None)
                work = scheduler.work_of(schedule, procedure)
                yield Tick(work, at, (seen_at or max(at, started_at)) + delay, seen_at is not None, cause)
        for owed in scheduler.owed.one_offs(procedure.name, schedules).values():
            yield Tick(owed.work, owed.tick or 0, min(owed.seen_at or 0, now) + delay, True, owed.cause)

    def _untaken_ticks(self, procedure: Procedure, acknowledged_at: float) -> Iterator[Tick]:
        for task in self._untaken.get(procedure.name, ()):
            later = self._ticks_after(procedure, task.work, acknowledged_at)
            if at := task.created if task.created > acknowledged_at else later and later[0]:
                yield Tick(task.work, at, at, True, "no node holds the VIP")

    def _started(self, procedure: Procedure, shift: float) -> Iterator[StartedRun]:
        series = self._totals.series_of(procedure.name)
        for task in self._totals.running(procedure.name):
            if (run := self._runner.live.get(task.uuid)) and task.steady_started:
                yield StartedRun(
                    task.uuid,
                    task.instance,
                    task.steady_started + task.waited - task.replaced_seconds + shift,
                    procedure.config.stuck_after or stuck_after(series.get(task.instance, {})),
                    run.lifecycle.step_name,
                    task.steady_waiting_since and task.steady_waiting_since + shift,
                    run.question,
                )

    def _queued(self, procedure: Procedure, now: float, shift: float) -> Iterator[QueuedRun]:
        """Yields the oldest run of each instance that waits for its lock, and that of each schedule's values."""
        if not (runs := self._waiting.queued(procedure.name)):
            return
        schedules = self._scheduler.registry.of(procedure.name)
        works = {self._scheduler.work_of(schedule, procedure) for schedule in schedules.values()}
        works |= {owed.work for owed in self._scheduler.owed.one_offs(procedure.name, schedules).values()}
        oldest = {
            run.task.work if run.task.work in works else run.task.instance: run
            for run in sorted(runs, key=lambda run: -(run.task.steady_queued or 0))
        }
        for run in oldest.values():
            task = run.task
            ticks = self._ticks_after(procedure, task.work, min(task.scheduled_at or task.created, now) - 1)
            period = ticks[1] - ticks[0] if len(ticks) > 1 else None
            since = (task.steady_waiting_since or task.steady_queued or 0) + shift
            yield QueuedRun(task.uuid, task.work, since, run.waiting_for or "its lock", period)

    def _ticks_after(self, procedure: Procedure, work: Work, moment: float) -> list[float]:
        """Returns the next two ticks of the schedules for this work, or if it has none, of the procedure's first."""
        schedules = [each for each in self._scheduler.registry.of(procedure.name).values() if each.calendar]
        own = [each for each in schedules if self._scheduler.work_of(each, procedure).is_same_as(work)]
        calendars = (each.calendar for each in own or schedules[:1] if each.calendar)
        return sorted({tick for calendar in calendars for tick in islice(calendar.ticks_after(moment), 2)})[:2]
