"""The folder that holds one run's `stdout`, `stderr` and `events.jsonl`."""

import os
import time
from contextlib import suppress

EVENTS = "events.jsonl"
STREAMS = ("stdout", "stderr")


def run_folder_path(log_dir: str, procedure: str, task_id: str, started: float) -> str:
    return f"{log_dir}/{procedure}/{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(started))}-{task_id}"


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
