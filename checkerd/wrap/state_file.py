"""Keeps what the wrapper remembers between runs: a job's totals and alerts, and which script has which name."""

import fcntl
import json
import os
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar, cast

from checkerd.api.report import WrappedState
from checkerd.base.file_lock import safe_name
from checkerd.wrap.warnings import tolerating

Alerts = dict[str, Any]  # an AlertState as JSON, since its module is slow to import
_Content = TypeVar("_Content")


class JobState(WrappedState, total=False):
    alerts: Alerts


class StateFile(Generic[_Content]):
    """Keeps other runs of the job out while it is entered. If it cannot be read, `content` stays `empty`."""

    def __init__(self, folder: str, name: str, empty: _Content) -> None:
        self._folder = folder
        self._path = f"{folder}/{safe_name(name)}"
        self._lock: int | None = None
        self.content = empty

    @property
    def path(self) -> str:
        return os.path.abspath(f"{self._path}.json")

    def __enter__(self) -> Self:
        with tolerating("keep the job's totals"):
            os.makedirs(self._folder, 0o700, exist_ok=True)
            self._lock = os.open(f"{self._path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            with suppress(FileNotFoundError), open(self.path, "rb") as file:
                self.content = cast(_Content, dict(json.load(file)))
        return self

    def __exit__(self, *error: object) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def save(self, *, sync: bool = False) -> bool:
        """Writes `content`, and returns whether that worked."""
        if self._lock is not None:
            with tolerating("keep the job's totals"):
                with open(f"{self._path}.new", "wb") as new:
                    new.write(json.dumps(self.content).encode())
                    if sync:
                        new.flush()
                        os.fsync(new.fileno())
                os.rename(f"{self._path}.new", self.path)
                return True
        return False
