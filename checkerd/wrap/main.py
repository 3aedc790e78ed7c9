"""The `checker-wrap` program: start delay, lock, then the job under its timeout."""

import json
import os
import sys
import time
from contextlib import suppress
from typing import NoReturn

from checkerd.config.places import Places, config_mentions, default_places, read_places
from checkerd.errors import Refused
from checkerd.language import KEPT_DAYS, KEPT_RUNS
from checkerd.process.clock import confirmed_time_in, days_before
from checkerd.process.kernel import set_process_name
from checkerd.process.lock import FileLock, holder_of, lock_path, overdue_holder, task_as_holder
from checkerd.process.relay import fork_and_relay
from checkerd.process.runfolder import (
    STREAMS,
    append_events,
    iso_time,
    make_run_folder,
    new_task_id,
    prune_run_folders,
    run_folder_path,
)
from checkerd.process.utf8 import restart_in_utf8_mode
from checkerd.wrap.job import PASSED_ON, Job
from checkerd.wrap.naming import distinct_name
from checkerd.wrap.options import Help, Options
from checkerd.wrap.reporter import Reporter
from checkerd.wrap.trouble import say, tolerating


def main() -> NoReturn:
    restart_in_utf8_mode()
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
    if most:
        time.sleep(least + (most - least) * int.from_bytes(os.urandom(4)) / 2**32)
    with tolerating("tell this script from others of its name"):
        options.name = distinct_name(options, places.wrap_dir)
    # The work goes on in a child, so that `kill -9` of the wrapper leaves the lock, timeout and report in force.
    if (status := fork_and_relay(PASSED_ON)) is not None:
        return status
    os.setsid()
    set_process_name(b"ckd-wrap")
    task_id = new_task_id()
    reporter = Reporter(options, places, task_id)
    try:
        lock = _take_lock(options, places, task_id) if options.lock else None
    except _LockHeld as held:
        reporter.report("SKIPPED", None, f"Skipped: the lock is held by {held.holder}", None, overdue_holder(held.path))
        return 0
    except OSError as error:
        reporter.report("ERROR", None, f"SystemError: cannot take the lock, so the job did not run: {error}")
        return 1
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
    with tolerating("prune old logs"):
        (runs, days), parent = _what_to_keep(options), os.path.dirname(log_dir)
        prune_run_folders(parent, "wrap", runs, days_before(confirmed_time_in(parent), days))
    return job.exit_status


def _what_to_keep(options: Options) -> tuple[int, float]:
    """How many runs, and of how many days."""
    if not config_mentions(options.config, b"keep"):
        return KEPT_RUNS, KEPT_DAYS
    from checkerd.config.settings import load_settings

    keep = load_settings(options.config).defaults.config.keeping
    return keep.runs, keep.days


class _LockHeld(Exception):
    def __init__(self, path: str) -> None:
        self.path = path
        self.holder = holder_of(path)


def _take_lock(options: Options, places: Places, task_id: str) -> FileLock:
    """In the user's own folder if the config's is closed to them."""
    assert options.lock
    folder = places.lock_dir
    with suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
    if not os.access(folder, os.W_OK):
        os.makedirs(folder := default_places().lock_dir, 0o700, exist_ok=True)
    path = lock_path(folder, options.lock)
    if lock := FileLock.take(path, task_as_holder(task_id)):
        return lock
    raise _LockHeld(path)


def _make_log_folder(parent: str, task_id: str) -> str:
    path = run_folder_path(parent, task_id, time.time())
    with tolerating(f"keep logs in {parent}"):
        make_run_folder(path, None)
        for stream in STREAMS:
            _link_to_latest(parent, stream, path)
        return path
    # The report still needs the output. Failing this too, it has the end of stderr from memory.
    path = run_folder_path(f"{default_places().log_dir}/{os.path.basename(parent)}", task_id, time.time())
    with suppress(OSError):
        make_run_folder(path, None)
    return path


def _link_to_latest(parent: str, stream: str, run_folder: str) -> None:
    if not os.path.islink(f"{parent}/{stream}"):
        os.symlink(f"latest/{stream}", f"{run_folder}/.link")
        os.rename(f"{run_folder}/.link", f"{parent}/{stream}")


def _note(log_dir: str, event: str, **details: object) -> None:
    line = json.dumps({"time": iso_time(time.time()), "event": event, **details}, separators=(",", ":"))
    with suppress(OSError):  # the logs beside it fail too, and say so
        append_events(log_dir, line.encode() + b"\n")
