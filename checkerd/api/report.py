"""Defines what `checker-wrap` reports of a job, to the daemon's report.sock or to its own notifiers."""

from collections.abc import Sequence
from typing import TypedDict

from checkerd.base.file_lock import safe_name
from checkerd.base.status import Status
from checkerd.health.facts import PLAIN_WORK, JobFacts, StartedRun, Tick
from checkerd.health.failures import latest_task
from checkerd.health.states import Finding
from checkerd.metrics.exposition import ProcedureFigures, procedures_text
from checkerd.metrics.files import replace_files
from checkerd.metrics.series import Series, close_failures, stuck_after

MAX_REPORT_BYTES = 16 << 20


class WrappedState(TypedDict, total=False):
    """Holds how a job stands. The wrapper keeps it, so that it is the same with a daemon and without."""

    series: Series
    running: dict[str, float]  # when each run under way started, by its id
    schedule: tuple[str, str | None, float] | None  # its text, its zone, and the longest start delay
    next_run: float | None  # with that delay
    skipped: tuple[float, str] | None  # when and why a run was first skipped for another's lock, since the last start
    stuck_after: float | None
    expect_success: float | None
    expected_since: float | None


class Report(TypedDict):
    task: str
    name: str
    command: str
    status: Status  # RUNNING, or how it ended
    error: str | None
    started: float
    finished: float | None
    duration: float | None
    log_dir: str | None
    has_output: bool
    output: dict[str, str]
    missed_because: str | None
    subject: str | None
    failures_before: int
    is_count_kept: bool
    state: WrappedState
    state_file: str | None  # where the wrapper keeps it, for a daemon that has missed some reports
    notify: list[str] | None  # the notifiers' names, or None for the config's default


def facts_of(state: WrappedState) -> JobFacts:
    series, running, ticks = state.get("series", {}), state.get("running", {}), []
    limit = state.get("stuck_after") or stuck_after(series)
    if (next_run := state.get("next_run")) and not running:  # not every scheduler starts a job beside its own run
        ticks.append(Tick(PLAIN_WORK, next_run - (schedule[2] if (schedule := state.get("schedule")) else 0), next_run))
    if skipped := state.get("skipped"):
        ticks.append(Tick(PLAIN_WORK, skipped[0], skipped[0], True, skipped[1]))
    return JobFacts(
        failures={"": series.get("open_failures", [])},
        started=[StartedRun(None, "", since, limit) for since in running.values()],  # its task is stored when it ends
        ticks=ticks,
        expect_success=state.get("expect_success"),
        expected_since={"": since} if (since := state.get("expected_since")) else {},
    )


def apply_acknowledgement(state: WrappedState, at: float, task: str | None) -> bool:
    """Excuses the skipped runs from before that time, and closes the failures if that task is still the latest.

    Returns whether that has changed the state.
    """
    has_changed = False
    if task and task == last_failed_task(state):
        close_failures(state["series"], float("inf"))
        has_changed = True
    if (skipped := state.get("skipped")) and skipped[0] <= at:
        state["skipped"], has_changed = None, True
    if (since := state.get("expected_since")) and since < at:
        state["expected_since"], has_changed = at, True
    return has_changed


def last_failed_task(state: WrappedState, until: float = float("inf")) -> str | None:
    """Returns the task of the job's latest open failure, unless that came after `until`."""
    failures = state.get("series", {}).get("open_failures")
    return latest_task(failures[-1]) if failures and failures[-1]["last_at"] <= until else None


def figures_of(user: str, name: str, state: WrappedState, findings: Sequence[Finding], now: float) -> ProcedureFigures:
    running = {"": list(state["running"].values())} if state.get("running") else {}
    next_runs = {"": next_run} if (next_run := state.get("next_run")) else {}
    labels, series = {"procedure": name, "runner": "wrap", "user": user}, {"": state.get("series", {})}
    return ProcedureFigures(labels, None, None, series, running, next_runs, findings, now, state.get("stuck_after"))


def write_metrics(folder: str, figures: ProcedureFigures) -> None:
    """Writes a job's textfile. Wrapper and daemon use the same one, so that no series stands twice."""
    replace_files(
        folder, {metrics_file(figures.labels["user"], figures.labels["procedure"]): procedures_text([figures])}
    )


def metrics_file(user: str, name: str) -> str:
    return f"checkerd-wrap-{safe_name(f'{user}/{name}')}.prom"
