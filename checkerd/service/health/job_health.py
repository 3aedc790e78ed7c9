"""Answers how each of this node's jobs stands, and takes acknowledgements."""

from dataclasses import dataclass, field

import msgspec

from checkerd.api.report import facts_of
from checkerd.base.status import Status
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.health.facts import JobFacts
from checkerd.health.failures import OpenFailure
from checkerd.health.judge import judge
from checkerd.health.states import Finding, holding
from checkerd.log import log
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.metrics.series import Series
from checkerd.metrics.totals import Totals
from checkerd.runner.event_topics import Topic
from checkerd.runner.shared_resources import Resources
from checkerd.runner.waiting_runs import WaitingRuns
from checkerd.schedule.scheduler import Scheduler
from checkerd.service.health.memory import Acknowledgement, JobMemories
from checkerd.service.health.placement import Placement
from checkerd.service.health.procedure_facts import ProcedureFacts
from checkerd.service.wrapped_jobs import WrappedJobs
from checkerd.store.task import Task


@dataclass(eq=False)
class JobHealth:
    """Knows jobs by their history names. It judges one afresh each time, so that no answer is stale."""

    _resources: Resources
    _folder: ProcedureFolder
    _totals: Totals
    _scheduler: Scheduler
    _wrapped: WrappedJobs
    _waiting: WaitingRuns
    placement: Placement
    memories: JobMemories
    procedure_facts: ProcedureFacts
    acknowledgement_made: Topic[str, Acknowledgement] = field(default_factory=Topic)  # on this node

    def __post_init__(self) -> None:
        self._resources.events.schedules_changed.subscribe(self.remember)

    def now(self) -> float:
        return self._resources.confirmed_clock.undisturbed()

    def look(self, *, with_retirements: bool = False) -> None:
        """Publishes the changes that raise no event of their own: waits, placements and retired wrapped jobs."""
        if with_retirements:
            self._wrapped.forget_retired()
        self._waiting.look()
        if self.placement.look():
            for name, entry in self._folder.entries.items():
                if entry.procedure and entry.procedure.config.is_placed:
                    self.remember(name)
                    self._resources.events.figures_changed.publish(name)

    def has(self, key: str) -> bool:
        return self._wrapped.has(key) if "/" in key else self._folder.has(key)

    def facts(self, key: str, now: float) -> JobFacts:
        if "/" not in key:
            return self.procedure_facts.of(key, now)
        facts = facts_of(self._wrapped.state_at(key, now))
        return facts._replace(acknowledged_at=self.memories.acknowledged_at(key, now))

    def findings(self, key: str) -> list[Finding]:
        return judge(self.facts(key, self.now()))

    def holding(self, key: str) -> list[Finding]:
        return holding(self.findings(key), self.now()) if self.has(key) else []

    def series_failures(self, key: str) -> dict[str, list[OpenFailure]]:
        """Returns the open failures of each instance that the job has had."""
        return {instance: each.get("open_failures", []) for instance, each in self._series(key).items()}

    def last_success(self, key: str, instance: str) -> float:
        return self._series(key).get(instance, {}).get("last_success", 0)

    def _series(self, key: str) -> dict[str, Series]:
        return (self._wrapped if "/" in key else self._totals).series_of(key)

    def keys_remembered(self) -> list[str]:
        return [*self.memories.keys, *self._scheduler.owed.procedures]

    async def catch_up(self, key: str) -> None:
        """Learns what a wrapped job has done while no daemon took its reports."""
        if await self._wrapped.catch_up(key):
            self.apply_acknowledgement(key)
            self.touch(key)

    def apply_acknowledgement(self, key: str) -> None:
        """Closes the failures that were acknowledged before they came here, from the wrapper or another node."""
        if at := self.memories.acknowledged_at(key, self.now()):
            (self._wrapped.apply_acknowledgement if "/" in key else self._totals.close_failures)(key, at)

    def is_elsewhere(self, key: str) -> bool:
        return bool((procedure := self._folder.in_force(key)) and self.placement.is_elsewhere(procedure.config))

    def figures(self, key: str) -> ProcedureFigures | None:
        if "/" in key:
            return self._wrapped.figures(key, self.findings(key), self.now()) if self._wrapped.has(key) else None
        if not (entry := self._folder.entries.get(key)):
            return None
        starts: dict[str, list[float]] = {}
        for task in self._totals.running(key):
            starts.setdefault(task.instance, []).append(task.started or 0)
        config = entry.procedure.config if entry.procedure else None
        return ProcedureFigures(
            {"procedure": key, "runner": "daemon"},
            entry.error is None,
            self._scheduler.pauses.get(key) is not None,
            self.procedure_facts.series_in_use(key),
            starts,
            self._scheduler.next_runs(key),
            self.findings(key),
            self.now(),
            config.stuck_after if config else None,
            not self.placement.is_elsewhere(config) if config and config.is_placed else None,
        )

    def acknowledge(self, key: str, acknowledgement: Acknowledgement, *, is_own: bool) -> None:
        """Closes the job's open failures, and excuses its ticks so far. Another node's spares what has come since."""
        until = float("inf") if is_own else acknowledgement.at
        if self.has(key) and (is_own or until > self.memories.of(key).acknowledged_at):
            self.memories.change(key, acknowledgement=acknowledgement)
            if "/" in key:
                self._wrapped.acknowledge(key, until)
                self.apply_acknowledgement(key)
            else:
                self._totals.close_failures(key, until)
                if all(tick.at <= until for tick in self.facts(key, self.now()).ticks if tick.is_owed):
                    self._scheduler.settle(key)
            log.info("job acknowledged", job=key, by=acknowledgement.by, note=acknowledgement.note)
            self._resources.events.acknowledged.publish(key)
            self.touch(key)
        if is_own:
            self.acknowledgement_made.publish(key, acknowledgement)

    def touch(self, key: str) -> None:
        """Has everything that shows the job look at it again."""
        events = self._resources.events
        (events.wrapped_job_changed if "/" in key else events.figures_changed).publish(key)

    def remember(self, key: str) -> None:
        """Notes since when the file is broken and a success is awaited, and brings the owed ticks up to date.

        Times from a clock that was ahead are lowered to now, or they would hide every lapse until they came round.
        """
        memory, now = self.memories.of(key), self.now()
        if memory.acknowledgement and memory.acknowledgement.at > now:
            self.memories.change(key, acknowledgement=msgspec.structs.replace(memory.acknowledgement, at=now))
        if not (entry := self._folder.entries.get(key)):
            return
        expected = self.procedure_facts.expected_instances(entry.procedure) if entry.procedure else ()
        self.memories.change(
            key,
            broken_since=(memory.broken_since or now) if entry.error else None,
            expected_since={instance: min(memory.expected_since.get(instance, now), now) for instance in expected},
        )
        if self.is_elsewhere(key):
            self._scheduler.owed.keep_only(key, set())
        else:
            self._scheduler.renew_owed(key)

    def forget(self, key: str) -> None:
        """Drops what is stored of a job that has gone."""
        self.memories.change(key, acknowledgement=None, broken_since=None, expected_since={})
        self._scheduler.owed.keep_only(key, set())

    def note_success(self, task: Task) -> None:
        """Starts the wait for the next success, if the task that has ended is one."""
        if task.status == Status.SUCCESS and (expected := self.memories.of(task.name).expected_since):
            procedure = self._folder.in_force(task.name)
            own = {task.instance} | (self.procedure_facts.instances_of(procedure, task.work) if procedure else set())
            # The plain instance stands for all where the others cannot be known beforehand.
            own |= {""} if procedure and procedure.config.instance and len(expected) == 1 else set()
            self.memories.change(task.name, expected_since=expected | dict.fromkeys(own & expected.keys(), self.now()))
