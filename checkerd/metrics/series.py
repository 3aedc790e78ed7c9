"""Defines one job's running totals, with the standard library alone, since the wrapper keeps them too."""

from typing import NotRequired, TypedDict

from checkerd.base.status import FAILED, Status

_RECENT = 35 * 86400  # so that a monthly long run is remembered
_STUCK_WITH_NO_HISTORY = 8 * 3600.0


class LastRun(TypedDict):
    task: str
    status: Status
    finished: float
    duration: float
    cpu_seconds: float
    max_rss_bytes: int


class StoredGauge(TypedDict):
    name: str
    labels: dict[str, str]
    value: float
    help: str | None
    key: str
    is_off_schedule: NotRequired[bool]


class Series(TypedDict, total=False):
    totals: dict[str, int]
    last_run: LastRun
    last_success: float
    consecutive_failures: int
    schedule_fails: bool
    longest: tuple[float, float]  # of the recent successes: how long it took, and when it ended
    gauges: dict[str, StoredGauge]
    exported_by: str  # the other node of a cluster that has the last run in its metrics


def count(series: Series, status: Status) -> None:
    totals = series.setdefault("totals", {})
    totals[status] = totals.get(status, 0) + 1


def note_run(series: Series, run: LastRun) -> None:
    series["last_run"] = run
    if run["status"] == Status.SUCCESS:
        series["last_success"], series["consecutive_failures"] = run["finished"], 0
        seconds, ended = series.get("longest", (0, 0))
        if run["duration"] >= seconds or abs(run["finished"] - ended) > _RECENT:
            series["longest"] = run["duration"], run["finished"]
    elif run["status"] in FAILED:
        series["consecutive_failures"] = series.get("consecutive_failures", 0) + 1


def stuck_after(series: Series) -> float:
    """Returns how many seconds a run may take before it is far out of the ordinary."""
    if "longest" not in series:
        return _STUCK_WITH_NO_HISTORY
    return round(max(3 * series["longest"][0], series["longest"][0] + 600))
