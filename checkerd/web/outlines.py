"""The steps of other nodes' runs. They are remembered, since each takes a copy out of the database."""

from collections.abc import Callable

from checkerd.base.errors import Refused
from checkerd.base.status import UNFINISHED
from checkerd.web.logs import folder_of
from checkerd.web.records import Glimpse, StepRun, Task
from checkerd.web.timeline import read_timeline

_MOST_KEPT = 1000
_kept: dict[str, list[StepRun]] = {}


def outline_from_afar(run: Glimpse, show_task: Callable[[str], Task]) -> list[StepRun]:
    """Empty until the run has ended."""
    if not run["log_dir"] or run["task_status"] in UNFINISHED:
        return []
    if (steps := _kept.get(run["task_uuid"])) is None:
        try:
            task = show_task(run["task_uuid"])
        except Refused:  # it has just been pruned, or the database has gone away
            return []
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        timeline = read_timeline(folder_of(task), task["user"], task["task_status"], task["step"], is_outline=True)
        steps = _kept[run["task_uuid"]] = timeline["steps"]
    return steps
