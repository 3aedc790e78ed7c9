"""Makes, fills and prunes the folder that holds one run's `stdout`, `stderr` and `events.jsonl`."""

import errno
import json
import os
import re
import time
from contextlib import suppress
from itertools import groupby

from checkerd.base.status import FAILED, Status
from checkerd.base.times import iso_time

EVENTS = "events.jsonl"
STREAMS = ("stdout", "stderr")
_DAMAGED_LINE = (ValueError, TypeError, KeyError)
_LAST_LINES_BYTES = 1 << 16
_ENDINGS = ".endings"  # the runner and status of each ended run, which only saves reading its events again
_READS_BEFORE_SAVING = 8  # a write costs as much as several reads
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
    """Deletes a runner's runs that began before `oldest`, or are past its newest `runs` failures and `runs` others.

    It is for a runner with no database. Its latest success and failure stay, and a run under way goes only by age.
    """
    with suppress(OSError):
        names, too_old = list(filter(_FOLDER_NAME.fullmatch, os.listdir(parent))), _stamp(oldest)
        if len(names) <= runs and min(names, default="~") >= too_old:
            return
        statuses = _statuses_in(parent, names, runner)
        failures = others = successes = 0
        for name in _newest_first(parent, list(statuses)):
            is_surplus = is_latest = False
            if (status := statuses[name]) in FAILED:
                failures += 1
                is_surplus, is_latest = failures > runs, failures == 1
            elif status:
                others += 1
                successes += status == Status.SUCCESS
                is_surplus, is_latest = others > runs, status == Status.SUCCESS and successes == 1
            if (is_surplus or name < too_old) and not is_latest:
                remove_run_folder(f"{parent}/{name}")


def _newest_first(parent: str, names: list[str]) -> list[str]:
    ordered = []
    for _, group in groupby(sorted(names, reverse=True), key=lambda name: name.partition("-")[0]):
        if len(same_second := list(group)) > 1:
            same_second.sort(key=lambda name: os.stat(f"{parent}/{name}").st_mtime_ns, reverse=True)
        ordered += same_second
    return ordered


def _statuses_in(parent: str, names: list[str], runner: str) -> dict[str, str]:
    """Returns the status of each of these runs that is the runner's, which is empty if it has not ended."""
    saved = _load_endings(parent)
    found = {name: run for name in names if (run := saved.get(name) or _runner_and_status(f"{parent}/{name}"))}
    ended = {name: run for name, run in found.items() if run[1]}
    if len(ended.keys() - saved.keys()) >= _READS_BEFORE_SAVING:
        _save_endings(parent, ended)
    return {name: status for name, (its_runner, status) in found.items() if its_runner == runner}


def _load_endings(parent: str) -> dict[str, tuple[str, str]]:
    """Returns what was last saved, or nothing if that is missing or damaged."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with suppress(OSError, AttributeError, *_DAMAGED_LINE), open(os.open(f"{parent}/{_ENDINGS}", flags), "rb") as file:
        return {name: (runner, status) for name, (runner, status) in json.load(file).items()}
    return {}


def _save_endings(parent: str, endings: dict[str, tuple[str, str]]) -> None:
    """Saves them if it can, since a full disk must not stop the pruning."""
    path = f"{parent}/{_ENDINGS}"
    # With no draft to leave behind: a reader takes half a file for none, and of two writers only one makes it.
    with suppress(OSError):
        os.unlink(path)
    with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o640), "w") as file:
        file.write(json.dumps(endings))


def _runner_and_status(path: str) -> tuple[str, str] | None:
    """Returns the run's runner and its status, which is empty if it has not ended, or None if its events do not say."""
    with suppress(OSError, *_DAMAGED_LINE), open(f"{path}/{EVENTS}", "rb") as file:
        runner = str(json.loads(file.readline())["runner"])
        file.seek(max(file.seek(0, os.SEEK_END) - _LAST_LINES_BYTES, 0))
        for line in reversed(file.read().splitlines()):
            with suppress(*_DAMAGED_LINE):  # the first may be cut
                if (event := json.loads(line))["event"] == "end":
                    return runner, str(event["status"])
        return runner, ""
    return None
