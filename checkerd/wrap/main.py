"""The `checker-wrap` program: start delay, lock, then the job under its timeout."""

import os
import sys
import time
from contextlib import suppress
from typing import NoReturn

from checkerd.base.confirmed_clock import confirmed_time_in
from checkerd.base.errors import Refused
from checkerd.base.file_lock import FileLock, holder_of, lock_path, overdue_holder, task_as_holder
from checkerd.base.status import Status
from checkerd.base.utf8_mode import restart_in_utf8_mode
from checkerd.config.places import Places, default_places, read_places
from checkerd.wrap.journal import Journal, abandoned_journals
from checkerd.wrap.naming import distinct_name
from checkerd.wrap.options import Help, Options
from checkerd.wrap.reporter import Reporter
from checkerd.wrap.run import Run, log_parent, new_journal, options_in
from checkerd.wrap.supervision import supervise
from checkerd.wrap.trouble import say, tolerating


def main() -> NoReturn:
    restart_in_utf8_mode()
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # a closed standard stream's number must not go to the lock or the journal
    os.close(spare)
    try:
        options = Options(sys.argv[1:], os.environ)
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


def usable_places(options: Options) -> Places:
    with tolerating("use the config"):
        return read_places(options.config)
    return default_places()


def _wrap(options: Options) -> int:
    places = usable_places(options)
    # Before the delay, in which a deploy could point `current` away from the working folder.
    with tolerating("tell this script from others of its name"):
        options.name = distinct_name(options, places.wrap_dir)
    least, most = options.start_delay
    if most:
        time.sleep(least + (most - least) * int.from_bytes(os.urandom(4)) / 2**32)
    for abandoned in abandoned_journals(places.wrap_dir, options.name):
        with tolerating("end and report an earlier run that lost its wrapper"):
            _close_abandoned(abandoned, options.config, places)
    journal = new_journal(options)
    try:
        lock = _take_lock(options, places, journal)
    except _LockHeld as held:
        overdue = overdue_holder(held.path, confirmed_time_in(log_parent(options, places)))
        Reporter(options, places, journal).report(
            Status.SKIPPED, f"Skipped: the lock is held by {held.holder}", {}, overdue
        )
        return 0
    except OSError as error:
        problem = f"SystemError: cannot take the lock, so the job did not run: {error}"
        Reporter(options, places, journal).report(Status.ERROR, problem)
        return 1
    journal.copy_to_disk(places.wrap_dir)
    return supervise(Run(options, places, journal, lock))


def _close_abandoned(journal: Journal, config: str | None, places: Places) -> None:
    options, lock = options_in(journal), None
    options.config = config
    with suppress(_LockHeld, OSError):
        lock = None if "has_ended" in journal.facts else _take_lock(options, places, journal)
    Run(options, places, journal, lock).close_abandoned()


class _LockHeld(Exception):
    def __init__(self, path: str) -> None:
        self.path = path
        self.holder = holder_of(path)


def _take_lock(options: Options, places: Places, journal: Journal) -> FileLock | None:
    """Returns the job's lock if it has one, in the user's own folder if the config's is closed to them."""
    if not options.lock:
        return None
    folder = places.lock_dir
    with suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
    if not os.access(folder, os.W_OK):
        os.makedirs(folder := default_places().lock_dir, 0o700, exist_ok=True)
    path = lock_path(folder, options.lock)
    if lock := FileLock.take(path, task_as_holder(journal.facts["task"])):
        return lock
    raise _LockHeld(path)
