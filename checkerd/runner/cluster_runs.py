"""Declares what a runner needs of its cluster. A lone node's runner is given none."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

from checkerd.api.tasks import StartTask
from checkerd.base.stop import Stop
from checkerd.base.task_record import TaskRecord
from checkerd.runner.live_run import Run
from checkerd.store.task import Task

T = TypeVar("T")


class ClusterRuns(Protocol):
    """Reaches the tasks of other nodes. No method waits for the database unless it says so."""

    def sent(self, task_id: str) -> Task | None:
        """Returns the task as it was last known, if this node has sent it to another and still follows it."""

    async def copies(self, task_ids: Sequence[str]) -> dict[str, Task]:
        """Returns those of these tasks that other nodes have, by id. Raises Outage."""

    async def complete_records(self, tasks: Sequence[Task], records: Sequence[TaskRecord]) -> None:
        """Adds to each task's record where it is, and how it is getting on there."""

    async def news_of(self, task: Task) -> Task:
        """Returns the task once it has ended elsewhere or come to this node, however long the database is away."""

    async def retry_on_outage(self, work: Callable[[], Awaitable[T]], run: Run | None) -> T:
        """Returns the result of work that is safe to repeat. While the database is away, `run` shows that it waits."""

    async def confirm(self, run: Run) -> None:
        """Returns once the run is known to be this node's still, and stops it if it is not. A local run always is."""

    async def take_lock(self, run: Run) -> str | None:
        """Waits for the run's cluster lock, or returns the reason to skip the run."""

    async def reason_not_to_wait(self, run: Run) -> str | None:
        """Returns why a run whose node's lock is taken is skipped for those in line for the cluster's, if it is."""

    def pass_on(self, run: Run) -> bool:
        """Sends a run that is about to be skipped after the VIP if it can, and returns whether it did."""

    def cancel_children(self, parent: Run, task_ids: Sequence[str], stop: Stop, *, force: bool) -> None:
        """Stores a cancel for each of these tasks that the parent has sent to another node."""

    async def await_children(self, parent: Run, task_ids: Sequence[str]) -> None:
        """Returns once each of those has ended or is out of reach."""

    async def send_retry(self, failed: Task, from_step: str | None, origin: StartTask) -> str | None:
        """Sends a retry to the node where it belongs and returns its id, or returns None if that is this node."""

    async def state_for_retry(self, failed: Task) -> tuple[Task, dict[str, bytes]]:
        """Returns another node's task and its checkpoint as that node signed them. Raises Refused."""

    async def claim_retry(self, failed: Task, retry_id: str, from_step: str | None) -> None:
        """Tells the cluster that the task is being retried. Raises Refused if another node was first."""
