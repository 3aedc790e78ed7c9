"""Asks the systemd that started this daemon about units, and has it start and stop them."""

import glob
import os
import re
import secrets
import shlex
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import anyio

_SYSTEMCTL_LIMIT = 120
_UNITS_PER_CALL = 500
_MOST_PATTERNS = 20
_ALL_TIMERS = "checkerd-*.timer"


class SystemctlError(Exception):
    pass


class Systemd(NamedTuple):
    is_user: bool
    service: str | None  # the daemon's own unit, if systemd started it

    @classmethod
    def find(cls) -> "Systemd":
        service = None
        with suppress(OSError), open(f"/proc/{os.getppid()}/comm") as parent, open("/proc/self/cgroup") as cgroup:
            # Every process below a service inherits the variable, so the parent has to be systemd too.
            if "INVOCATION_ID" in os.environ and parent.read() == "systemd\n":
                service = service_in(cgroup.read())
        return cls(os.geteuid() != 0, service)

    @property
    def unit_folder(self) -> str:
        """Returns the folder for generated units: under /run, so none outlives a reboot and a mask in /etc wins."""
        runtime = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.geteuid()}")
        return f"{runtime}/systemd/user" if self.is_user else "/run/systemd/system"

    def scope_launcher(self) -> list[str]:
        """Returns words that start a program outside the service, to outlive its restarts yet stop at shutdown."""
        if not self.service:
            return []
        # Delegate also keeps one command's OOM kill from stopping the whole scope.
        properties = ("Delegate=yes", "TasksMax=infinity", f"Before={self.service}", "Description=checkerd commands")
        words = ["systemd-run", "--scope", "--collect", "--quiet", f"--unit=checkerd-commands-{secrets.token_hex(4)}"]
        return [*words, *self._scope, *(f"--property={each}" for each in properties), "--"]

    async def systemctl(self, *words: str, check: bool = True) -> str:
        # Or systemctl reports its own errors to the manager, as if they were the daemon's.
        env = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
        command = ["systemctl", *self._scope, "--no-ask-password", *words]
        try:
            with anyio.fail_after(_SYSTEMCTL_LIMIT):
                done = await anyio.run_process(command, env=env, check=False)
        except OSError as error:
            raise SystemctlError(f"systemctl {words[0]}: {error or 'no answer'}") from None
        # A listing that finds nothing may exit with 1, in silence.
        if check and done.returncode and (done.stderr or done.returncode != 1):
            problem = done.stderr.decode(errors="replace").strip() or f"status {done.returncode}"
            raise SystemctlError(f"systemctl {words[0]}: {problem}")
        return done.stdout.decode(errors="replace")

    async def for_units(self, verb: str, units: list[str]) -> None:
        """Applies the verb to each unit. One that fails, such as a masked one, does not hold up the rest."""
        for start in range(0, len(units), _UNITS_PER_CALL):
            await self.systemctl(verb, "--", *units[start : start + _UNITS_PER_CALL], check=False)

    async def is_active(self, unit: str) -> bool:
        return await self.systemctl("show", "--property=ActiveState", "--value", unit) == "active\n"

    async def timer_states(self, names: Collection[str] = (), only: str | None = None) -> dict[str, str]:
        """Returns "masked" or the active state of each loaded timer, or of at least those among `names`."""
        words = "list-units", f"--state={only}" if only else "--all", "--plain", "--no-legend", "--full"
        rows = map(str.split, (await self.systemctl(*words, *_patterns(names))).splitlines())
        return {name: load if load == "masked" else state for name, load, state, *_ in filter(None, rows)}

    async def timers_in(self, state: str) -> set[str]:
        return {name for name, found in (await self.timer_states(only=state)).items() if found == state}

    async def masked_timers(self, names: Collection[str] = ()) -> set[str]:
        """Returns those of `names` that are masked, or with no names all of ours, loaded or not."""
        # `list-unit-files` would keep PID 1 busy for minutes with 10,000 timers.
        folders = shlex.split(await self.systemctl("show", "--property=UnitPath", "--value"))
        return await anyio.to_thread.run_sync(_masked_in, folders, names)

    @property
    def _scope(self) -> list[str]:
        return ["--user"] if self.is_user else []


def service_in(cgroups: str) -> str | None:
    """Returns the service that the text of /proc/PID/cgroup puts its process in, if any."""
    # Only systemd's own hierarchy tells: under cgroup v1, a controller's may end above, at `user@1000.service`.
    paths: list[str] = re.findall(r"(?m)^\d+:(?:name=systemd)?:(.*)$", cgroups)
    unit = max(paths, key=len, default="").rpartition("/")[2]
    return unit if unit.endswith(".service") else None


def _masked_in(folders: list[str], names: Collection[str]) -> set[str]:
    """Returns the masked timers. The first folder with a unit's file decides, and a mask reads as an empty file."""
    sizes: dict[str, int] = {}
    for folder in filter(os.path.isdir, folders):
        for name in names or glob.glob(_ALL_TIMERS, root_dir=folder):
            if name not in sizes:
                with suppress(OSError):
                    sizes[name] = os.stat(f"{folder}/{name}").st_size
    return {name for name, size in sizes.items() if not size}


def _patterns(names: Collection[str]) -> Collection[str]:
    """Returns patterns that cover the names. systemd tries each on each unit, so for many, listing all is quicker."""
    return names if 0 < len(names) <= _MOST_PATTERNS else [_ALL_TIMERS]
