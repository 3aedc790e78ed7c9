"""Keeps running totals per procedure and instance. They are stored with each outcome, so pruning leaves them alone."""

from collections.abc import Callable

import msgspec

from checkerd.base.status import FAILED, Status
from checkerd.metrics.series import LastRun, Series, StoredGauge, count, note_run
from checkerd.store.store import Store
from checkerd.store.task import Task


class Totals:
    def __init__(self, store: Store, on_change: Callable[[str], None]) -> None:
        self._store = store
        self._on_change = on_change
        self._series: dict[str, dict[str, Series]] = {}
        self._unstored: set[tuple[str, str]] = set()
        self._running: dict[str, dict[str, Task]] = {}
        for key, data in store.read_all("series").items():
            name, _, instance = key.partition("/")
            self._series.setdefault(name, {})[instance] = msgspec.json.decode(data, type=Series)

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

    def task_ended(self, task: Task, gauges: dict[str, StoredGauge]) -> None:
        self.task_left(task)
        series = self._series_for(task)
        if task.status == Status.SUCCESS and not task.is_off_schedule and "gauges" in series:
            series["gauges"] = dict(gauges)
        count(series, task.status)
        # A run with other values says nothing about what made the scheduled one fail, so it does not clear that.
        if (task.started is not None or task.status in FAILED) and not (
            task.is_off_schedule and series.get("schedule_fails")
        ):
            note_run(series, _last_run(task))
            series.pop("exported_by", None)
            if task.status != Status.CANCELLED:
                series["schedule_fails"] = task.status in FAILED and not task.is_off_schedule
        self._changed(task.name, task.instance)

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


def _last_run(task: Task) -> LastRun:
    return LastRun(
        task=task.uuid,
        status=task.status,
        finished=task.updated,
        duration=task.duration or 0,
        cpu_seconds=task.cpu_seconds,
        max_rss_bytes=task.max_rss_bytes,
    )
