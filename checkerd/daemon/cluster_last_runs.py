"""Shares last runs and acknowledgements, so that what mends or closes a failure on one node does so on all."""

import time

import msgspec

from checkerd.base.status import FAILED, Status, Trigger
from checkerd.cluster.placement import config_of
from checkerd.cluster.shared_entries import SharedEntries
from checkerd.daemon.notifications import Notifications
from checkerd.health.failures import are_plausible
from checkerd.metrics.series import Series, open_last_failure
from checkerd.metrics.totals import Totals
from checkerd.notify.events import AlertState, job_of
from checkerd.runner.shared_resources import Resources
from checkerd.schedule.schedule import GRACE
from checkerd.service.health.job_health import JobHealth
from checkerd.service.health.memory import Acknowledgement
from checkerd.store.task import Task


class _LastRun(msgspec.Struct):
    series: Series
    notifications: AlertState | None = msgspec.field(name="alerts")


class ClusterLastRuns:
    def __init__(
        self,
        shared: SharedEntries,
        resources: Resources,
        totals: Totals,
        health: JobHealth,
        notifications: Notifications,
    ) -> None:
        self._health = health
        self._shared = shared
        self._totals = totals
        self._notifications = notifications
        self._resources = resources
        resources.events.task_counted.subscribe(self._share)
        shared.changed["last-run"].subscribe(self._receive)
        health.acknowledgement_made.subscribe(self._share_acknowledgement)
        shared.changed["acknowledgement"].subscribe(self._receive_acknowledgement)

    def _share_acknowledgement(self, key: str, acknowledgement: Acknowledgement) -> None:
        self._shared.put("acknowledgement", key, msgspec.json.encode(acknowledgement))

    def _receive_acknowledgement(self, key: str, content: bytes) -> None:
        acknowledgement = msgspec.json.decode(content, type=Acknowledgement)
        if not 0 <= acknowledgement.at <= time.time() + GRACE:
            raise ValueError("no operator could have made this acknowledgement")
        self._health.acknowledge(key, acknowledgement, is_own=False)

    def _share(self, task: Task) -> None:
        series = self._totals.series_of(task.name)[task.instance].copy()
        if task.is_placed and "last_run" in series and series["last_run"]["task"] == task.uuid:
            series["totals"], series["gauges"] = {}, {}
            if self._resources.catalog.has(task.name):  # and so has it in its metrics
                series["exported_by"] = self._resources.node.name
            last_run = _LastRun(series, self._notifications.state_of(job_of(task)))
            self._shared.put("last-run", f"{task.name}/{task.instance}", msgspec.json.encode(last_run))

    def _is_credible(self, name: str, series: Series) -> bool:
        """Returns whether another node can have made this last run. None can clear a failure of what runs here."""
        run, config = series["last_run"], config_of(self._resources, name)
        if not all(0 <= moment <= time.time() + GRACE for moment in (run["finished"], series.get("last_success", 0))):
            return False
        if not are_plausible(series.get("open_failures", [])):
            return False
        if config and config.run_on_node and self._resources.node.is_called(config.run_on_node):
            return run["status"] in FAILED and bool(series.get("open_failures"))
        return not config or config.is_placed

    def _receive(self, key: str, content: bytes) -> None:
        name, _, instance = key.partition("/")
        last_run = msgspec.json.decode(content, type=_LastRun)
        last_run.series.pop("gauges", None)
        open_last_failure(last_run.series)
        if not self._is_credible(name, last_run.series):
            return
        if self._totals.adopt(name, instance, last_run.series) and last_run.notifications:
            job = job_of(Task.stand_in(name, Status.SUCCESS, Trigger.UNKNOWN, "", instance=instance))
            self._notifications.set_state(job, last_run.notifications)
        self._health.apply_acknowledgement(name)
