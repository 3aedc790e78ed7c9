"""Decides which notifiers hear of a task, and words what they are told."""

import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import msgspec

from checkerd.api.health import job_arguments
from checkerd.base.status import FAILED, Status
from checkerd.base.syscalls import boot_id
from checkerd.base.times import show_duration
from checkerd.health.judge import one_line
from checkerd.health.states import Finding
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Template
from checkerd.language.failures import Failure
from checkerd.language.notifiers import Notifier
from checkerd.language.values import Json
from checkerd.metrics.series import stuck_after
from checkerd.notify.notice import DigestLine, Figures, Notice
from checkerd.notify.state_alerts import News
from checkerd.store.task import Task

_VERBS = {
    "start": "started",
    "success": "succeeded",
    "output": "printed something",
    "failure": "failed",
    "recovery": "recovered",
    "approval": "is waiting for approval",
    "missed": "did not run",
    "end": "ended",
}
# The fields of a task's record that may quote what it printed.
_WITHOUT_OUTPUT: dict[str, Json] = {"run_error": "", "task_message": "", "vars": {}}
# A step of the wall clock up to this size is taken for a correction, or for time that the host was suspended.
_LARGEST_STEP = 7 * 86400


class StateChange(NamedTuple):
    news: News
    others: list[Finding]  # what else is wrong with the job
    is_mended: bool = False  # the file loads, or a run has succeeded since the state was told


class TaskEvent(msgspec.Struct, kw_only=True):
    """Describes a task that has just started, ended or stopped for approval, or with `change`, a job's state."""

    task: Task
    description: str | None = None
    timezone: str | None = None
    failures_before: int = 0
    failures: int = 0  # that are open, this task included
    has_mended: bool = False  # a failure with its own values
    has_output: bool = False
    question: str | None = None
    missed_because: str | None = None
    knows_why_missed: Collection[str] = ()  # the notifiers that hear of that cause as a state
    change: StateChange | None = None
    is_trusted: bool = True  # it is not just an ordinary user's word
    is_count_lost: bool = False  # so that `after-failures` might never be reached
    subject: str | None = None  # for a failure or a miss, in place of the notifiers' own
    figures: Figures | None = None
    must_push: bool = False  # the figures have changed with no run
    longest_delay: float = 0  # between a tick and its run's start


class AlertState(msgspec.Struct, omit_defaults=True):
    """Records what a job's notifiers have been told."""

    alerted_at: dict[str, float] = {}
    missed_because: str | None = None
    # A boot, and how far the clock of `alerted_at` is ahead of the monotonic one in it.
    clock: tuple[str, float] | None = None
    next_run: float | None = None  # as a Pushgateway last heard of it

    def now(self) -> float:
        """Returns the wall clock's time, without any huge step that it has made since the last alert."""
        boot, offset = boot_id(), time.time() - time.monotonic()
        if not self.clock or self.clock[0] != boot or 1 < abs(offset - self.clock[1]) < _LARGEST_STEP:
            self.clock = boot, offset
        return time.monotonic() + self.clock[1]


def job_of(task: Task) -> str:
    """Returns the key that the alerts of the task's job and instance are kept under."""
    return "/".join(task.labels().values())


