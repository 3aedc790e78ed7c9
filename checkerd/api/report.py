"""Defines what `checker-wrap` reports of a job, to the daemon's report.sock or to its own notifiers."""

from typing import TypedDict

from checkerd.base.file_lock import safe_name
from checkerd.base.status import Status
from checkerd.metrics.exposition import ProcedureFigures, procedures_text
from checkerd.metrics.files import replace_files
from checkerd.metrics.series import Series

MAX_REPORT_BYTES = 16 << 20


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
    series: Series  # the wrapper keeps the totals, so that they are the same with a daemon and without
    running_since: list[float]
    next_run: float | None
    notify: list[str] | None  # the notifiers' names, or None for the config's default


def figures_of(user: str, report: Report) -> ProcedureFigures:
    running = {"": report["running_since"]} if report["running_since"] else {}
    next_runs = {"": report["next_run"]} if report["next_run"] else {}
    labels = {"procedure": report["name"], "runner": "wrap", "user": user}
    return ProcedureFigures(labels, None, None, {"": report["series"]}, running, next_runs)


def write_metrics(folder: str, user: str, report: Report) -> None:
    """Writes a job's textfile. Wrapper and daemon use the same one, so that no series stands twice."""
    replace_files(folder, {metrics_file(user, report["name"]): procedures_text([figures_of(user, report)])})


def metrics_file(user: str, name: str) -> str:
    return f"checkerd-wrap-{safe_name(f'{user}/{name}')}.prom"
