"""What the daemon does when a task starts and ends: it counts it, notifies of it and logs it."""

from collections.abc import Callable

from msgspec.structs import replace

from checkerd.daemon.alerts import Alerts
from checkerd.daemon.log import log
from checkerd.language.config import Config
from checkerd.language.values import Json
from checkerd.metrics.ledger import Ledger
from checkerd.notify.events import Occasion
from checkerd.notify.notice import Figures
from checkerd.process.runfolder import FAILED, has_output
from checkerd.store.task import Task


class DaemonObserver:
    def __init__(self, ledger: Ledger, alerts: Alerts, end_listeners: list[Callable[[Task], None]]) -> None:
        self._ledger = ledger
        self._alerts = alerts
        self._end_listeners = end_listeners

    def task_started(self, task: Task, config: Config, *, is_resumed: bool) -> None:
        self._ledger.task_started(task)
        if config.notify and not is_resumed:
            self._alerts.tell(self._occasion(task, config), config.notify)
        log.info(
            "task resumed" if is_resumed else "task started", procedure=task.name, task=task.uuid, trigger=task.trigger
        )

    def approval_wanted(self, task: Task, config: Config, question: str) -> None:
        self._alerts.tell(replace(self._occasion(task, config), question=question), config.notify)
        log.warning("task waits for approval", procedure=task.name, task=task.uuid, question=question)

    def gauge_set(self, task: Task, gauge: Json) -> None:
        self._ledger.set_gauge(task, gauge)

    def task_ended(self, task: Task, config: Config, gauges: dict[str, Json]) -> None:
        if task.is_given_up and (task.run_on_node or task.run_on_vip):
            # The node that gave it up has counted it, and a retry may have succeeded since.
            self._ledger.task_left(task)
            log.warning("task stopped", procedure=task.name, task=task.uuid, error=task.error)
            return
        failures_before = self._ledger.failures(task)
        self._ledger.task_ended(task, gauges)
        if config.notify:
            is_tick = task.trigger in ("schedule", "catchup", "systemd")
            occasion = replace(
                self._occasion(task, config),
                failures_before=failures_before,
                failures=self._ledger.failures(task),
                has_output=task.log_dir is not None and has_output(task.log_dir),
                missed_because=task.uuid if task.status == "MISSED" else task.overdue_holder if is_tick else None,
            )
            self._alerts.tell(occasion, config.notify)
        for listener in self._end_listeners:
            listener(task)
        say = log.error if task.status in FAILED else log.info if task.status in ("SUCCESS", "SKIPPED") else log.warning
        step = task.step if task.error else None
        say(
            "task ended",
            procedure=task.name,
            task=task.uuid,
            status=task.status,
            seconds=task.duration,
            step=step,
            error=task.error,
        )

    def trouble(self, task: Task, problem: str) -> None:
        log.warning("trouble in a task", procedure=task.name, task=task.uuid, problem=problem)

    def _occasion(self, task: Task, config: Config) -> Occasion:
        figures = None
        if self._alerts.has_pushgateway(config.notify):
            starts = [each.started or 0 for each in self._ledger.running(task.name) if each.instance == task.instance]
            figures = Figures(self._ledger.series_of(task.name).get(task.instance, {}), starts)
        return Occasion(task=task, description=config.description, timezone=config.timezone, figures=figures)
