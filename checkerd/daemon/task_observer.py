"""Counts, notifies of and logs each task as it starts and ends."""

from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from checkerd.base.run_folder import has_output
from checkerd.base.status import DUE, FAILED, Status, Trigger
from checkerd.daemon.notifications import Notifications
from checkerd.daemon.state_notifications import StateNotifications
from checkerd.language.config import Config
from checkerd.log import log
from checkerd.metrics.totals import Totals
from checkerd.notify.events import TaskEvent, job_of
from checkerd.notify.notice import Figures
from checkerd.runner.shared_resources import Resources
from checkerd.schedule.scheduler import Scheduler
from checkerd.service.health.job_health import JobHealth
from checkerd.store.task import RunResult, Task


@dataclass(eq=False)
class TaskObserver:
    _resources: Resources
    _totals: Totals
    _notifications: Notifications
    _health: JobHealth
    _states: StateNotifications
    _scheduler: Scheduler

    def __post_init__(self) -> None:
        events = self._resources.events
        events.task_started.subscribe(self._task_started)
        events.task_resumed.subscribe(self._task_resumed)
        events.approval_wanted.subscribe(self._approval_wanted)
        events.gauge_set.subscribe(self._totals.set_gauge)
        events.trouble.subscribe(self._trouble)
        events.task_ended.subscribe(self._task_ended)
        events.schedules_changed.subscribe(self._push_figures)
        events.acknowledged.subscribe(partial(self._push_figures, has_changed=True))

    def _push_figures(self, name: str, *, has_changed: bool = False) -> None:
        """Pushes the procedure's figures to its Pushgateways, if they have changed or it is due at another time."""
        procedure = self._scheduler.in_force(name)
        if not (procedure and self._notifications.has_pushgateway(procedure.config.notify)):
            return
        next_runs = self._next_runs_to_push(name, procedure.config)
        for instance in self._totals.series_of(name):
            task = Task.stand_in(name, Status.SKIPPED, Trigger.SCHEDULE, self._resources.node.name, instance=instance)
            state = self._notifications.state_of(job_of(task))
            if has_changed or (state and state.next_run) != next_runs.get(instance):
                task_event = replace(self._task_event(task, procedure.config), must_push=has_changed)
                self._notifications.tell(task_event, procedure.config.notify)

    def _task_started(self, task: Task, config: Config) -> None:
        self._totals.task_started(task)
        if config.notify:
            self._notifications.tell(self._task_event(task, config), config.notify)
        log.info("task started", procedure=task.name, task=task.uuid, trigger=task.trigger)

    def _task_resumed(self, task: Task) -> None:
        self._totals.task_started(task)
        log.info("task resumed", procedure=task.name, task=task.uuid, trigger=task.trigger)

    def _approval_wanted(self, task: Task, config: Config, question: str) -> None:
        self._notifications.tell(replace(self._task_event(task, config), question=question), config.notify)
        log.warning("task waits for approval", procedure=task.name, task=task.uuid, question=question)

    def _task_ended(self, task: Task, config: Config, result: RunResult) -> None:
        if task.is_given_up and task.status != Status.SUCCESS:
            # The node that gave it up has counted it, and a retry may have succeeded since.
            self._totals.task_left(task)
            log.warning("task stopped", procedure=task.name, task=task.uuid, error=task.error)
            return
        failures_before = self._totals.failures(task)
        has_mended = self._totals.task_ended(task, result, self._health.now())
        self._health.note_success(task)
        if config.notify:
            task_event = replace(
                self._task_event(task, config),
                failures_before=failures_before,
                failures=self._totals.failures(task),
                has_mended=has_mended,
                has_output=task.log_dir is not None and has_output(task.log_dir),
            )
            if task.status == Status.MISSED or (task.status == Status.SKIPPED and task.trigger in DUE):
                task_event = self._states.with_miss(task_event)
            self._notifications.tell(task_event, config.notify)
        self._resources.events.task_counted.publish(task)
        is_fine = task.status in (Status.SUCCESS, Status.SKIPPED)
        say = log.info if is_fine else log.error if task.status in FAILED else log.warning
        details = {"seconds": task.duration, "step": task.step if task.error else None, "error": task.error}
        say("task ended", procedure=task.name, task=task.uuid, status=task.status, **details)

    def _trouble(self, task: Task, problem: str) -> None:
        log.warning("trouble in a task", procedure=task.name, task=task.uuid, problem=problem)

    def _next_runs_to_push(self, name: str, config: Config) -> dict[str, float]:
        # Such a tick may be another node's to run.
        return {} if config.is_placed else self._scheduler.next_runs(name)

    def _task_event(self, task: Task, config: Config) -> TaskEvent:
        figures = None
        if self._notifications.has_pushgateway(config.notify):
            starts = [each.started or 0 for each in self._totals.running(task.name) if each.instance == task.instance]
            series = self._totals.series_of(task.name).get(task.instance, {})
            next_run = self._next_runs_to_push(task.name, config).get(task.instance)
            figures = Figures(series, starts, next_run, config.stuck_after)
        return TaskEvent(
            task=task,
            description=config.description,
            timezone=config.timezone,
            figures=figures,
            longest_delay=config.start_delay[1],
        )
