"""Defines the operations that show and acknowledge a job's health."""

import shlex
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from checkerd.api.operation import Attributed, Operation

StateName = Literal["stuck", "failing", "overdue", "broken", "needs-approval", "paused"]
JobKind = Literal["procedure", "wrapped"]
LONGEST_NOTE = 1000


class StateRecord(TypedDict):
    """Describes a state that holds. Only a cluster names the node."""

    state: StateName
    since: str
    reason: str
    instance: str | None
    task_uuid: str | None
    node: NotRequired[str]


class HealthRecord(TypedDict):
    """Describes a job's health. Its states are the worst first, and there are none if it is ok."""

    name: str
    kind: JobKind
    user: str | None
    states: list[StateRecord]
    needs_attention: bool
    for_another_node: bool


class FailureRecord(TypedDict):
    """Describes the open failures at one step with the same values, by the latest of them."""

    count: int
    instance: str | None
    vars: dict[str, Any]
    step: str | None
    run_error: str
    first_at: str
    first_task_uuid: str
    last_at: str
    task_uuid: str


class AcknowledgementRecord(TypedDict):
    at: str
    by: str
    note: str | None


class HealthDetails(HealthRecord):
    """Adds this node's open failures, the newest first, and the commands that help."""

    description: str | None
    failing_since: str | None
    open_failures: list[FailureRecord]
    more_failures: int
    acknowledged: AcknowledgementRecord | None
    last_status: str | None
    last_run_at: str | None
    last_missed: str | None
    next_run_at: str | None
    next_commands: list[str]


class ListHealth(Operation[list[HealthRecord]]):
    op = "health.list"
    states: Sequence[StateName | Literal["ok"]] = ()
    tags: Sequence[str] = ()
    only_this_node: bool = False


class ShowHealth(Operation[HealthDetails]):
    op = "health.show"
    name: str
    user: str | None = None


class Acknowledge(Attributed[HealthDetails]):
    op = "health.acknowledge"
    name: str
    user: str | None = None
    note: str | None = None


def job_arguments(name: str, user: str | None = None) -> str:
    """Returns the words that name the job at the end of a `checker` command, quoted for a shell."""
    whose = f"--user {shlex.quote(user)} " if user else ""
    return f"{whose}{'-- ' * name.startswith('-')}{shlex.quote(name)}"
