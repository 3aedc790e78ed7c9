"""Defines one job's running totals, with the standard library alone, since the wrapper keeps them too."""

from typing import NotRequired, TypedDict

from checkerd.base.status import FAILED, Status
from checkerd.health.failures import OpenFailure, Success, count_of, new_failure, with_failure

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
    open_failures: list[OpenFailure]
    consecutive_failures: int  # how many those stand for
    longest: tuple[float, float]  # of the recent successes: how long it took, and when it ended
    gauges: dict[str, StoredGauge]
    exported_by: str  # the other node of a cluster that has the last run in its metrics


def count(series: Series, status: Status) -> None:
    totals = series.setdefault("totals", {})
    totals[status] = totals.get(status, 0) + 1


def note_run(series: Series, run: LastRun, now: float, waited: float = 0) -> None:
    """Makes it the last run. `now` is the confirmed time, and `waited` is what did not count toward `stuck`."""
    series["last_run"] = run
    if run["status"] == Status.SUCCESS:
        series["last_success"], worked = run["finished"], max(run["duration"] - waited, 0)
        seconds, ended = series.get("longest", (0, 0))
        if worked >= seconds or abs(now - ended) > _RECENT:
            series["longest"] = worked, now


def note_plain_run(series: Series, run: LastRun, now: float, error: str | None) -> None:
    """Notes a run with no steps and no values, whose success mends every failure."""
    note_run(series, run, now)
    if run["status"] in FAILED:
        open_failure(series, new_failure(run["task"], run["finished"], error or run["status"]))
    elif run["status"] == Status.SUCCESS:
        _keep_open(series, [])


def open_failure(series: Series, failure: OpenFailure) -> None:
    _keep_open(series, with_failure(series.get("open_failures", []), failure))


def mend_failures(series: Series, success: Success) -> bool:
    """Closes the failures that the run has mended, and returns whether any of those had its values."""
    if not (failures := series.get("open_failures")):
        return False
    _keep_open(series, [each for each in failures if not success.mends(each)])
    return any(success.mends(each) and success.has_values_of(each) for each in failures)


def close_failures(series: Series, until: float) -> None:
    if failures := series.get("open_failures"):
        _keep_open(series, [each for each in failures if each["last_at"] > until])


def open_last_failure(series: Series, failure: OpenFailure | None = None) -> None:
    """Gives a series that 0.2.0 stored an open failure for the failures that it has counted."""
    if (count := series.get("consecutive_failures")) and "open_failures" not in series and "last_run" in series:
        run = series["last_run"]
        failure = failure or new_failure(run["task"], run["finished"], "it has failed since its last success")
        _keep_open(series, [{**failure, "count": count}])


def _keep_open(series: Series, failures: list[OpenFailure]) -> None:
    series["open_failures"], series["consecutive_failures"] = failures, count_of(failures)
    if not failures:
        del series["open_failures"]


def stuck_after(series: Series) -> float:
    """Returns how many seconds a run may take before it is far out of the ordinary."""
    if "longest" not in series:
        return _STUCK_WITH_NO_HISTORY
    return round(max(3 * series["longest"][0], series["longest"][0] + 600))
