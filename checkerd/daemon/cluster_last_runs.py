"""Lets a job's last run follow it from node to node, so that a success on one clears a failure on another."""

import msgspec

from checkerd.cluster.shared import Shared
from checkerd.daemon.notifications import Notifications, job_of
from checkerd.metrics.series import Series
from checkerd.metrics.totals import Totals
from checkerd.notify.events import AlertState
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task


class _LastRun(msgspec.Struct):
    series: Series
    job: str
    notifications: AlertState | None = msgspec.field(name="alerts")


class ClusterLastRuns:
    def __init__(self, shared: Shared, resources: Resources, totals: Totals, notifications: Notifications) -> None:
        self._shared = shared
        self._totals = totals
        self._notifications = notifications
        self._resources = resources
        resources.events.task_counted.subscribe(self._share)
        shared.listeners["last-run"] = self._receive

    def _share(self, task: Task) -> None:
        series = self._totals.series_of(task.name)[task.instance].copy()
        if task.is_placed and "last_run" in series and series["last_run"]["task"] == task.uuid:
            series["totals"] = {}
            if self._resources.catalog.has(task.name):  # and so has it in its metrics
                series["exported_by"] = self._resources.node.name
                series.pop("gauges", None)
            last_run = _LastRun(series, job_of(task), self._notifications.state_of(job_of(task)))
            self._shared.put("last-run", f"{task.name}/{task.instance}", msgspec.json.encode(last_run))

    def _receive(self, key: str, content: bytes) -> None:
        name, _, instance = key.partition("/")
        last_run = msgspec.json.decode(content, type=_LastRun)
        if self._totals.adopt(name, instance, last_run.series) and last_run.notifications:
            self._notifications.set_state(last_run.job, last_run.notifications)
