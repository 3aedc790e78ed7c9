"""Brings what the wrapper remembers of a job up to date, as a run starts, ends or is skipped."""

import os
import time
from typing import NamedTuple, cast

from checkerd.api.report import Report, WrappedState, facts_of
from checkerd.base.confirmed_clock import confirmed_time_in
from checkerd.base.status import Status
from checkerd.health.judge import judge
from checkerd.health.states import State, holding
from checkerd.metrics.series import LastRun, count, note_plain_run
from checkerd.process.protocol import Outcome
from checkerd.wrap.options import Options
from checkerd.wrap.state_file import JobState
from checkerd.wrap.warnings import tolerating


class LockHolder(NamedTuple):
    description: str
    has_held_long: bool


def count_run(state: JobState, report: Report, outcome: Outcome) -> None:
    series = state.setdefault("series", {})
    count(series, report["status"])
    if report["status"] != Status.SKIPPED:
        run = LastRun(
            task=report["task"],
            status=report["status"],
            finished=report["finished"] or 0,
            duration=round(outcome.get("seconds", 0), 6),
            cpu_seconds=outcome.get("cpu_seconds", 0),
            max_rss_bytes=outcome.get("max_rss_bytes", 0),
        )
        now = confirmed_time_in(os.path.dirname(report["log_dir"])) if report["log_dir"] else run["finished"]
        note_plain_run(series, run, now, report["error"])


def note_expectations(state: JobState, options: Options, status: Status) -> None:
    """Notes when the job is next due, and what else its options expect of it."""
    now = time.time()
    since = now if status == Status.SUCCESS else min(state.get("expected_since") or now, now)
    state["stuck_after"], state["expect_success"] = options.stuck_after, options.expect_success
    state["expected_since"] = since if options.expect_success else None
    state["schedule"] = state["next_run"] = None
    if status == Status.RUNNING:
        state["skipped"] = None
    if text := options.schedule:
        from checkerd.language.calendar import Calendar, read_calendar_text

        options.schedule = None  # so that a bad one is complained of once
        with tolerating("use --schedule"):
            zone, delay = os.environ.get("CRON_TZ"), options.start_delay[1]
            tick = Calendar.of(read_calendar_text(text), zone).next_after(now)
            # It reports only once its delay is over.
            state["schedule"], state["next_run"], options.schedule = (text, zone, delay), tick and tick + delay, text


def note_skip(state: JobState, holder: LockHolder) -> bool:
    """Notes a run that was skipped for the lock, and returns whether it counts as missed."""
    if not any(task in holder.description for task in state.get("running", {})):
        state["skipped"] = state.get("skipped") or (time.time(), f"its lock is held by {holder.description}")
        return holder.has_held_long
    if not (state.get("stuck_after") or "longest" in state.get("series", {})):
        return holder.has_held_long  # nothing says yet that its runs take this long
    return any(each.state == State.STUCK for each in holding(judge(facts_of(state)), time.time()))


def as_reported(state: JobState) -> WrappedState:
    return cast(WrappedState, {name: value for name, value in state.items() if name != "alerts"})
