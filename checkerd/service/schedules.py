"""Handles the operations on schedules and pauses."""

import heapq
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from checkerd.api import procedures
from checkerd.api.operation import Answer
from checkerd.api.procedures import ProcedureRecord, ScheduleRecord, TickRecord
from checkerd.base.errors import Refused
from checkerd.base.times import iso_time
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.language.calendar import Calendar, read_calendar_text
from checkerd.language.variables import public_values, refuse_secrets_in_schedule
from checkerd.language.zones import read_timezone
from checkerd.schedule.pauses import Pause
from checkerd.schedule.schedule import LAST_MOMENT, SCHEDULE_ID, Schedule
from checkerd.schedule.scheduler import Scheduler
from checkerd.service.procedures import ProcedureOperations
from checkerd.store.store import Store

_REQUEST_SLACK = 2


@dataclass
class ScheduleOperations:
    _scheduler: Scheduler
    _folder: ProcedureFolder
    _procedures: ProcedureOperations
    _store: Store

    async def schedule(self, operation: procedures.AddSchedule) -> ScheduleRecord:
        name, values, schedule = operation.name, operation.values, operation.schedule
        registry = self._scheduler.registry
        procedure = self._folder.find(name).runnable()
        refuse_secrets_in_schedule(procedure.variables, values)
        converted = public_values(procedure.variables, values)
        new = Schedule(procedure=name, values={key: converted[key] for key in values}, is_stored=True)
        if operation.cron is not None:
            new.calendar = _calendar(operation.cron, operation.timezone or registry.zone_for(procedure.config))
        else:
            new.at = math.ceil(_coming(operation.at or 0))
        if schedule is not None and not re.fullmatch(SCHEDULE_ID, schedule):
            raise Refused(f"'{schedule}' cannot be a schedule's id; use 12 hexadecimal digits")
        same = (key for key, each in registry.of(name).items() if each.content_id() == new.content_id())
        schedule_id = next(same, schedule or new.content_id())
        if schedule_id not in registry.by_id:
            self._scheduler.add_stored(schedule_id, new)
        return await self._once_stored(self._procedures.describe_schedule(schedule_id))

    async def unschedule(self, operation: procedures.RemoveSchedule) -> ScheduleRecord:
        schedule, registry = operation.schedule, self._scheduler.registry
        stored = {key: each for key, each in registry.by_id.items() if each.is_stored}
        matches = [key for key in stored if schedule and key.startswith(schedule)]
        if in_file := schedule not in stored and registry.by_id.get(schedule):
            raise Refused(f"the schedule {schedule} is in the file of '{in_file.procedure}'; edit that, or pause it")
        if len(matches) != 1:
            known = ", ".join(f"{key} ({stored[key].procedure})" for key in islice(matches or stored, 20))
            problem = "several stored schedules start with" if matches else "no stored schedule has the id"
            raise Refused(f"{problem} '{schedule}'; {f'choose from: {known}' if known else 'there are none'}")
        description = self._procedures.describe_schedule(matches[0])
        self._scheduler.remove_stored(matches[0])
        return await self._once_stored(description)

    async def next_ticks(self, operation: procedures.ListTicks) -> list[TickRecord]:
        schedules = self._scheduler.registry.of(self._folder.find(operation.name).name)
        ticks = heapq.merge(*(self._coming_ticks(key, schedule) for key, schedule in schedules.items()))
        return [
            {"at": iso_time(tick), "schedule": key, "cron": schedules[key].text, "vars": schedules[key].values}
            for tick, key in islice(ticks, operation.count)
        ]

    async def pause(self, operation: procedures.PauseProcedure) -> ProcedureRecord:
        entry, until = self._folder.find(operation.name), operation.until
        self._scheduler.pause(entry.name, Pause(time.time(), until and _coming(until), operation.reason, operation.who))
        return await self._once_stored(self._procedures.record(entry))

    async def resume(self, operation: procedures.ResumeProcedure) -> ProcedureRecord:
        entry = self._folder.find(operation.name)
        self._scheduler.resume(entry.name)
        return await self._once_stored(self._procedures.record(entry))

    def _coming_ticks(self, key: str, schedule: Schedule) -> Iterator[tuple[float, str]]:
        now = time.time()
        if (first := self._scheduler.next_due(schedule, now)) is None:
            return
        if schedule.calendar:
            yield from ((tick, key) for tick in schedule.calendar.ticks_after(max(first - 1, now)))
        elif first == schedule.at:
            yield first, key

    async def _once_stored(self, answer: Answer) -> Answer:
        await self._store.commit_or_refuse()
        return answer


def _calendar(text: str, zone: str | None) -> Calendar:
    try:
        calendar = Calendar.of(read_calendar_text(text), zone and read_timezone(zone))
    except ValueError as error:
        raise Refused(str(error)) from None
    calendar.check_still_to_come()
    return calendar


def _coming(moment: float) -> float:
    if moment > LAST_MOMENT:
        raise Refused("that time is too far ahead; give one before the year 2200")
    if moment < time.time() - _REQUEST_SLACK:
        raise Refused(f"{iso_time(max(moment, 0))} is in the past; give a time that is still to come")
    return moment
