"""The folder that holds one run's `stdout`, `stderr` and `events.jsonl`."""

import json
import os
import re
import time
from contextlib import suppress

EVENTS = "events.jsonl"
STREAMS = ("stdout", "stderr")
_FOLDER_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z-[0-9a-f-]{36}")


def run_folder_path(log_dir: str, procedure: str, task_id: str, started: float) -> str:
    return f"{log_dir}/{procedure}/{_stamp(started)}-{task_id}"


def _stamp(moment: float) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(moment))


def make_run_folder(path: str, readers: int | None) -> None:
    """`readers` is a group that may read the logs."""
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
    file = os.open(f"{path}/{EVENTS}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o640)
    try:
        os.write(file, lines)
    finally:
        os.close(file)


def remove_run_folder(path: str) -> None:
    import shutil

    with suppress(FileNotFoundError, NotADirectoryError):
        shutil.rmtree(path)


def prune_run_folders(parent: str, runner: str, runs: int, oldest: float) -> None:
    """For a runner that has no database. Its latest success and failure stay, and so does any run under way."""
    with suppress(OSError):
        names = list(filter(_FOLDER_NAME.fullmatch, os.listdir(parent)))
        if len(names) <= runs and min(names, default="~") >= _stamp(oldest):
            return
        ours = [(*ends, name) for name in names if (ends := _ends_of(f"{parent}/{name}", runner))]
        unseen = [{"SUCCESS"}, {"ERROR", "TIMEOUT"}]
        for number, (_, status, name) in enumerate(sorted(ours, reverse=True)):
            if any(status in kind for kind in unseen):
                unseen = [kind for kind in unseen if status not in kind]
            elif name < _stamp(oldest) or (status and number >= runs):
                remove_run_folder(f"{parent}/{name}")


def _ends_of(path: str, runner: str) -> tuple[str, str] | None:
    """When it started, and how it ended if it has. None if it is another runner's."""
    with suppress(OSError, ValueError), open(f"{path}/{EVENTS}", "rb") as file:
        if (first := json.loads(file.readline())).get("runner") == runner:
            file.seek(max(file.seek(0, os.SEEK_END) - 65536, 0))
            ending = re.search(rb'"event":"end","status":"([A-Z]+)"', file.read())
            return first["time"], ending[1].decode() if ending else ""
    return None
