"""What the wrapper remembers of a job between runs: its totals, its runs under way, and its notifiers' state."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from checkerd.process.lock import safe_name
from checkerd.wrap.trouble import tolerating


@contextmanager
def remembered(folder: str, name: str) -> Iterator[dict[str, Any]]:
    """Keeps other runs of the job out meanwhile. If it cannot be read or stored, the job starts from nothing."""
    path, guard = f"{folder}/{safe_name(name)}", None
    memory: dict[str, Any] = {}
    with tolerating("keep the job's totals"):
        os.makedirs(folder, 0o700, exist_ok=True)
        guard = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(guard, fcntl.LOCK_EX)
        with suppress(FileNotFoundError), open(f"{path}.json", "rb") as file:
            memory = json.load(file)
    try:
        yield memory
    finally:
        if guard is not None:
            with tolerating("keep the job's totals"):
                with open(f"{path}.new", "wb") as new:
                    new.write(json.dumps(memory).encode())
                os.rename(f"{path}.new", f"{path}.json")
            os.close(guard)
