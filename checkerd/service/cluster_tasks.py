"""Declares what the operations on tasks need of the cluster. A lone node's are given none."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from checkerd.api.tasks import StartTask
from checkerd.base.status import Trigger
from checkerd.base.stop import Stop
from checkerd.language.values import Json
from checkerd.store.task import Task


class StartRequest(NamedTuple):
    """Says what a new task is to do. With no `delay`, the procedure's own applies."""

    name: str
    values: Mapping[str, Json]
    trigger: Trigger
    delay: float | None = None
    secrets: Sequence[str] = ()


class ClusterTasks(Protocol):
    """Carries out what is asked about a task that is not on this node. Each method may raise Outage."""

    async def send(self, wanted: StartRequest, origin: StartTask) -> str | None:
        """Sends a new task to the node where it belongs and returns its id, or returns None if that is this node."""

    async def delay_of(self, task_id: str) -> str | None:
        """Gives a task that was just sent a moment to reach the queue, and returns a warning if it has not."""

    async def copy_output(self, task: Task) -> str | None:
        """Returns a folder on this node that has the end of the finished task's logs, if they are kept."""

    async def is_in_finally(self, task: Task) -> bool: ...

    async def cancel(self, task: Task, stop: Stop, *, force: bool) -> None: ...

    async def approve(self, task: Task, step: str, who: str) -> Task:
        """Returns the task once its node has taken the approval."""

    async def give_up(self, task: Task, who: str) -> Task | None:
        """Ends a task that a silent node holds and returns it, or returns None for any other."""