def notices_for(task_event: TaskEvent, notifiers: Mapping[str, Notifier], state: AlertState) -> dict[str, Notice]:
    """Returns at most one notice for each notifier, by its name, and updates `state`."""
    is_new_miss = task_event.missed_because not in (None, state.missed_because)
    state.missed_because = task_event.missed_because or state.missed_because
    notices, next_run = {}, task_event.figures.next_run if task_event.figures else None
    for name, notifier in notifiers.items():
        is_too_soon = name in state.alerted_at and abs(state.now() - state.alerted_at[name]) < (notifier.remind or 0)
        is_missed = is_new_miss and name not in task_event.knows_why_missed
        events = ["missed"] if is_missed else _events(task_event, notifier, is_too_soon=is_too_soon)
        event = next((event for event in events if event in notifier.events), None)
        is_outdated = _pushes_starts(notifier) or (_pushes_outcomes(notifier) and (next_run or state.next_run))
        is_outdated = is_outdated or bool(notifier.pushgateway and task_event.must_push)
        if not event and is_outdated and task_event.task.status != Status.RUNNING:
            event = "end"  # or the gateway would go on saying that it runs, or is due
        if event:
            notices[name] = write_notice(event, task_event, notifier)
        if event == "failure":
            state.alerted_at[name] = state.now()
    if task_event.task.status == Status.SUCCESS and not task_event.failures:
        state.alerted_at, state.clock = {}, None
    if any(notice.figures for notice in notices.values()):
        state.next_run = next_run
    return notices


def _events(task_event: TaskEvent, notifier: Notifier, *, is_too_soon: bool) -> list[str]:
    """Returns the events that apply, the most telling first."""
    task, output = task_event.task, ["output"] if task_event.has_output else []
    if task.status == Status.RUNNING:
        return ["start" if task_event.question is None else "approval"]
    if task.status == Status.SUCCESS:
        if task_event.failures >= notifier.after_failures and (notifier.healthchecks or notifier.zabbix):
            return []  # these would take a success to mean that the job is healthy
        was_told = task_event.failures_before >= notifier.after_failures
        return ["recovery"] * (was_told and task_event.has_mended and not task_event.failures) + output + ["success"]
    if task.status not in FAILED:
        return []
    is_enough = task_event.is_count_lost or task_event.failures >= notifier.after_failures
    return ["failure"] * (is_enough and not is_too_soon) + output


def write_notice(event: str, task_event: TaskEvent, notifier: Notifier) -> Notice:
    task = task_event.task
    record = task.record() | {"event": event, "description": task_event.description, "question": task_event.question}
    problems: list[str] = []

    def render(template: Template | None, run: dict[str, Json] = record) -> str | None:
        # A faulty template must not cost the alert.
        try:
            return template.text(Scope({}, lambda: run)) if template else None
        except Failure as failure:
            problems.append(f"\n\nThe notifier's own text failed: {failure}")
            return None

    verb = _verb(event, task_event)
    headline = f"{task.name}{f' ({task.instance})' if task.instance else ''} {verb} on {task.node}"
    subject, message = render(notifier.subject), render(notifier.message)
    item = render(notifier.zabbix.item) if notifier.zabbix else None
    message_problems = "".join(problems)
    given_subject = task_event.subject if event in ("failure", "missed") else None
    is_digested = notifier.is_for_people and (task_event.change or task.status == Status.MISSED)
    return Notice(
        event=event,
        job=task.labels(),
        run=record | {"vars": {}, "task_message": None},
        subject=given_subject or subject or headline,
        subject_without_output=given_subject or render(notifier.subject, record | _WITHOUT_OUTPUT) or headline,
        message=(message or _default_message(task_event)) + message_problems,
        item=item,
        figures=_figures_to_push(task_event, notifier),
        with_output=message is None and event in ("failure", "output", "success", "recovery"),
        digest_group="jobs" if task_event.is_trusted else f"jobs of {task.user}",  # so that they crowd out no others
        digest_lines=[_digest_line(event, task_event, subject or headline, message)] if is_digested else [],
    )


def _verb(event: str, task_event: TaskEvent) -> str:
    if change := task_event.change:
        is_well = change.is_mended and not change.others
        end = "has recovered from being {}" if is_well else "is no longer {}"
        forms = {"start": "is {}", "reminder": "is still {}", "end": end}
        return forms[change.news.kind].format(change.news.state)
    return "timed out" if event == "failure" and task_event.task.status == Status.TIMEOUT else _VERBS[event]


