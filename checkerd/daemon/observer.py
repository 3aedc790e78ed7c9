"""What the daemon does when a task starts and ends: it counts it and logs it."""

from collections.abc import Callable

from checkerd.daemon.log import log
from checkerd.metrics.ledger import Ledger
from checkerd.store.task import FAILED, Task


class DaemonObserver:
    def __init__(self, ledger: Ledger, on_end: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._on_end = on_end

    def task_started(self, task: Task) -> None:
        self._ledger.task_started(task)
        log.info("task running", procedure=task.name, task=task.uuid, trigger=task.trigger)

    def task_ended(self, task: Task) -> None:
        self._ledger.task_ended(task)
        self._on_end(task.name)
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
