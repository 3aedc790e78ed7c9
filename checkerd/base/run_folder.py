"""Makes, fills and prunes the folder that holds one run's `stdout`, `stderr` and `events.jsonl`."""

import errno
import json
import os
import re
import time
from contextlib import suppress
from functools import cache

from checkerd.base.status import FAILED, Status
from checkerd.base.times import iso_time

EVENTS = "events.jsonl"
STREAMS = ("stdout", "stderr")
_DAMAGED_LINE = (ValueError, TypeError, KeyError)
_LAST_LINES_BYTES = 1 << 16
_FOLDER_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z-[0-9a-f-]{36}")
_MOST_EVENT_BYTES, _FIRST_EVENT_BYTES, _LAST_EVENT_BYTES = 32 << 20, 1 << 20, 4 << 20


def run_folder_path(parent: str, task_id: str, started: float) -> str:
    return f"{parent}/{_stamp(started)}-{task_id}"


def _stamp(moment: float) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(moment))


def make_run_folder(path: str, readers: int | None) -> None:
    """Makes the folder and its files, and points `latest` at it. `readers` is a group that may read the logs."""
    parent, name = os.path.split(path)
    try:
        os.mkdir(path, 0o750)
    except FileNotFoundError:
        _make_procedure_folder(parent, readers)
        os.mkdir(path, 0o750)
    for file in (*STREAMS, EVENTS):
        os.close(os.open(f"{path}/{file}", os.O_WRONLY | os.O_CREAT, 0o640))
    os.symlink(name, f"{path}/.latest")
    os.rename(f"{path}/.latest", f"{parent}/latest")


def _make_procedure_folder(path: str, readers: int | None) -> None:
    os.makedirs(path, 0o750, exist_ok=True)
    if readers is not None:
        with suppress(PermissionError):
            os.chown(path, -1, readers)
            os.chmod(path, 0o2750)  # what is made inside inherits the group


def append_events(path: str, lines: bytes) -> None:
    file = os.open(f"{path}/{EVENTS}", os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o640)
    try:
        written, size = os.write(file, lines), os.lseek(file, 0, os.SEEK_CUR)
        if written < len(lines):
            os.ftruncate(file, size - written)  # half a line would spoil the next one too
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if size > _MOST_EVENT_BYTES:
            _drop_middle_events(file, size)
    finally:
        os.close(file)


def _drop_middle_events(file: int, size: int) -> None:
    last = os.pread(file, _LAST_EVENT_BYTES, size - _LAST_EVENT_BYTES).partition(b"\n")[2]
    os.ftruncate(file, os.pread(file, _FIRST_EVENT_BYTES, 0).rfind(b"\n") + 1)
    os.write(file, f'{{"time":"{iso_time(time.time())}","event":"dropped"}}\n'.encode() + last)


def has_output(path: str) -> bool:
    with suppress(OSError):
        return any(os.stat(f"{path}/{stream}").st_size for stream in STREAMS)
    return False


def remove_run_folder(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(path):
            os.unlink(f"{path}/{name}")
        os.rmdir(path)


def prune_run_folders(parent: str, runner: str, runs: int, oldest: float) -> None:
    """Deletes the old runs of a runner with no database, except its latest success and failure and any under way."""
    with suppress(OSError):
        names, too_old = list(filter(_FOLDER_NAME.fullmatch, os.listdir(parent))), _stamp(oldest)
        if len(names) <= runs and min(names, default="~") >= too_old:
            return
        # A name has the time only to the second.
        names.sort(key=lambda name: (name[: len(too_old)], os.stat(f"{parent}/{name}").st_mtime_ns), reverse=True)
        status = cache(lambda name: _status_of(f"{parent}/{name}", runner))
        for number, name in enumerate(names):
            if (number < runs and name >= too_old) or status(name) is None:
                continue
            alike = FAILED if status(name) in FAILED else (Status.SUCCESS,)
            is_latest = status(name) in alike and not any(status(newer) in alike for newer in names[:number])
            if not is_latest and (status(name) or name < too_old):
                remove_run_folder(f"{parent}/{name}")


def _status_of(path: str, runner: str) -> str | None:
    """Returns the run's status, which is empty if it has not ended, or None if the run is another runner's."""
    with suppress(OSError, *_DAMAGED_LINE), open(f"{path}/{EVENTS}", "rb") as file:
        if json.loads(file.readline())["runner"] == runner:
            file.seek(max(file.seek(0, os.SEEK_END) - _LAST_LINES_BYTES, 0))
            for line in reversed(file.read().splitlines()):
                with suppress(*_DAMAGED_LINE):  # the first may be cut
                    if (event := json.loads(line))["event"] == "end":
                        return str(event["status"])
            return ""
    return None
