"""Takes one run of a job from its lock and log folder to its report."""

import json
import os
import time
from contextlib import suppress

from checkerd.base.confirmed_clock import confirmed_time_in, days_before
from checkerd.base.file_lock import FileLock, lock_path, task_as_holder
from checkerd.base.ids import new_task_id
from checkerd.base.run_folder import (
    STREAMS,
    append_events,
    make_run_folder,
    prune_run_folders,
    remove_run_folder,
    run_folder_path,
)
from checkerd.base.status import Status, Trigger
from checkerd.base.syscalls import boot_id
from checkerd.base.times import iso_time
from checkerd.config.places import Places, config_mentions, default_places
from checkerd.language import KEPT_DAYS, KEPT_RUNS
from checkerd.wrap.command import WrappedCommand
from checkerd.wrap.journal import Journal
from checkerd.wrap.options import Options
from checkerd.wrap.reporter import Reporter
from checkerd.wrap.warnings import tolerating


def new_journal(options: Options) -> Journal:
    journal = Journal()
    journal.note(task=new_task_id(), started=time.time(), boot=boot_id(), name=options.name, given=options.given)
    return journal


def options_in(journal: Journal) -> Options:
    options = Options(*journal.facts["given"])
    options.name = journal.facts["name"]
    return options


class WrappedRun:
    def __init__(self, options: Options, places: Places, journal: Journal, lock: FileLock | None = None) -> None:
        self._options = options
        self._places = places
        self.journal = journal
        self.lock = lock
        self.log_parent = os.path.abspath(options.log_dir or f"{places.log_dir}/{options.name}")
        self.reporter = Reporter(options, places, journal)

    def take_lock(self) -> str | None:
        """Takes the job's lock if it has one, or returns its path if another holds it. Raises OSError."""
        if not self._options.lock:
            return None
        folder = self._places.lock_dir
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
        if not os.access(folder, os.W_OK):  # the config's is closed to this user
            os.makedirs(folder := default_places().lock_dir, 0o700, exist_ok=True)
        path = lock_path(folder, self._options.lock)
        self.lock = FileLock.take(path, task_as_holder(self.journal.facts["task"]))
        return None if self.lock else path

    def perform(self) -> int:
        """Runs the job and reports it, and returns its exit status."""
        self._begin_log()
        if self.lock:
            self.lock.name_holder(task_as_holder(self.journal.facts["task"]))  # this process, not its parent
            confirmed_time_in(self.log_parent)  # a run that is skipped judges the lock's age by this clock
        self.reporter.report(Status.RUNNING)
        job = WrappedCommand(self._options, self.journal)
        job.handle_signals()
        job.run_command()
        job.run_on_exit()
        return self._finish(job)

    def resume(self, subreaper: int) -> int:
        """Goes on after a `ckd-wrap` that died, whose orphans went to `subreaper`. Nothing is started twice."""
        self.journal.read()
        job = WrappedCommand(self._options, self.journal)
        job.handle_signals()
        job.end_interrupted(subreaper)
        job.run_on_exit()
        return self._finish(job)

    def close_abandoned(self) -> int:
        """Ends and reports the run from a process that cannot start its commands, so without --on-exit."""
        self.journal.read()
        job = WrappedCommand(self._options, self.journal)
        job.end_interrupted(None)
        return self._finish(job)

    def _begin_log(self) -> None:
        facts = self.journal.facts
        log_dir = _make_log_folder(self.log_parent, facts["task"], facts["started"])
        _log_event(log_dir, "start", procedure=self._options.name, runner="wrap", trigger=Trigger.WRAP, steps=1)
        self.journal.note(log_dir=log_dir)

    def _finish(self, job: WrappedCommand) -> int:
        facts, result = self.journal.facts, job.result
        if "log_dir" not in facts:
            with suppress(OSError):  # it may be half made
                remove_run_folder(run_folder_path(self.log_parent, facts["task"], facts["started"]))
            self._begin_log()
        if "has_ended" not in facts:
            job.give_up_lock(self.lock)
            job.leave_output_reader()
            ending = {"status": result["status"], "error": result["error"], "exit_status": result["exit_status"]}
            _log_event(facts["log_dir"], "end", **ending, seconds=result["outcome"].get("seconds"))
            self.journal.note(has_ended=True)
        if "is_reported" not in facts:
            self.reporter.report(result["status"], result["error"], result["outcome"])
            self.journal.note(is_reported=True)
        self.journal.remove()
        with tolerating("prune old logs"):
            (runs, days), parent = _what_to_keep(self._options), os.path.dirname(facts["log_dir"])
            prune_run_folders(parent, "wrap", runs, days_before(confirmed_time_in(parent), days))
        return result["exit_status"]


def _what_to_keep(options: Options) -> tuple[int, float]:
    """Returns how many runs to keep, and for how many days."""
    if not config_mentions(options.config, b"keep"):
        return KEPT_RUNS, KEPT_DAYS
    from checkerd.config.settings import load_settings

    keep = load_settings(options.config).defaults.config.keeping
    return keep.runs, keep.days


def _make_log_folder(parent: str, task_id: str, started: float) -> str:
    path = run_folder_path(parent, task_id, started)
    with tolerating(f"keep logs in {parent}"):
        make_run_folder(path, None)
        for stream in STREAMS:
            _link_to_latest(parent, stream, path)
        return path
    # The report still needs the output. Failing this too, it has the end of stderr from memory.
    path = run_folder_path(f"{default_places().log_dir}/{os.path.basename(parent)}", task_id, started)
    with suppress(OSError):
        make_run_folder(path, None)
    return path


def _link_to_latest(parent: str, stream: str, run_folder: str) -> None:
    if not os.path.islink(f"{parent}/{stream}"):
        os.symlink(f"latest/{stream}", f"{run_folder}/.link")
        os.rename(f"{run_folder}/.link", f"{parent}/{stream}")


def _log_event(log_dir: str, event: str, **details: object) -> None:
    line = json.dumps({"time": iso_time(time.time()), "event": event, **details}, separators=(",", ":"))
    with suppress(OSError):  # the logs beside it fail too, and say so
        append_events(log_dir, line.encode() + b"\n")
