"""Defines what the daemon can be asked, for every program that asks. A handler's signature gives the arguments."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Self


class Traits(NamedTuple):
    starts_task: bool = False  # the caller chooses the new task's id, so that asking twice starts one
    needs_caller: bool = False  # it changes a task, and records who asked
    is_endless: bool = False  # it answers when something ends, so it has no time limit and ends with its client


NO_TRAITS = Traits()


class Operation(StrEnum):
    """Lists the operations by their names on the control socket."""

    traits: Traits

    def __new__(cls, name: str, traits: Traits = NO_TRAITS) -> Self:
        member = str.__new__(cls, name)
        member._value_, member.traits = name, traits
        return member

    STATUS = "status"
    RELOAD = "reload"
    JOB_LIST = "job.list"
    JOB_SHOW = "job.show"
    JOB_SOURCE = "job.source"
    NODE_LIST = "node.list"
    NODE_FORGET = "node.forget"
    PROCEDURE_LIST = "procedure.list"
    PROCEDURE_SHOW = "procedure.show"
    PROCEDURE_EXECUTE = "procedure.execute", Traits(starts_task=True)
    PROCEDURE_SCHEDULE = "procedure.schedule"
    PROCEDURE_UNSCHEDULE = "procedure.unschedule"
    PROCEDURE_NEXT = "procedure.next"
    PROCEDURE_PAUSE = "procedure.pause"
    PROCEDURE_RESUME = "procedure.resume"
    TASK_LIST = "task.list"
    TASK_SHOW = "task.show"
    TASK_SHOW_SEVERAL = "task.show-several"
    TASK_WAIT = "task.wait", Traits(is_endless=True)
    TASK_CANCEL = "task.cancel", Traits(needs_caller=True)
    TASK_APPROVE = "task.approve", Traits(needs_caller=True)
    TASK_GIVE_UP = "task.give-up", Traits(needs_caller=True)
    TASK_RETRY = "task.retry", Traits(starts_task=True)
    TASK_RESCHEDULE = "task.reschedule", Traits(starts_task=True)


_TRAITS: dict[str, Traits] = {operation: operation.traits for operation in Operation}


def traits_of(name: str) -> Traits:
    """Returns the traits of the operation with this name. Any other name has none."""
    return _TRAITS.get(name, NO_TRAITS)


def tasks_named(arguments: Mapping[str, Any]) -> list[str]:
    """Returns the arguments that refer to tasks: ids, starts of ids, or procedures' names."""
    return list(arguments.get("tasks") or ([arguments["task"]] if "task" in arguments else []))


def pinned(operation: str, arguments: Mapping[str, Any], records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Returns the arguments whose meaning could change, in a form that means the same when it is asked again.

    `records` are those of `tasks_named`, in order.
    """
    if "tasks" in arguments:
        return {"tasks": [record["task_uuid"] for record in records]}
    if not records:
        return {}
    (record,) = records
    if operation == Operation.TASK_APPROVE and record["question"] is not None:
        return {"task": record["task_uuid"], "step": arguments["step"] or record["step"]}
    return {"task": record["task_uuid"]}
