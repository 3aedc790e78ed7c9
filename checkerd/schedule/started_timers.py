"""Which timers have been started once. One of those that is inactive was stopped by an admin, and stays so."""

import os
from contextlib import suppress
from pathlib import Path

import anyio

from checkerd.schedule import units
from checkerd.schedule.systemd import Manager


class StartedTimers:
    """Notes in the runtime folder carry this over to the next daemon, until a reboot."""

    def __init__(self, manager: Manager, runtime_dir: str) -> None:
        self._manager = manager
        self._stopped_note = Path(runtime_dir, "stopped-timers")
        self._started_note = Path(runtime_dir, "started-timers")
        self._names: set[str] | None = None
        self._noted: set[str] | None = None
        self._turn = anyio.Lock()

    async def recall(self) -> set[str]:
        async with self._turn:
            if self._names is None:
                if self._stopped_note.exists():
                    self._names = _read(self._stopped_note)
                # After a crash. Had the service been stopped since, it would have taken the witness and timers along.
                elif await self._manager.is_active(units.WITNESS):
                    self._names = _read(self._started_note) - await self._manager.masked_timers()
                else:
                    self._names = set()
            return self._names

    def add(self, names: set[str]) -> None:
        """Takes in timers that an admin has started."""
        if names and self._names is not None:
            self._names = self._names | names

    async def keep(self, names: set[str]) -> None:
        self._names = names
        if names != self._noted:
            # With no note, the next daemon starts them all.
            with suppress(OSError):
                self._stopped_note.unlink(missing_ok=True)
                self._started_note.unlink(missing_ok=True)
                await anyio.to_thread.run_sync(_write, self._started_note, names)
                self._noted = names
            await self._manager.for_units("start", [units.WITNESS] if names else [])

    async def note_stopped(self) -> None:
        """At a clean stop, while the timers are still as the admin left them."""
        if self._names is not None:
            states = await self._manager.timer_states()
            stopped = {name for name in self._names if states.get(name, "inactive") == "inactive"}
            _write(self._stopped_note, stopped - await self._manager.masked_timers())


def _read(note: Path) -> set[str]:
    with suppress(OSError):
        return set(note.read_text(errors="replace").split())
    return set()


def _write(note: Path, names: set[str]) -> None:
    note.with_suffix(".new").touch(0o600)
    note.with_suffix(".new").write_text("\n".join(names))
    os.rename(note.with_suffix(".new"), note)
