"""What the wrapper remembers of a job between runs: its totals, its runs under way, and its notifiers' state."""

import fcntl
import json
import os
from contextlib import suppress
from typing import Any, Self

from checkerd.base.file_lock import safe_name
from checkerd.wrap.trouble import tolerating


class Memory:
    """Keeps other runs of the job out while it is entered. If it cannot be read, the job starts from nothing."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder = folder
        self._path = f"{folder}/{safe_name(name)}"
        self._guard: int | None = None
        self.facts: dict[str, Any] = {}

    def __enter__(self) -> Self:
        with tolerating("keep the job's totals"):
            os.makedirs(self._folder, 0o700, exist_ok=True)
            self._guard = os.open(f"{self._path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._guard, fcntl.LOCK_EX)
            with suppress(FileNotFoundError), open(f"{self._path}.json", "rb") as file:
                self.facts = dict(json.load(file))
        return self

    def __exit__(self, *error: object) -> None:
        if self._guard is not None:
            os.close(self._guard)
            self._guard = None

    def save(self, *, sync: bool = False) -> bool:
        if self._guard is not None:
            with tolerating("keep the job's totals"):
                with open(f"{self._path}.new", "wb") as new:
                    new.write(json.dumps(self.facts).encode())
                    if sync:
                        new.flush()
                        os.fsync(new.fileno())
                os.rename(f"{self._path}.new", f"{self._path}.json")
                return True
        return False
