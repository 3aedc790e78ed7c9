"""Defines the operations that start, show and change tasks."""

from collections.abc import Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from checkerd.api.operation import Answer, Attributed, Caller, Operation
from checkerd.base.status import Trigger
from checkerd.base.task_record import TaskRecord


class Started(TypedDict):
    task_uuid: str
    warning: NotRequired[str]


class AboutTask(Operation[Answer]):
    """Names one task: by its id, by the start of that, or by a procedure's name for its latest run."""

    task: str

    def tasks_named(self) -> list[str]:
        return [self.task]

    def pinned(self, records: Sequence[TaskRecord]) -> dict[str, Any]:
        return {"task": records[0]["task_uuid"]}


class StartTask(Attributed[Started]):
    """Starts a task whose id the caller chooses, so that asking twice starts one."""

    task_id: str | None = None
    parent: str | None = None
    node: str | None = None

    def note_caller(self, caller: Caller) -> None:
        self.task_id, self.parent, self.who = caller.new_id, caller.task, None if caller.task else caller.who


class ExecuteProcedure(StartTask):
    op = "procedure.execute"
    name: str
    values: Mapping[str, Any] = {}
    now: bool = False
    trigger: Trigger = Trigger.MANUAL
    secrets: Sequence[str] = ()

    def note_caller(self, caller: Caller) -> None:
        super().note_caller(caller)
        self.secrets, self.trigger = caller.secrets, Trigger.PROCEDURE if caller.task else self.trigger


class RetryTask(AboutTask[Started], StartTask):
    op = "task.retry"
    from_step: str | None = None


class RescheduleTask(AboutTask[Started], StartTask):
    op = "task.reschedule"
    delay: float | None = None


class ListTasks(Operation[list[TaskRecord]]):
    op = "task.list"
    name: str | None = None
    user: str | None = None  # picks a wrapped job, and an empty one the procedure
    statuses: Sequence[str] = ()
    since: float | None = None
    before: str | None = None  # the last task of the page before
    limit: int = 50
    needs_every_node: bool = False

    def note_caller(self, caller: Caller) -> None:
        """Has a procedure wait out an outage, since it would take this node's tasks for all that there are."""
        self.needs_every_node = caller.task is not None


class ShowTask(AboutTask[TaskRecord]):
    op = "task.show"


class ShowSeveralTasks(Operation[list[TaskRecord]]):
    """Answers with those of these whole ids that are still stored."""

    op = "task.show-several"
    tasks: list[str]


class WaitForTasks(Operation[list[TaskRecord]]):
    op = "task.wait"
    is_endless = True
    tasks: list[str]

    def tasks_named(self) -> list[str]:
        return self.tasks

    def pinned(self, records: Sequence[TaskRecord]) -> dict[str, Any]:
        return {"tasks": [record["task_uuid"] for record in records]}


class CancelTask(AboutTask[TaskRecord], Attributed[TaskRecord]):
    op = "task.cancel"
    force: bool = False
    by: str | None = None  # a cause to name in place of the person


class GiveUpTask(AboutTask[TaskRecord], Attributed[TaskRecord]):
    op = "task.give-up"


class ApproveTask(AboutTask[TaskRecord], Attributed[TaskRecord]):
    op = "task.approve"
    step: str | None = None

    def pinned(self, records: Sequence[TaskRecord]) -> dict[str, Any]:
        """Pins the step too, or asking again could approve the next question."""
        (record,) = records
        return super().pinned(records) | ({} if record["question"] is None else {"step": self.step or record["step"]})
