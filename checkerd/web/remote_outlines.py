"""Reads the steps of other nodes' runs. They are cached, since each takes a copy out of the database."""

from collections.abc import Callable

from checkerd.api.jobs import RunSummary
from checkerd.base.errors import Refused
from checkerd.base.status import UNFINISHED
from checkerd.base.task_record import TaskRecord, local_log_folder
from checkerd.web.timeline import StepRun, read_timeline

_MOST_KEPT = 1000
_kept: dict[str, list[StepRun]] = {}


def remote_outline(run: RunSummary, show_task: Callable[[str], TaskRecord]) -> list[StepRun]:
    """Returns the steps of a run that has ended, and none before that."""
    if not run["log_dir"] or run["task_status"] in UNFINISHED:
        return []
    if (steps := _kept.get(run["task_uuid"])) is None:
        try:
            task = show_task(run["task_uuid"])
        except Refused:  # it has just been pruned, or the database has gone away
            return []
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        timeline = read_timeline(
            local_log_folder(task), task["user"], task["task_status"], task["step"], is_outline=True
        )
        steps = _kept[run["task_uuid"]] = timeline["steps"]
    return steps
