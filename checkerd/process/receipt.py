"""Writes and reads a call's receipt: the file that outlives the daemon and says how the command ended.

A supervisor makes it, exclusively, before it starts the command. So two supervisors cannot both start it.
It holds a JSON header, then the captured stdout.
"""

import json
import os
from contextlib import suppress
from typing import TypedDict

from checkerd.process.process_tree import TreeFingerprint
from checkerd.process.protocol import Outcome

MAX_CAPTURE = 128 << 20
_HEADER_SIZE = 16 << 10
_EXCLUSIVELY = os.O_RDWR | os.O_CREAT | os.O_EXCL


class ReceiptHeader(TypedDict, total=False):
    traces: TreeFingerprint
    outcome: Outcome


class Receipt:
    """Makes the file, and raises FileExistsError if it is there."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file = _create(path)
        self.captured = 0
        self.capture_error: str | None = None

    def capture(self, data: bytes) -> None:
        if self.captured + len(data) > MAX_CAPTURE:
            self.capture_error = f"it is over the limit of {MAX_CAPTURE >> 20} MiB; have the command print less"
        try:
            while data and not self.capture_error:
                written = os.pwrite(self._file, data, _HEADER_SIZE + self.captured)
                self.captured, data = self.captured + written, data[written:]
        except OSError as error:
            self.capture_error = f"it could not be stored: {error.strerror}"

    def write(self, header: ReceiptHeader) -> None:
        with suppress(OSError):  # with a full disk the owner still gets the outcome, over the socket
            os.pwrite(self._file, json.dumps(header).encode() + b"\n", 0)

    def close(self, *, sync: bool) -> None:
        with suppress(OSError):
            self._restore()
        with suppress(OSError), open(self._file, "rb", buffering=0):
            if sync:
                os.fsync(self._file)

    def _restore(self) -> None:
        """Makes the file again if it has been deleted."""
        if not os.path.exists(self._path):
            deleted, self._file, copied = self._file, _create(self._path), 0
            try:
                while sent := os.sendfile(self._file, deleted, copied, MAX_CAPTURE):
                    copied += sent
            finally:
                os.close(deleted)


def _create(path: str) -> int:
    try:
        return os.open(path, _EXCLUSIVELY, 0o600)
    except FileNotFoundError:
        with suppress(FileExistsError):
            os.mkdir(os.path.dirname(path), 0o700)
        return os.open(path, _EXCLUSIVELY, 0o600)


def read_header(path: str) -> ReceiptHeader:
    """Returns the header, which is empty if there is no receipt or a power cut has torn it."""
    try:
        with open(path, "rb") as file:
            header: ReceiptHeader = json.loads(file.readline(_HEADER_SIZE))
            captured = header.get("outcome", {}).get("captured")
            return {} if captured and file.seek(0, os.SEEK_END) < _HEADER_SIZE + captured else header
    except (FileNotFoundError, ValueError):
        return {}


def read_captured(path: str, size: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, _HEADER_SIZE)
