"""Tells which timers an admin has stopped or masked. Nothing else about a timer keeps its schedule from running."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

from checkerd.schedule import units
from checkerd.schedule.systemd import SystemctlError, Systemd

# Long enough for a reload of thousands of units, and well within the time that a tick may be late.
_WAIT_LIMIT = 10.0
_RETRY_DELAY = 0.5


class StoppedTimers:
    """Counts a timer as stopped if it is masked, or was started once and is inactive.

    Files in the runtime folder carry what was started over to the next daemon, until a reboot.
    """

    def __init__(self, manager: Systemd, runtime_dir: str, on_fault: Callable[[str | None], None]) -> None:
        self._manager = manager
        self._on_fault = on_fault
        self._stopped_file = Path(runtime_dir, "stopped-timers")
        self._started_file = Path(runtime_dir, "started-timers")
        self._started: set[str] | None = None
        self._saved: set[str] | None = None
        self._load_lock = anyio.Lock()
        self._last_seen: set[str] = set()
        self.has_given_up = False

    async def among(self, names: set[str]) -> set[str]:
        """Returns those that are stopped. While systemd cannot be asked, each counts as it was last seen."""
        problem = "no answer"
        with anyio.move_on_after(_WAIT_LIMIT):
            while True:
                try:
                    await self.look_at(names)
                except SystemctlError as error:
                    problem = str(error)
                    if self.has_given_up:
                        break
                    await anyio.sleep(_RETRY_DELAY)
                else:
                    return self._last_seen & names
        self.has_given_up = True
        self._on_fault(f"cannot ask systemd about the timers, so stopping or starting one has no effect: {problem}")
        return self._last_seen & names

    async def look_at(self, names: set[str]) -> set[str]:
        """Notes which are stopped, and returns those that have failed. Raises SystemctlError."""
        started = await self.started()
        states = await self._manager.timer_states(names)
        idle = {name for name in names if states.get(name, "inactive") == "inactive"}
        masked = {name for name in names if states.get(name) == "masked"}
        # systemd lists only the units that it has loaded.
        if unlisted := names - states.keys() - started:
            masked |= unlisted & await self._manager.masked_timers(unlisted)
        if by_admin := {name for name in self._last_seen & names if states.get(name) == "active"}:
            self._started = (self._started or set()) | by_admin
        self._last_seen = (self._last_seen - names) | (idle & started) | masked
        self.has_given_up = False
        self._on_fault(None)
        return {name for name in names if states.get(name) == "failed"}

    async def started(self) -> set[str]:
        """Returns the timers that have been started once, and so must not be started again."""
        async with self._load_lock:
            if self._started is None:
                if self._stopped_file.exists():
                    self._started = _read(self._stopped_file)
                # After a crash. Had the service been stopped since, it would have taken the target and timers along.
                elif await self._manager.is_active(units.TIMERS_TARGET):
                    self._started = _read(self._started_file) - await self._manager.masked_timers()
                else:
                    self._started = set()
            return self._started

    async def save_started(self, names: set[str]) -> None:
        self._started = names
        if names != self._saved:
            # With no file, the next daemon starts them all.
            with suppress(OSError):
                self._stopped_file.unlink(missing_ok=True)
                self._started_file.unlink(missing_ok=True)
                await anyio.to_thread.run_sync(_write, self._started_file, names)
                self._saved = names
            await self._manager.for_units("start", [units.TIMERS_TARGET] if names else [])

    async def save_stopped(self) -> None:
        """Saves which timers an admin has stopped. Call it at a clean stop, while they are as the admin left them."""
        if self._started is not None:
            states = await self._manager.timer_states()
            stopped = {name for name in self._started if states.get(name, "inactive") == "inactive"}
            _write(self._stopped_file, stopped - await self._manager.masked_timers())


def _read(file: Path) -> set[str]:
    with suppress(OSError):
        return set(file.read_text(errors="replace").split())
    return set()


def _write(file: Path, names: set[str]) -> None:
    draft = file.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text("\n".join(names))
    draft.rename(file)
