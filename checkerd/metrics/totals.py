"""Keeps running totals per procedure and instance. They are stored with each outcome, so pruning leaves them alone."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from checkerd.base.status import DUE, FAILED, TICKS, Status
from checkerd.health.failures import LONGEST_VALUE, OpenFailure, Success, new_failure
from checkerd.language.values import Json, shorten, to_json
from checkerd.metrics.series import (
    LastRun,
    Series,
    StoredGauge,
    close_failures,
    count,
    mend_failures,
    note_run,
    open_failure,
    open_last_failure,
)
from checkerd.store.database import StoreError
from checkerd.store.history import History
from checkerd.store.store import Store
from checkerd.store.task import RunResult, Task

_MOST_VALUES = 20


class Totals:
    def __init__(self, store: Store, history: History, on_change: Callable[[str], None]) -> None:
        self._store = store
        self._on_change = on_change
        self._series: dict[str, dict[str, Series]] = {}
        self._unstored: set[tuple[str, str]] = set()
        self._running: dict[str, dict[str, Task]] = {}
        for key, data in store.read_all("series").items():
            name, _, instance = key.partition("/")
            series = self._series.setdefault(name, {})[instance] = msgspec.json.decode(data, type=Series)
            if series.get("consecutive_failures") and "open_failures" not in series:
                open_last_failure(series, _failure_in_history(series, history))

    def series_of(self, name: str) -> dict[str, Series]:
        return self._series.get(name, {})

    def failures(self, task: Task) -> int:
        return self.series_of(task.name).get(task.instance, {}).get("consecutive_failures", 0)

    def running(self, name: str) -> list[Task]:
        return list(self._running.get(name, {}).values())

    def task_started(self, task: Task) -> None:
        self._running.setdefault(task.name, {})[task.uuid] = task
        self._on_change(task.name)

    def set_gauge(self, task: Task, gauge: StoredGauge) -> None:
        gauges = self._series_for(task).setdefault("gauges", {})
        if not task.is_off_schedule:
            gauges[gauge["key"]] = gauge
        # What a run with other values measured must not pass for the scheduled run's figure.
        elif gauge["key"] not in gauges or "is_off_schedule" in gauges[gauge["key"]]:
            gauges[gauge["key"]] = {**gauge, "is_off_schedule": True}
        self._changed(task.name, task.instance)

    def task_left(self, task: Task) -> None:
        running = self._running.get(task.name, {})
        if running.pop(task.uuid, None) and not running:
            del self._running[task.name]
        self._on_change(task.name)

    def task_ended(self, task: Task, result: RunResult, now: float) -> bool:
        """Counts the task, and returns whether it has mended a failure with its own values. `now` is confirmed."""
        self.task_left(task)
        series, has_mended = self._series_for(task), False
        count(series, task.status)
        if task.status in FAILED:
            open_failure(series, _failure_of(task, *result.failed_at))
        elif task.status == Status.SUCCESS:
            has_mended = mend_failures(series, Success(task.values_key, result.cut_short, task.carried_over))
            if not task.is_off_schedule and "gauges" in series:
                series["gauges"] = dict(result.gauges)
        # A run with other values says nothing about what made the scheduled one fail, so it does not hide that.
        would_hide = task.is_off_schedule and any(each["key"] == "" for each in series.get("open_failures", ()))
        if (task.started is not None or task.status in FAILED) and not would_hide:
            note_run(series, _last_run(task), now, task.waited)
            series.pop("exported_by", None)
        self._changed(task.name, task.instance)
        return has_mended

    def close_failures(self, name: str, until: float) -> None:
        for instance, series in self.series_of(name).items():
            if "open_failures" in series:
                close_failures(series, until)
                self._changed(name, instance)

    def adopt(self, name: str, instance: str, series: Series) -> bool:
        """Adopts another node's series if its last run is the later, and returns whether it did. Totals stay ours."""
        own = self._series.setdefault(name, {}).get(instance, Series())
        if "last_run" in own and own["last_run"]["finished"] >= series["last_run"]["finished"]:
            return False
        self._series[name][instance] = {**series, "totals": own.get("totals", {})}
        self._changed(name, instance)
        return True

    def _series_for(self, task: Task) -> Series:
        return self._series.setdefault(task.name, {}).setdefault(task.instance, Series())

    def _changed(self, name: str, instance: str) -> None:
        self._unstored.add((name, instance))
        self._store.before_commit(self._put_rows)
        self._on_change(name)

    def _put_rows(self) -> None:
        for name, instance in self._unstored:
            self._store.put("series", f"{name}/{instance}", msgspec.json.encode(self._series[name][instance]))
        self._unstored.clear()


def _failure_of(task: Task, step: str | None, stage: str) -> OpenFailure:
    return {
        **new_failure(task.uuid, task.updated, task.error or task.status),
        "key": None if task.instance else task.values_key,
        "values": {name: _shown(value) for name, value in list(task.values.items())[:_MOST_VALUES]},
        "was_due": task.trigger in DUE,
        "step": step,
        "stage": stage,
    }


def _shown(value: Json) -> Json:
    return value if len(text := to_json(value)) <= LONGEST_VALUE else shorten(text, LONGEST_VALUE)


def _failure_in_history(series: Series, history: History) -> OpenFailure | None:
    """Returns the failure of a last run that 0.2.0 stored. That did not note how far a run got, nor its values' key."""
    with suppress(StoreError, KeyError):
        task = history.several([series["last_run"]["task"]])[series["last_run"]["task"]]
        if task.status in FAILED:
            failure = _failure_of(task, None, "action")
            return failure if task.trigger in TICKS else {**failure, "key": None}
    return None


def _last_run(task: Task) -> LastRun:
    return LastRun(
        task=task.uuid,
        status=task.status,
        finished=task.updated,
        duration=task.duration or 0,
        cpu_seconds=task.cpu_seconds,
        max_rss_bytes=task.max_rss_bytes,
    )
