"""Remembers each schedule's oldest tick that has had no run and no excuse, whatever kept it from running."""

from collections.abc import Mapping

import msgspec

from checkerd.base.file_lock import safe_name
from checkerd.health.facts import Work
from checkerd.schedule.schedule import GRACE, Schedule
from checkerd.store.store import Store

_FACTS = "owed/"


class Owed(msgspec.Struct, omit_defaults=True):
    """Holds a schedule's first tick that is not settled. It is owed once it has `seen_at`.

    If ticks were settled before the scheduler had spent them, `tick` is the one after those, or None if there is none.
    """

    procedure: str
    work: Work
    tick: float | None
    seen_at: float | None = None  # when a daemon first found it due
    cause: str | None = None
    is_one_off: bool = False  # so it outlasts its schedule


class OwedTicks:
    """Holds them by the schedule's id. A schedule with none owes nothing before its first unspent tick."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_procedure: dict[str, dict[str, Owed]] = {}
        for schedule_id, owed in store.read_records("facts", Owed, _FACTS).items():
            self._by_procedure.setdefault(owed.procedure, {})[schedule_id] = owed

    @property
    def procedures(self) -> list[str]:
        return list(self._by_procedure)

    def get(self, schedule_id: str, schedule: Schedule, now: float) -> Owed | None:
        """Returns what the schedule owes, unless that dates from a time when the clock was ahead."""
        owed = self._by_procedure.get(schedule.procedure, {}).get(schedule_id)
        if owed and owed.tick and owed.tick > now and schedule.calendar:
            return owed if owed.tick <= (schedule.calendar.next_after(now + GRACE) or owed.tick) else None
        return owed

    def one_offs(self, name: str, schedules: Mapping[str, Schedule]) -> dict[str, Owed]:
        """Returns the ticks of the procedure's `--at` schedules that have fired, and so are not in `schedules`."""
        owed = self._by_procedure.get(name, {})
        return {key: each for key, each in owed.items() if each.is_one_off and each.seen_at and key not in schedules}

    def note_due(self, schedule_id: str, schedule: Schedule, work: Work, tick: float, now: float) -> None:
        """Notes a tick that has fallen due, unless an older one is owed or it has been settled."""
        owed = self.get(schedule_id, schedule, now)
        owed = owed or Owed(schedule.procedure, work, tick, is_one_off=not schedule.calendar)
        if owed.seen_at is None and owed.tick is not None and owed.tick <= now:
            owed.seen_at = now
            self._put(schedule_id, owed)

    def note_skipped_unit(self, name: str, work: Work, now: float) -> None:
        """Notes that a run which the admin's own timer asked for was skipped."""
        key = safe_name(msgspec.json.encode((name, work)).decode())
        if key not in self._by_procedure.get(name, {}):
            self._put(key, Owed(name, work, now, seen_at=now, is_one_off=True))

    def note_cause(self, name: str, work: Work, cause: str) -> bool:
        """Notes why the owed ticks of this work have not run, and returns whether that is news."""
        owed = self._by_procedure.get(name, {})
        changed = [key for key, each in owed.items() if each.seen_at and each.cause != cause and each.work == work]
        for schedule_id in changed:
            self._put(schedule_id, msgspec.structs.replace(owed[schedule_id], cause=cause))
        return bool(changed)

    def settle(self, schedule_id: str, schedule: Schedule, work: Work, until: float) -> None:
        """Takes the schedule's ticks up to that time as dealt with, though they may have yet to be spent."""
        if (due := schedule.next_due(until)) is not None and due <= until:
            following = schedule.calendar.next_after(until) if schedule.calendar else None
            self._put(schedule_id, Owed(schedule.procedure, work, following))
        else:
            self.remove(schedule.procedure, schedule_id)

    def remove(self, name: str, schedule_id: str) -> None:
        if self._by_procedure.get(name, {}).pop(schedule_id, None):
            self._store.delete("facts", _FACTS + schedule_id)
            if not self._by_procedure[name]:
                del self._by_procedure[name]

    def has_others(self, name: str, schedule_ids: set[str]) -> bool:
        """Returns whether the procedure has a tick of any schedule but these."""
        return not self._by_procedure.get(name, {}).keys() <= schedule_ids

    def pass_on(self, name: str, kept: set[str], works: Mapping[str, Work]) -> None:
        """Gives the ticks of the schedules that are not kept to those of `works` that do the same work."""
        owed = self._by_procedure[name]
        left = {each.work: each for key, each in owed.items() if key not in kept and each.seen_at}
        for schedule_id, work in works.items():
            if work in left and not (schedule_id in owed and owed[schedule_id].seen_at):
                self._put(schedule_id, left.pop(work))

    def lower_to(self, name: str, now: float) -> None:
        """Corrects when ticks were seen to be due, if the clock was ahead then."""
        for schedule_id, owed in self._by_procedure.get(name, {}).items():
            if owed.seen_at and owed.seen_at > now:
                is_to_come = not owed.is_one_off and (owed.tick or 0) > now
                fields = {"seen_at": None, "cause": None} if is_to_come else {"seen_at": now}
                self._put(schedule_id, msgspec.structs.replace(owed, **fields))

    def keep_only(self, name: str, schedule_ids: set[str]) -> None:
        for schedule_id in self._by_procedure.get(name, {}).keys() - schedule_ids:
            self.remove(name, schedule_id)

    def _put(self, schedule_id: str, owed: Owed) -> None:
        self._by_procedure.setdefault(owed.procedure, {})[schedule_id] = owed
        self._store.put("facts", _FACTS + schedule_id, msgspec.json.encode(owed))
