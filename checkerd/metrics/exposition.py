"""Renders jobs' metrics in Prometheus's text format, with the standard library alone.

Importing prometheus-client would more than double the wrapper's start-up, and it renders six times slower, which
for 10,000 jobs is most of a second of the daemon's event loop. A test holds this text to that library's parser.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from checkerd.base.status import Status
from checkerd.health.states import OK, Finding, State, holding
from checkerd.metrics.series import Series, stuck_after

_PROCEDURE_FAMILIES = {
    "state": "1 for each state that holds.",
    "state_due_timestamp_seconds": "When a wrapped job gets into this state if nothing more is heard of it.",
    "last_run_success": "1 if the last run succeeded, else 0.",
    "last_success_timestamp_seconds": "When the last successful run ended.",
    "last_run_timestamp_seconds": "When the last run ended.",
    "last_run_duration_seconds": "How long the last run took, without its start delay and queueing.",
    "last_run_cpu_seconds": "CPU time of the last run's commands.",
    "last_run_max_rss_bytes": "Peak memory of the last run's largest process.",
    "runs_total": "Tasks that have ended, by status.",
    "running": "Runs under way.",
    "running_since_timestamp_seconds": "When the oldest run under way started.",
    "stuck_after_seconds": "A run that has taken longer than this counts as stuck.",
    "consecutive_failures": "Errors and timeouts that no run has mended, and nobody has acknowledged.",
    "valid": "1 if the file loads, 0 if it is broken.",
    "paused": "1 if the schedules are paused.",
    "placed_here": "1 if run-on-node or run-on-vip places the procedure on this node.",
    "next_run_timestamp_seconds": "When the next run is due. It stays in the past if that run never starts.",
}
# Present from the start, so that increase() sees the first of each.
_USUAL_STATUSES = {Status.SUCCESS: 0, Status.ERROR: 0, Status.TIMEOUT: 0}
_LABEL_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class ProcedureFigures(NamedTuple):
    labels: dict[str, str]
    valid: bool | None  # None for a wrapped job, which has no file
    paused: bool | None
    # These are by instance.
    series: dict[str, Series]
    running_since: dict[str, list[float]]
    next_runs: dict[str, float]
    findings: Sequence[Finding] | None = None  # None for figures that are pushed, since nothing would renew them
    now: float = 0  # on the findings' clock
    stuck_after: float | None = None  # if it is set
    is_placed_here: bool | None = None

    @property
    def instances(self) -> Iterable[str]:
        return {**self.series, **self.next_runs, **self.running_since} or [""]


def procedures_text(procedures: Iterable[ProcedureFigures]) -> bytes:
    lines: dict[str, list[str]] = {family: [] for family in _PROCEDURE_FAMILIES}
    for procedure in procedures:
        for family, labels, value in _samples(procedure):
            lines[family].append(f"checkerd_procedure_{family}{{{labels}}} {value}\n")
    return "".join(_header(family) + "".join(samples) for family, samples in lines.items() if samples).encode()


def label_text(labels: dict[str, str]) -> str:
    return ",".join(f'{name}="{value.translate(_LABEL_ESCAPES)}"' for name, value in labels.items())


def _header(family: str) -> str:
    name, kind = f"checkerd_procedure_{family}", "counter" if family.endswith("_total") else "gauge"
    return f"# HELP {name} {_PROCEDURE_FAMILIES[family]}\n# TYPE {name} {kind}\n"


def _samples(procedure: ProcedureFigures) -> Iterator[tuple[str, str, float]]:
    labels = label_text(procedure.labels)
    if procedure.valid is not None:
        yield "valid", labels, int(procedure.valid)
        yield "paused", labels, int(bool(procedure.paused))
    if procedure.is_placed_here is not None:
        yield "placed_here", labels, int(procedure.is_placed_here)
    if procedure.findings is not None:
        yield from _state_samples(procedure, procedure.findings, labels)
    starts = procedure.running_since
    for instance in procedure.instances:
        own, series = _with_instance(labels, instance), procedure.series.get(instance) or Series()
        yield from _series_samples(series, own)
        yield "stuck_after_seconds", own, procedure.stuck_after or stuck_after(series)
        yield "running", own, len(starts.get(instance, ()))
        if instance in starts:
            yield "running_since_timestamp_seconds", own, round(min(starts[instance], default=float("nan")), 3)
        if instance in procedure.next_runs:
            yield "next_run_timestamp_seconds", own, procedure.next_runs[instance]


def _with_instance(labels: str, instance: str | None) -> str:
    return f'{labels},procedure_instance="{instance.translate(_LABEL_ESCAPES)}"' if instance else labels


def _state_samples(
    procedure: ProcedureFigures, findings: Sequence[Finding], labels: str
) -> Iterator[tuple[str, str, float]]:
    held = dict.fromkeys(
        (each.instance, each.state)
        for each in holding(findings, procedure.now)
        if each.state != State.FAILING or "exported_by" not in procedure.series[each.instance or ""]
    )
    troubled = {instance for instance, _ in held}
    fine = [] if None in troubled else [(each, OK) for each in procedure.instances if each not in troubled]
    for instance, state in (*held, *fine):
        yield "state", f'{_with_instance(labels, instance)},state="{state}"', 1
    for state in (State.STUCK, State.OVERDUE) if procedure.valid is None else ():
        if times := [each.since for each in findings if each.state == state]:
            yield "state_due_timestamp_seconds", f'{labels},state="{state}"', round(min(times), 3)


def _series_samples(series: Series, labels: str) -> Iterator[tuple[str, str, float]]:
    for status, count in (_USUAL_STATUSES | series.get("totals", {})).items():
        yield "runs_total", f'{labels},status="{status.lower()}"', count
    if "exported_by" in series:  # so that one failure makes one alert
        return
    yield "consecutive_failures", labels, series.get("consecutive_failures", 0)
    if "last_success" in series:
        yield "last_success_timestamp_seconds", labels, series["last_success"]
    if run := series.get("last_run"):
        yield "last_run_success", labels, int(run["status"] == Status.SUCCESS)
        yield "last_run_timestamp_seconds", labels, run["finished"]
        yield "last_run_duration_seconds", labels, run["duration"]
        yield "last_run_cpu_seconds", labels, round(run["cpu_seconds"], 6)
        yield "last_run_max_rss_bytes", labels, run["max_rss_bytes"]
