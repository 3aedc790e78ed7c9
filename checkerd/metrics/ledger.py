"""Running totals per procedure and instance. They are stored with each outcome, so pruning tasks leaves them alone."""

from collections.abc import Callable

import msgspec

from checkerd.store.store import Store
from checkerd.store.task import FAILED, Task


class LastRun(msgspec.Struct):
    task: str
    status: str
    finished: float
    duration: float
    cpu_seconds: float
    max_rss_bytes: int


class Series(msgspec.Struct, omit_defaults=True):
    totals: dict[str, int] = {}
    last_run: LastRun | None = None
    last_success: float | None = None
    consecutive_failures: int = 0
    schedule_fails: bool = False

    def note_outcome(self, task: Task) -> None:
        usage = task.duration or 0, task.cpu_seconds, task.max_rss_bytes
        self.last_run = LastRun(task.uuid, task.status, task.updated, *usage)
        if task.status == "SUCCESS":
            self.last_success, self.consecutive_failures, self.schedule_fails = task.updated, 0, False
        elif task.status in FAILED:
            self.consecutive_failures += 1
            self.schedule_fails = not task.is_off_schedule


class Ledger:
    def __init__(self, store: Store, on_change: Callable[[str], None]) -> None:
        self._store = store
        self._on_change = on_change
        self._series: dict[str, dict[str, Series]] = {}
        self._running: dict[str, dict[str, Task]] = {}
        for key, data in store.read_all("series").items():
            name, _, instance = key.partition("/")
            self._series.setdefault(name, {})[instance] = msgspec.json.decode(data, type=Series)

    def series_of(self, name: str) -> dict[str, Series]:
        return self._series.get(name, {})

    def running(self, name: str) -> list[Task]:
        return list(self._running.get(name, {}).values())

    def task_started(self, task: Task) -> None:
        self._running.setdefault(task.name, {})[task.uuid] = task
        self._on_change(task.name)

    def task_ended(self, task: Task) -> None:
        running = self._running.get(task.name, {})
        if running.pop(task.uuid, None) and not running:
            del self._running[task.name]
        series = self._series.setdefault(task.name, {}).setdefault(task.instance, Series())
        series.totals[task.status] = series.totals.get(task.status, 0) + 1
        # A run with other values says nothing about what made the scheduled one fail, so it does not clear that.
        if (task.started is not None or task.status in FAILED) and not (task.is_off_schedule and series.schedule_fails):
            series.note_outcome(task)
        self._store.put("series", f"{task.name}/{task.instance}", msgspec.json.encode(series))
        self._on_change(task.name)
