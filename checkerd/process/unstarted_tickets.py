"""Keeps the file that proves that a ticket's command has not started.

The runner writes a ticket's id into a slot before it stores the ticket, and the supervisor wipes it before it starts
the command. Slots are reused in turn. Whatever happens to the file can take a proof away, and cannot make one.
"""

import os
from contextlib import suppress

SLOTS = 1 << 16
_SLOT_SIZE = 36


class UnstartedTickets:
    """Opens the file for each use, so that all who use it mean the same one after it was deleted."""

    def __init__(self, receipts: str) -> None:
        self._path = f"{os.path.dirname(receipts)}/unstarted"

    def add(self, slot: int, call_id: str) -> None:
        with (
            suppress(OSError),  # the call can do without, unless the daemon dies just now
            open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file,
        ):
            os.pwrite(file.fileno(), call_id.encode(), slot * _SLOT_SIZE)

    def has(self, slot: int, call_id: str) -> bool:
        with suppress(OSError), open(self._path, "rb", buffering=0) as file:
            return _holds(file.fileno(), slot, call_id)
        return False

    def remove(self, slot: int, call_id: str) -> None:
        """Wipes the proof. Raises OSError if it may still be there, and then the command must not start."""
        with suppress(FileNotFoundError), open(self._path, "r+b", buffering=0) as file:
            if _holds(file.fileno(), slot, call_id):
                os.pwrite(file.fileno(), bytes(_SLOT_SIZE), slot * _SLOT_SIZE)


def _holds(file: int, slot: int, call_id: str) -> bool:
    return os.pread(file, _SLOT_SIZE, slot * _SLOT_SIZE) == call_id.encode()