def _digest_line(event: str, task_event: TaskEvent, subject: str, message: str | None) -> DigestLine:
    task = task_event.task
    text = one_line(subject) + (f": {one_line(detail)}" if (detail := message or task.error) else "")
    verb = re.sub("^has ", "have ", re.sub("^is ", "are ", _verb(event, task_event)))
    mixed = "have left a bad state" if event == "recovery" else "need attention"
    return DigestLine(job_of(task), text, f"jobs {verb} on {task.node}", f"jobs {mixed} on {task.node}")


def _pushes_starts(notifier: Notifier) -> bool:
    return bool(notifier.pushgateway) and "start" in notifier.events


def _pushes_outcomes(notifier: Notifier) -> bool:
    is_never_quiet = notifier.after_failures == 1 and not notifier.remind
    return bool(notifier.pushgateway) and is_never_quiet and {"success", "failure"} <= set(notifier.events)


def _figures_to_push(task_event: TaskEvent, notifier: Notifier) -> Figures | None:
    """Returns a copy of the job's figures, without any that the notifier's events could not keep true."""
    if not (notifier.pushgateway and (figures := task_event.figures)):
        return None
    series = figures.series.copy()
    series.pop("gauges", None)
    series.pop("exported_by", None)
    series.pop("open_failures", None)
    # Each node has its own totals, and the nodes share one group in the gateway.
    series["totals"] = {} if task_event.task.run_on_vip else dict(series.get("totals", {}))
    # The gateway may hear of the next run only when that has ended, or has had its turn at the lock.
    longest_run = task_event.longest_delay + (figures.stuck_after or stuck_after(series))
    slack = 0 if _pushes_starts(notifier) and task_event.task.user else longest_run
    next_run = figures.next_run and figures.next_run + slack
    if _pushes_starts(notifier):
        return Figures(series, figures.running_since, next_run, figures.stuck_after)
    return Figures(series, [], next_run if _pushes_outcomes(notifier) else None, figures.stuck_after)


def _default_message(task_event: TaskEvent) -> str:
    task = task_event.task
    fields = {
        "Job": task.name,
        "Instance": task.instance,
        "Description": task_event.description,
        "Host": task.node,
        "User": task.user,
    }
    details = _state_details(task_event, task_event.change) if task_event.change else _run_details(task_event)
    return "\n".join(f"{name}: {value}" for name, value in (fields | details).items() if value)


def _state_details(task_event: TaskEvent, change: StateChange) -> dict[str, str | None]:
    task, finding = task_event.task, change.news.finding
    return {
        "State": change.news.state if finding else f"no longer {change.news.state}",
        "Since": _local(finding.since, task_event.timezone) if finding else None,
        "Reason": finding.reason if finding else None,
        **{f"Also {each.state}": each.reason for each in change.others},
        "To see more": f"checker job show {job_arguments(task.name, task.user)}",
    }


def _run_details(task_event: TaskEvent) -> dict[str, str | None]:
    task, failures = task_event.task, task_event.failures
    if task.status in FAILED:
        count = f" ({failures} failures in a row)" if failures > 1 else ""
    else:
        count = f" ({failures} earlier failure{'s are' if failures > 1 else ' is'} still open)" if failures else ""
    return {
        "Status": task.status + count,
        "Trigger": task.trigger,
        "Started": _local(task.started, task_event.timezone),
        "Ended": _local(task.finished, task_event.timezone),
        "Duration": None if task.duration is None else show_duration(task.duration),
        "Step": task.step if task.error or task_event.question else None,
        "Question": task_event.question,
        "To approve": None if task_event.question is None else f"checker task approve {task.uuid}",
        "Logs": task.log_dir,
        "Error": task.error,
    }


def _local(moment: float | None, zone: str | None) -> str | None:
    if moment is None:
        return None
    shown = datetime.fromtimestamp(moment).astimezone()
    with suppress(OSError, KeyError):  # a zone's file that cannot be read must not cost the alert
        shown = shown.astimezone(ZoneInfo(zone)) if zone else shown
    return shown.strftime("%Y-%m-%d %H:%M:%S %Z")
