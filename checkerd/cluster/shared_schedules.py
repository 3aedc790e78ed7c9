"""Gives a procedure that ticks once in the cluster one pause, one set of stored schedules and one time zone."""

import re

import msgspec

from checkerd.cluster.copies import could_be_a_name
from checkerd.cluster.shared_entries import SharedEntries
from checkerd.language.calendar import Calendar, read_calendar_text
from checkerd.language.zones import read_timezone
from checkerd.schedule.pauses import Pause
from checkerd.schedule.schedule import LAST_MOMENT, SCHEDULE_ID, Schedule
from checkerd.schedule.scheduler import Scheduler
from checkerd.store.store import Store

ZONE_FACT = "cluster/zone"


class SharedSchedules:
    def __init__(self, scheduler: Scheduler, shared: SharedEntries, store: Store) -> None:
        self._scheduler = scheduler
        self._registry = scheduler.registry
        self._shared = shared
        self._store = store
        scheduler.pause_set.subscribe(self._share_pause)
        scheduler.stored_added.subscribe(self._share_schedule)
        scheduler.stored_removed.subscribe(self._share_removal)
        scheduler.events.file_changed.subscribe(self._share_own)
        shared.changed["pause"].subscribe(self._take_in_pause)
        shared.changed["schedule"].subscribe(self._take_in_schedule)

    def use_zone(self, zone: str) -> None:
        if zone != self._registry.cluster_zone:
            self._registry.cluster_zone = zone
            self._store.put("facts", ZONE_FACT, zone.encode())
            for name in filter(self._is_placed, self._registry.procedures):
                self._scheduler.follow_file(name)
                self._share_own(name)

    def _share_own(self, name: str) -> None:
        """Shares what was stored before this node joined, or before the procedure came to tick once for all."""
        for schedule_id, schedule in self._registry.of(name).items():
            if schedule.is_stored and not schedule.is_shared:
                self._share_schedule(schedule_id, schedule)
        if self._is_placed(name) and (pause := self._scheduler.pauses.get(name)):
            self._shared.put("pause", name, msgspec.json.encode(pause), at=pause.since)

    def _share_pause(self, name: str, pause: Pause) -> None:
        if self._is_placed(name):
            self._shared.put("pause", name, msgspec.json.encode(pause))

    def _share_schedule(self, schedule_id: str, schedule: Schedule) -> None:
        procedure = self._scheduler.in_force(schedule.procedure)
        if procedure and procedure.config.is_placed and self._registry.cluster_zone:
            if calendar := schedule.calendar:
                schedule.calendar = Calendar(calendar.text, calendar.zone or self._registry.zone_for(procedure.config))
            schedule.is_shared = True
            self._registry.save(schedule_id)
            self._shared.put("schedule", schedule_id, msgspec.json.encode(schedule))
            self._scheduler.announce(procedure.name)

    def _share_removal(self, schedule_id: str, schedule: Schedule) -> None:
        if schedule.is_shared:
            self._shared.put("schedule", schedule_id, b"")

    def _take_in_pause(self, name: str, content: bytes) -> None:
        pause = msgspec.json.decode(content, type=Pause)
        if not (could_be_a_name(name) and _are_times(pause.since, pause.until)):
            raise ValueError("no operator could have made this pause")
        self._scheduler.pauses.put(name, pause)
        self._scheduler.announce(name)

    def _take_in_schedule(self, schedule_id: str, content: bytes) -> None:
        known = self._registry.by_id.get(schedule_id)
        if content and not known:
            self._registry.enter(schedule_id, known := _schedule_in(schedule_id, content))
            self._registry.save(schedule_id)
        elif not content and known and known.is_shared:
            self._registry.remove(schedule_id)
        if known:
            self._scheduler.announce(known.procedure)

    def _is_placed(self, name: str) -> bool:
        return bool((procedure := self._scheduler.in_force(name)) and procedure.config.is_placed)


def _schedule_in(schedule_id: str, content: bytes) -> Schedule:
    """Returns the schedule, checked as `procedure schedule` would, since its text goes into unit files."""
    schedule = msgspec.json.decode(content, type=Schedule)
    schedule.is_stored = schedule.is_shared = True
    if calendar := schedule.calendar:
        schedule.calendar = Calendar(read_calendar_text(calendar.text), calendar.zone and read_timezone(calendar.zone))
    times = schedule.at, *(moment for stretch in schedule.spent for moment in stretch)
    if not (re.fullmatch(SCHEDULE_ID, schedule_id) and could_be_a_name(schedule.procedure) and _are_times(*times)):
        raise ValueError("no operator could have made this schedule")
    return schedule


def _are_times(*moments: float | None) -> bool:
    return all(0 <= (moment or 0) <= LAST_MOMENT for moment in moments)
