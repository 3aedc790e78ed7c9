"""The `checker-wrap` program: start delay, lock, then the job under its timeout."""

import json
import os
import sys
import time
from contextlib import suppress
from typing import NoReturn

from checkerd.config.places import Places, default_places, read_places
from checkerd.errors import Refused
from checkerd.process.lock import FileLock, holder_of, lock_path, overdue_holder
from checkerd.process.runfolder import (
    STREAMS,
    append_events,
    iso_time,
    make_run_folder,
    new_task_id,
    prune_run_folders,
    run_folder_path,
)
from checkerd.wrap.job import Job
from checkerd.wrap.options import Help, Options
from checkerd.wrap.reporter import Reporter
from checkerd.wrap.trouble import say, tolerating

_KEPT_RUNS = 200
_KEPT_SECONDS = 30 * 86400


def main() -> NoReturn:
    try:
        options = Options(sys.argv[1:])
        status = 0 if (job_status := _wrap(options)) and options.exit_zero else job_status
    except Help as text:
        print(text, end="", flush=True)
        status = 0
    except Refused as error:
        say(str(error))
        status = error.exit_status
    except KeyboardInterrupt:
        status = 130
    os._exit(status)


def _wrap(options: Options) -> int:
    places = default_places()
    with tolerating("use the config"):
        places = read_places(options.config)
    least, most = options.start_delay
    time.sleep(least + (most - least) * int.from_bytes(os.urandom(4)) / 2**32)
    task_id = new_task_id()
    reporter = Reporter(options, places, task_id)
    lock = None
    if options.lock:
        path, lock = _take_lock(options.lock, places, task_id)
        if not lock:
            reporter.report(
                "SKIPPED", None, f"Skipped: the lock is held by {holder_of(path)}", None, overdue_holder(path)
            )
            return 0
    parent = os.path.abspath(options.log_dir or f"{places.log_dir}/{options.name}")
    log_dir = _make_log_folder(parent, task_id)
    _note(log_dir, "start", procedure=options.name, runner="wrap", trigger="wrap", steps=1)
    reporter.report("RUNNING", log_dir)
    job = Job(options, task_id, log_dir)
    job.run()
    if lock:
        lock.release()
    job.leave_drain_behind()
    _note(
        log_dir,
        "end",
        status=job.status,
        error=job.error,
        exit_status=job.exit_status,
        seconds=job.outcome.get("seconds"),
    )
    reporter.report(job.status, log_dir, job.error, job.outcome)
    prune_run_folders(os.path.dirname(log_dir), "wrap", _KEPT_RUNS, time.time() - _KEPT_SECONDS)
    return job.exit_status


def _take_lock(key: str, places: Places, task_id: str) -> tuple[str, FileLock | None]:
    """In the user's own folder if the config's is closed to them."""
    for folder in (places.lock_dir, default_places().lock_dir):
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            path = lock_path(folder, key)
            return path, FileLock.take(path, f"task {task_id} of process {os.getpid()}")
        except OSError as error:
            problem = error
    raise Refused(f"cannot take the lock, so the job did not run: {problem}")


def _make_log_folder(parent: str, task_id: str) -> str:
    path = run_folder_path(parent, task_id, time.time())
    with tolerating(f"keep logs in {parent}"):
        make_run_folder(path, None)
        for stream in STREAMS:
            _link_to_latest(parent, stream, path)
        return path
    # The report still needs the output.
    with suppress(OSError):
        make_run_folder(
            path := run_folder_path(f"{default_places().log_dir}/{os.path.basename(parent)}", task_id, time.time()),
            None,
        )
        return path
    import tempfile

    with suppress(OSError):
        return tempfile.mkdtemp(prefix="checker-wrap-")
    return path


def _link_to_latest(parent: str, stream: str, run_folder: str) -> None:
    if not os.path.islink(f"{parent}/{stream}"):
        os.symlink(f"latest/{stream}", f"{run_folder}/.link")
        os.rename(f"{run_folder}/.link", f"{parent}/{stream}")


def _note(log_dir: str, event: str, **details: object) -> None:
    line = json.dumps({"time": iso_time(time.time()), "event": event, **details}, separators=(",", ":"))
    with suppress(OSError):  # the logs beside it fail too, and say so
        append_events(log_dir, line.encode() + b"\n")
