"""What the daemon does when a task starts and ends: it counts it, notifies of it and logs it."""

from collections.abc import Callable

from msgspec.structs import replace

from checkerd.base.run_folder import has_output
from checkerd.base.status import FAILED, TICKS, Status, Trigger
from checkerd.daemon.notifications import Notifications, job_of
from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.log import log
from checkerd.metrics.totals import Totals
from checkerd.notify.events import TaskEvent, stand_in_task
from checkerd.notify.notice import Figures
from checkerd.runner.node import Node
from checkerd.schedule.scheduler import Scheduler
from checkerd.store.task import Task


class DaemonObserver:
    def __init__(
        self, totals: Totals, notifications: Notifications, end_listeners: list[Callable[[Task], None]]
    ) -> None:
        self._totals = totals
        self._notifications = notifications
        self._end_listeners = end_listeners
        self._next_runs: Callable[[str], dict[str, float]] = lambda _: {}

    def push_next_runs(self, scheduler: Scheduler, in_force: Callable[[str], Procedure | None], node: Node) -> None:
        """Keeps Pushgateways told of when procedures are due."""

        def push_if_moved(name: str) -> None:
            if not ((procedure := in_force(name)) and self._notifications.has_pushgateway(procedure.config.notify)):
                return
            next_runs = self._next_runs_to_push(name, procedure.config)
            for instance in self._totals.series_of(name):
                task = stand_in_task(name, Status.SKIPPED, Trigger.SCHEDULE, node.name, instance)
                state = self._notifications.state_of(job_of(task))
                if (state and state.next_run) != next_runs.get(instance):
                    self._notifications.tell(self._task_event(task, procedure.config), procedure.config.notify)

        self._next_runs = scheduler.next_runs
        scheduler.listeners.append(push_if_moved)

    def task_started(self, task: Task, config: Config, *, is_resumed: bool) -> None:
        self._totals.task_started(task)
        if config.notify and not is_resumed:
            self._notifications.tell(self._task_event(task, config), config.notify)
        log.info(
            "task resumed" if is_resumed else "task started", procedure=task.name, task=task.uuid, trigger=task.trigger
        )

    def approval_wanted(self, task: Task, config: Config, question: str) -> None:
        self._notifications.tell(replace(self._task_event(task, config), question=question), config.notify)
        log.warning("task waits for approval", procedure=task.name, task=task.uuid, question=question)

    def gauge_set(self, task: Task, gauge: Json) -> None:
        self._totals.set_gauge(task, gauge)

    def task_ended(self, task: Task, config: Config, gauges: dict[str, Json]) -> None:
        if task.is_given_up and (task.run_on_node or task.run_on_vip):
            # The node that gave it up has counted it, and a retry may have succeeded since.
            self._totals.task_left(task)
            log.warning("task stopped", procedure=task.name, task=task.uuid, error=task.error)
            return
        failures_before = self._totals.failures(task)
        self._totals.task_ended(task, gauges)
        if config.notify:
            is_tick = task.trigger in (*TICKS, Trigger.SYSTEMD)
            task_event = replace(
                self._task_event(task, config),
                failures_before=failures_before,
                failures=self._totals.failures(task),
                has_output=task.log_dir is not None and has_output(task.log_dir),
                missed_because=task.uuid if task.status == Status.MISSED else task.overdue_holder if is_tick else None,
            )
            self._notifications.tell(task_event, config.notify)
        for listener in self._end_listeners:
            listener(task)
        say = (
            log.error
            if task.status in FAILED
            else log.info
            if task.status in (Status.SUCCESS, Status.SKIPPED)
            else log.warning
        )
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

    def _next_runs_to_push(self, name: str, config: Config) -> dict[str, float]:
        # Such a tick may be another node's to run.
        return {} if config.is_placed else self._next_runs(name)

    def _task_event(self, task: Task, config: Config) -> TaskEvent:
        figures = None
        if self._notifications.has_pushgateway(config.notify):
            starts = [each.started or 0 for each in self._totals.running(task.name) if each.instance == task.instance]
            series = self._totals.series_of(task.name).get(task.instance, {})
            figures = Figures(series, starts, self._next_runs_to_push(task.name, config).get(task.instance))
        return TaskEvent(
            task=task,
            description=config.description,
            timezone=config.timezone,
            figures=figures,
            longest_delay=config.start_delay[1],
        )
