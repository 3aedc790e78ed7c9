"""Reads the daemon's systemd service, as its manager describes it."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from checkerd.schedule.systemd import SystemctlError, Systemd

SERVICE = "checkerd.service"
_PROPERTIES = "--property=LoadState,UnitFileState,MainPID,Environment,EnvironmentFiles"


class Unit(NamedTuple):
    manager: Systemd
    name: str
    description: str

    @classmethod
    def find(cls, manager: Systemd, name: str) -> "Unit | None":
        """Returns the unit, or None if there is none or no manager runs. Raises SystemctlError."""
        if not os.path.isdir("/run/systemd/system"):
            return None
        try:
            unit = cls(manager, name, anyio.run(manager.systemctl, "show", _PROPERTIES, "--", name))
        except SystemctlError:
            if manager.is_user:  # a user need not have a manager
                return None
            raise
        return None if unit.value("LoadState") == "not-found" else unit

    def value(self, key: str) -> str:
        return "".join(re.findall(rf"(?m)^{key}=(.*)", self.description))

    def environment(self) -> dict[str, str] | None:
        """Returns the environment that a start would give the daemon, or None if a part of that is closed to us."""
        try:
            lines = anyio.run(self.manager.systemctl, "show-environment").splitlines()
            assignments = [*lines, *shlex.split(self.value("Environment"))]
            for path in re.findall(r"(?m)^EnvironmentFiles=(.*) \(ignore_errors=\w+\)$", self.description):
                with suppress(FileNotFoundError):
                    pairs = re.findall(r"""(?m)^\s*(\w+)\s*=[ \t]*(["']?)(.*?)\2\s*$""", Path(path).read_text())
                    assignments += [f"{name}={value}" for name, _, value in pairs]
        except (OSError, ValueError, SystemctlError):
            return None
        return {name: value for name, _, value in (each.partition("=") for each in assignments)}
