"""Holds every schedule in force: those in procedures' files, and those stored with `procedure schedule`."""

import math
import time

import msgspec

from checkerd.language.calendar import Calendar
from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.schedule.schedule import GRACE, Schedule
from checkerd.store.store import Store


class ScheduleRegistry:
    """Knows a schedule by its content, so that editing the rest of the file neither loses nor repeats a tick."""

    def __init__(self, store: Store, cluster_zone: str | None) -> None:
        self._store = store
        self.cluster_zone = cluster_zone
        self.by_id: dict[str, Schedule] = {}
        self._by_procedure: dict[str, dict[str, Schedule]] = {}
        # Those of deleted files, and since when: a deploy that removes and copies must not lose or repeat a tick.
        self._absent: dict[str, tuple[Schedule, float]] = {}
        for schedule_id, schedule in store.read_records("schedules", Schedule).items():
            self.enter(schedule_id, schedule)

    @property
    def procedures(self) -> list[str]:
        return list(self._by_procedure)

    def of(self, name: str) -> dict[str, Schedule]:
        """Returns the procedure's schedules by id: the file's in their order, then the stored ones."""
        return self._by_procedure.get(name, {})

    def values_of(self, procedure: Procedure) -> list[dict[str, Json]]:
        """Returns the values of each schedule that recurs. One that runs once is no instance, and has no series."""
        return [schedule.values for schedule in self.of(procedure.name).values() if schedule.calendar]

    def zone_for(self, config: Config) -> str | None:
        """Returns the zone for the schedules, or None for the host's. Nodes must agree on a tick that they share."""
        return config.timezone or (self.cluster_zone if config.is_placed else None)

    def follow_file(self, name: str, procedure: Procedure | None) -> None:
        config = procedure.config if procedure else Config()
        entries = [
            Schedule(procedure=name, calendar=Calendar.of(entry.cron, self.zone_for(config)), values=entry.vars)
            for entry in config.schedule
        ]
        wanted = {schedule.content_id(): schedule for schedule in entries}
        for schedule_id, schedule in list(self.of(name).items()):
            if not schedule.is_stored and schedule_id not in wanted:
                self.remove(schedule_id)
                self._carry_to_new_zone(schedule, wanted)
                if procedure is None:
                    self._absent[schedule_id] = schedule, time.monotonic()
        for schedule_id, schedule in wanted.items():
            earlier, since = self._absent.pop(schedule_id, (schedule, -math.inf))
            if time.monotonic() - since <= GRACE:
                self.enter(schedule_id, earlier)
                self.save(schedule_id)
            elif schedule_id not in self.by_id:
                self.add(schedule_id, earlier)
        if wanted:
            self._by_procedure[name] = {key: self.by_id[key] for key in wanted} | self.of(name)

    def add(self, schedule_id: str, schedule: Schedule) -> None:
        schedule.skip_to(time.time())
        self.enter(schedule_id, schedule)
        self.save(schedule_id)

    def save(self, schedule_id: str) -> None:
        self._store.put("schedules", schedule_id, msgspec.json.encode(self.by_id[schedule_id]))

    def remove(self, schedule_id: str) -> None:
        name = self.by_id.pop(schedule_id).procedure
        del self._by_procedure[name][schedule_id]
        if not self._by_procedure[name]:
            del self._by_procedure[name]
        self._store.delete("schedules", schedule_id)

    def _carry_to_new_zone(self, schedule: Schedule, wanted: dict[str, Schedule]) -> None:
        """Keeps the spent ticks if only the zone's name changes, so that joining or leaving a cluster loses no tick."""
        now = time.time()
        for schedule_id, new in wanted.items():
            if (new.text, new.values) == (schedule.text, schedule.values) and schedule_id not in self.by_id:
                moved = msgspec.structs.replace(new, spent=schedule.spent)
                if moved.next_due(now) == schedule.next_due(now):
                    self._absent[schedule_id] = moved, time.monotonic()

    def enter(self, schedule_id: str, schedule: Schedule) -> None:
        self.by_id[schedule_id] = self._by_procedure.setdefault(schedule.procedure, {})[schedule_id] = schedule
