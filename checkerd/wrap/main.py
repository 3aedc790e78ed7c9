"""Runs the `checker-wrap` program: start delay, lock, then the job under its timeout."""

import os
import sys
import time
from contextlib import suppress
from typing import NoReturn

from checkerd.base.confirmed_clock import confirmed_time_in
from checkerd.base.errors import Refused
from checkerd.base.file_lock import holder_of, is_held_long
from checkerd.base.status import Status
from checkerd.base.utf8_mode import restart_in_utf8_mode
from checkerd.config.places import Places, default_places, read_places
from checkerd.wrap.job_state import LockHolder
from checkerd.wrap.journal import Journal, abandoned_journals
from checkerd.wrap.naming import distinct_name
from checkerd.wrap.options import HelpWanted, Options
from checkerd.wrap.restarts import run_with_restarts
from checkerd.wrap.run import WrappedRun, new_journal, options_in
from checkerd.wrap.warnings import tolerating, warn


def main() -> NoReturn:
    restart_in_utf8_mode()
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # a closed standard stream's number must not go to the lock or the journal
    os.close(spare)
    try:
        options = Options(sys.argv[1:], os.environ)
        job_status = _wrap(options)
        status = 0 if options.exit_zero else job_status
    except HelpWanted as text:
        print(text, end="", flush=True)
        status = 0
    except Refused as error:
        warn(str(error))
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
    run = WrappedRun(options, places, new_journal(options))
    try:
        held_lock = run.take_lock()
    except OSError as error:
        run.reporter.report(Status.ERROR, f"SystemError: cannot take the lock, so the job did not run: {error}")
        return 1
    if held_lock:
        holder = LockHolder(holder_of(held_lock), is_held_long(held_lock, confirmed_time_in(run.log_parent)))
        run.reporter.report(Status.SKIPPED, f"Skipped: the lock is held by {holder.description}", holder=holder)
        return 0
    run.journal.copy_to_disk(places.wrap_dir)
    return run_with_restarts(run)


def _close_abandoned(journal: Journal, config: str | None, places: Places) -> None:
    options = options_in(journal)
    options.config = config
    run = WrappedRun(options, places, journal)
    if "has_ended" not in journal.facts:
        with suppress(OSError):
            run.take_lock()
    run.close_abandoned()
