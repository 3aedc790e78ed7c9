"""Tells a job's notifiers when it becomes stuck, overdue or broken, and when that is over."""

import math
import os
from collections.abc import Sequence

import msgspec

from checkerd.base.status import Status, Trigger
from checkerd.base.users import user_name
from checkerd.daemon.notifications import Notifications
from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.health.states import NEEDS_ATTENTION, Finding, Lateness, State, holding
from checkerd.language.config import Config
from checkerd.language.notifiers import Notifier
from checkerd.log import log
from checkerd.notify.events import StateChange, TaskEvent, job_of, write_notice
from checkerd.notify.state_alerts import TOLD_STATES, Decision, Moment, News, Told, decide
from checkerd.runner.shared_resources import Resources
from checkerd.service.health.job_health import JobHealth
from checkerd.service.wrapped_jobs import WrappedJobs
from checkerd.store.task import Task

_FACTS = "told/"
_LATE = (State.STUCK, State.OVERDUE)
_STATUSES = {State.STUCK: Status.RUNNING, State.OVERDUE: Status.MISSED, State.BROKEN: Status.ERROR}


class StateNotifications:
    """Stores what each job's notifiers have been told, in the transaction that posts it."""

    def __init__(
        self,
        resources: Resources,
        folder: ProcedureFolder,
        wrapped: WrappedJobs,
        health: JobHealth,
        notifications: Notifications,
    ) -> None:
        self._resources = resources
        self._folder = folder
        self._wrapped = wrapped
        self._health = health
        self._notifications = notifications
        self._told = resources.store.read_records("facts", dict[str, list[Told]], _FACTS)
        notifications.task_told.subscribe(self._note_task_told)
        resources.events.acknowledged.subscribe(self._note_acknowledged)

    @property
    def keys(self) -> list[str]:
        return list(self._told)

    def decide(self, key: str, findings: Sequence[Finding], now: float) -> dict[str, Decision]:
        """Returns what each of the job's notifiers is to hear now, by the notifier's name."""
        held, told = holding(findings, now), self._told.get(key, {})
        if not told and not any(each.state in TOLD_STATES for each in held):
            return {}
        moment, decisions = Moment(now, self._resources.clock.now()), {}
        failing = [each.instance or "" for each in held if each.state == State.FAILING]
        alerts = {each: self._notifications.state_of(job_of(self._stand_in(key, each))) for each in failing}
        for name, notifier in self._notifiers(key).items():
            heard = {instance for instance, state in alerts.items() if state and name in state.alerted_at}
            own = told.get(name, [])
            if self._health.is_elsewhere(key):  # it has moved, and not recovered
                own = _without_ended_overdue(own, held)
            decisions[name] = decide(notifier, findings, own, moment, heard)
        return decisions

    def tell(self, key: str, decisions: dict[str, Decision], held: Sequence[Finding]) -> float:
        """Posts the news, and returns the seconds until a reminder is due."""
        notifiers = self._notifiers(key) if decisions else {}
        by_instance: dict[str | None, list[Finding]] = {}
        for each in held if decisions else ():
            by_instance.setdefault(each.instance, []).append(each)
        for name, decision in decisions.items():
            for news in decision.news:
                own = [
                    each for instance in dict.fromkeys((news.instance, None)) for each in by_instance.get(instance, ())
                ]
                notice = write_notice(_event_of(news), self._task_event(key, news, own), notifiers[name])
                self._notifications.post(name, notifiers[name], notice)
                log.info("state told", job=key, state=news.state, news=news.kind, notifier=name)
        self._keep(key, {name: decision.told for name, decision in decisions.items()})
        return min((decision.remind_in for decision in decisions.values()), default=math.inf)

    def forget(self, key: str) -> None:
        self._keep(key, {})

    def with_miss(self, task_event: TaskEvent) -> TaskEvent:
        """Returns the event of a tick that did not run, saying whether it counts as missed, and who knows already.

        One that was skipped counts while the job is stuck or overdue, for the notifiers that do not take that event.
        """
        task, because = task_event.task, task_event.missed_because
        notifiers, told = self._notifiers(task.history_name), self._told.get(task.history_name, {})
        if task.status == Status.MISSED:
            overdue = (State.OVERDUE, task.instance, None)
            heard = {name: [(each.state, each.instance, each.missed_at) for each in told[name]] for name in told}
            knowing = [name for name in heard if overdue in heard[name]]
            return msgspec.structs.replace(task_event, missed_because=task.uuid, knows_why_missed=knowing)
        held = self._health.holding(task.history_name) if notifiers else ()
        late = (each for each in held if each.state in _LATE and each.lateness != Lateness.NO_SUCCESS)
        if not (cause := next((each for each in late if each.instance == task.instance), None)):
            return task_event
        knowing = [name for name, each in notifiers.items() if cause.state in each.events and not each.pushgateway]
        because = because or f"{cause.state} {cause.task or cause.tick or round(cause.since)}"
        return msgspec.structs.replace(task_event, missed_because=because, knows_why_missed=knowing)

    def _note_task_told(self, task: Task, notifier: str, event: str) -> None:
        """Lets a message about a run stand for one about the state that the run begins or ends."""
        key = task.history_name
        told = self._told.get(key, {}).get(notifier, [])
        if event == "missed" and task.status == Status.MISSED:
            if not any((each.state, each.instance) == (State.OVERDUE, task.instance) for each in told):
                missed = Told(State.OVERDUE, task.instance, self._resources.clock.now(), self._health.now(), False)
                told = [*told, missed]
        elif told and event in ("failure", "recovery"):
            held = {(each.state, each.instance) for each in self._health.holding(key)}
            told = [each for each in told if each.instance != task.instance or (each.state, each.instance) in held]
        else:
            return
        self._keep(key, self._told.get(key, {}) | {notifier: told})

    def _note_acknowledged(self, key: str) -> None:
        for instance, failures in self._health.series_failures(key).items():
            if not failures:
                self._notifications.forget_failures_told(job_of(self._stand_in(key, instance)))
        held, told = self._health.holding(key), self._told.get(key, {})
        self._keep(key, {name: _without_ended_overdue(own, held) for name, own in told.items()})

    def _keep(self, key: str, told: dict[str, list[Told]]) -> None:
        if (told := {name: each for name, each in told.items() if each}) == self._told.get(key, {}):
            return
        if told:
            self._told[key] = told
            self._resources.store.put("facts", _FACTS + key, msgspec.json.encode(told))
        else:
            del self._told[key]
            self._resources.store.delete("facts", _FACTS + key)

    def _config(self, key: str) -> Config:
        return (self._folder.in_force(key) or self._resources.settings.defaults).config

    def _notifiers(self, key: str) -> dict[str, Notifier]:
        names = self._wrapped.notifiers_of(key) if self._wrapped.has(key) else None
        return self._notifications.resolve(self._config(key).notify if names is None else names)

    def _stand_in(self, key: str, instance: str | None) -> Task:
        name, _, user = key.partition("/")
        node = self._resources.node.name
        return Task.stand_in(name, Status.SUCCESS, Trigger.DAEMON, node, user=user or None, instance=instance or "")

    def _task_event(self, key: str, news: News, held: Sequence[Finding]) -> TaskEvent:
        task, config = self._stand_in(key, news.instance), self._config(key)
        if finding := news.finding:
            task.status, task.error, task.uuid = _STATUSES[news.state], finding.reason, finding.task or task.uuid
        others = [each for each in held if each.state in NEEDS_ATTENTION and each.state != news.state]
        has_succeeded = self._health.last_success(key, task.instance) >= self._resources.clock.as_wall(news.told_at)
        change = StateChange(news, others, has_succeeded or news.state == State.BROKEN)
        description = None if task.user else config.description
        is_trusted = task.user in (None, "root", user_name(os.geteuid()))
        return TaskEvent(
            task=task, description=description, timezone=config.timezone, change=change, is_trusted=is_trusted
        )


def _without_ended_overdue(told: list[Told], held: Sequence[Finding]) -> list[Told]:
    """Returns what was told, less each `overdue` that no longer holds, so that its end is not announced."""
    late = {each.instance for each in held if each.state == State.OVERDUE}
    return [each for each in told if each.state != State.OVERDUE or each.instance in late]


def _event_of(news: News) -> str:
    return "recovery" if news.kind == "end" else str(news.state)
