"""A wrapped job's report as a task and an occasion, the same for the daemon and the wrapper."""

from checkerd.control.report import Report
from checkerd.notify.events import Occasion
from checkerd.store.task import Task


def occasion_of(report: Report, user: str, node: str) -> Occasion:
    has_run = report["status"] != "SKIPPED"
    task = Task(
        seq=0,
        uuid=report["task"],
        name=report["name"],
        user=user,
        status=report["status"],
        trigger="wrap",
        node=node,
        steps_total=1,
        created=report["started"],
        updated=report["finished"] or report["started"],
        started=report["started"] if has_run else None,
        finished=report["finished"],
        duration=report["duration"],
        error=report["error"],
        log_dir=report["log_dir"],
    )
    return Occasion(
        task=task,
        description=report["command"],
        failures_before=report["failures_before"],
        failures=report["series"].get("consecutive_failures", 0),
        has_output=report["has_output"],
        is_count_lost=not report["is_count_kept"],
        subject=report["subject"],
        missed_because=report["missed_because"],
    )
