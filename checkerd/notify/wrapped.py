"""Turns a wrapped job's report into a task and its event, alike for the daemon and the wrapper."""

from msgspec.structs import replace

from checkerd.api.report import Report
from checkerd.base.status import Status, Trigger
from checkerd.language.notifiers import Notifier
from checkerd.notify.events import TaskEvent, write_notice
from checkerd.notify.notice import Figures, Notice
from checkerd.store.task import Task


def task_event_of(report: Report, user: str, node: str) -> TaskEvent:
    state = report["state"]
    series, running = state.get("series", {}), list(state.get("running", {}).values())
    has_run = report["status"] != Status.SKIPPED
    task = Task.stand_in(
        report["name"],
        report["status"],
        Trigger.WRAP,
        node,
        uuid=report["task"],
        user=user,
        steps_total=1,
        created=report["started"],
        updated=report["finished"] or report["started"],
        started=report["started"] if has_run else None,
        finished=report["finished"],
        duration=report["duration"],
        error=report["error"],
        log_dir=report["log_dir"],
    )
    return TaskEvent(
        task=task,
        description=report["command"],
        failures_before=report["failures_before"],
        failures=series.get("consecutive_failures", 0),
        has_mended=True,
        has_output=report["has_output"],
        is_count_lost=not report["is_count_kept"],
        subject=report["subject"],
        missed_because=report["missed_because"],
        figures=Figures(series, running, state.get("next_run"), state.get("stuck_after")),
    )


def could_vouch_for_another(notice: Notice, task_event: TaskEvent, notifier: Notifier) -> bool:
    """Returns whether it would report a success to a dead-man's switch that cannot tell whose job it is from."""
    if not notice.is_healthy or not notifier.zabbix:
        return notice.is_healthy and bool(notifier.healthchecks)
    as_roots = replace(task_event, task=replace(task_event.task, user="root"))
    return write_notice(notice.event, as_roots, notifier).item == notice.item
