"""Keeps one systemd timer per schedule. The daemon keeps the time; a timer shows the schedule, and can stop it."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import anyio

from checkerd.config.places import Places
from checkerd.schedule import units
from checkerd.schedule.schedule import GRACE
from checkerd.schedule.scheduler import Scheduler
from checkerd.schedule.stopped_timers import StoppedTimers
from checkerd.schedule.systemd import SystemctlError, Systemd
from checkerd.schedule.timer_lines import lines_for_calendar, lines_for_moment

_RETRY_DELAY = 5.0
_CHECK_INTERVAL = 10.0
_PROCEDURES_IN_A_ROW = 20
_OnFault = Callable[[str | None], None]


class Timers:
    def __init__(
        self, scheduler: Scheduler, manager: Systemd, places: Places, reporter: Callable[[str], _OnFault]
    ) -> None:
        self._scheduler = scheduler
        self._manager = manager
        self._header = units.header(places.control_socket)
        self._on_fault = reporter("timers")
        self._changed = anyio.Event()
        self._sync_lock = anyio.Lock()
        self._installed: dict[str, str] | None = None
        self._stopped = StoppedTimers(manager, places.runtime_dir, reporter("timer states"))
        self._masked: set[str] = set()  # and so still to be started
        self._absent: dict[str, float] = {}  # stopped timers whose schedules have gone, and since when
        self._touched: set[str] = set()
        self._planned: dict[str, dict[str, str]] = {}  # by procedure: its timers' names and texts
        self._planned_for_year = 0
        scheduler.events.schedules_changed.subscribe(self._follow)

    def _follow(self, name: str) -> None:
        self._touched.add(name)
        self._changed.set()

    def name_of(self, schedule_id: str) -> str | None:
        schedule = self._scheduler.registry.by_id[schedule_id]
        if schedule.is_at_boot:
            return None
        siblings = self._scheduler.registry.of(schedule.procedure).items()
        first = next(key for key, sibling in siblings if not sibling.is_at_boot)
        is_first = first == schedule_id and not schedule.is_stored
        return units.timer_name(schedule.procedure, schedule_id, is_first=is_first)

    async def stopped_among(self, schedule_ids: list[str]) -> set[str]:
        """Returns the ids of those schedules whose timers an admin has stopped or masked."""
        registry = self._scheduler.registry
        names = {key: name for key in schedule_ids if key in registry.by_id and (name := self.name_of(key))}
        stopped = await self._stopped.among(set(names.values())) if names else set()
        return {key for key, name in names.items() if name in stopped}

    async def run(self) -> NoReturn:
        while True:
            self._changed = anyio.Event()
            in_step = await self.sync()
            while True:
                with anyio.move_on_after(_CHECK_INTERVAL if in_step else _RETRY_DELAY):
                    await self._changed.wait()
                if self._changed.is_set() or not in_step or await self._needs_attention():
                    break

    async def sync(self) -> bool:
        """Brings the units in step with the schedules, and returns whether that worked."""
        async with self._sync_lock:
            touched, self._touched = self._touched, set()
            try:
                await self._install(touched)
            except (OSError, SystemctlError) as error:
                self._touched |= touched
                self._on_fault(f"cannot keep the timers in step, though their schedules still run: {error}")
                return False
        self._on_fault(None)
        return True

    async def save_stopped(self) -> None:
        """Saves which timers an admin has stopped, so that they stay stopped when the daemon restarts."""
        with suppress(OSError, SystemctlError), anyio.move_on_after(5):
            await self._stopped.save_stopped()

    async def _needs_attention(self) -> bool:
        # The lines for clock changes reach only some years ahead.
        if time.gmtime().tm_year != self._planned_for_year or self._stopped.has_given_up:
            return True
        try:
            if self._masked and self._masked - await self._manager.masked_timers(self._masked):
                return True
            return bool(self._installed and await self._manager.timers_in("failed") & self._installed.keys())
        except SystemctlError:
            return True

    async def _install(self, touched: set[str]) -> None:
        started = await self._stopped.started()
        earlier = {name for procedure in touched for name in self._planned.get(procedure, ())}
        await self._plan(touched)
        wanted = {name: text for timers in self._planned.values() for name, text in timers.items()}
        names = set(wanted)
        if wanted:
            wanted[units.TIMERS_TARGET] = self._header + units.timers_target_text(self._manager.service)
            wanted[units.TICK_TARGET] = self._header + units.tick_target_text()
        if self._installed is None:
            self._installed = await anyio.to_thread.run_sync(self._read_installed)
        changed = {name: text for name, text in wanted.items() if self._installed.get(name) != text}
        gone = [name for name in self._installed if name not in wanted]
        if gone or self._absent:  # first, or after a crash they would pass for stopped by an admin
            await self._stopped.save_started(started := await self._still_started(started, earlier, names))
        await self._manager.for_units("stop", [name for name in gone if "@" not in name])
        if changed or gone:
            await anyio.to_thread.run_sync(self._write, changed, gone)
            await self._manager.systemctl("daemon-reload")
        await self._manager.for_units("try-restart", list(changed.keys() & self._installed.keys() & names))
        self._installed = wanted
        if failed := await self._stopped.look_at(names) if names else set():
            await self._stopped.save_started(started := started - failed)
            await self._manager.for_units("reset-failed", list(failed))
        # Each only once, so that one which an admin has stopped stays stopped.
        new = [name for name in names if name not in started]
        await self._manager.for_units("start", new)
        active = await self._manager.timers_in("active") if new else set()
        await self._stopped.save_started((started | active) & (names | self._absent.keys()))
        idle = set(new) - active
        self._masked = idle & await self._manager.masked_timers(idle) if idle else set()
        if refused := idle - self._masked:
            # A file that has gone, as with a mask in /run, is written again.
            for name in refused:
                if not os.path.lexists(f"{self._manager.unit_folder}/{name}"):
                    del self._installed[name]
            raise SystemctlError(f"systemd did not start {min(refused)}; 'systemctl status' says why")

    async def _still_started(self, started: set[str], earlier: set[str], names: set[str]) -> set[str]:
        """Returns those of `started` in `names`. A stopped one of `earlier` stays a while: a deploy may put it back."""
        now = time.monotonic()
        if leaving := earlier - names:
            self._absent |= dict.fromkeys(await self._stopped.among(leaving), now)
        expired = {name for name, since in self._absent.items() if now - since > GRACE}
        self._absent = {name: self._absent[name] for name in self._absent.keys() - expired - names}
        return (started - expired) & (names | self._absent.keys())

    async def _plan(self, touched: set[str]) -> None:
        registry, year = self._scheduler.registry, time.gmtime().tm_year
        stale = touched if year == self._planned_for_year else {*touched, *registry.procedures}
        for number, procedure in enumerate(stale, start=1):
            self._planned[procedure] = {
                name: self._timer_text(key, year) for key in registry.of(procedure) if (name := self.name_of(key))
            }
            if not self._planned[procedure]:
                del self._planned[procedure]
            if number % _PROCEDURES_IN_A_ROW == 0:
                await anyio.lowlevel.checkpoint()
        self._planned_for_year = year

    def _timer_text(self, schedule_id: str, year: int) -> str:
        schedule = self._scheduler.registry.by_id[schedule_id]
        calendar = schedule.calendar
        lines = lines_for_calendar(calendar, year) if calendar else lines_for_moment(schedule.at or 0)
        return self._header + units.timer_text(schedule.procedure, schedule_id, lines, self._manager.service)

    def _read_installed(self) -> dict[str, str]:
        paths = [path for path in Path(self._manager.unit_folder).glob("checkerd-*") if path.is_file()]
        texts = {path.name: path.read_text(errors="replace") for path in paths}
        return {name: text for name, text in texts.items() if text.startswith(self._header)}

    def _write(self, changed: dict[str, str], gone: list[str]) -> None:
        folder = Path(self._manager.unit_folder)
        folder.mkdir(parents=True, exist_ok=True)
        for name in gone:
            (folder / name).unlink(missing_ok=True)
        for name, text in changed.items():
            if not (folder / name).is_symlink():  # a runtime mask
                (folder / ".checkerd-new").write_text(text, encoding="utf-8")
                os.rename(folder / ".checkerd-new", folder / name)
