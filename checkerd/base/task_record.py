"""Defines a task's record: what the command line, the API, `@run` and notifiers show of it."""

from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from checkerd.base.status import Status

# A record holds plain text, since filters go by the exact type of a value. The API's description lists the choices.
if TYPE_CHECKING:
    StatusName = str
else:
    StatusName = Literal[*map(str, Status)]


class Approval(TypedDict):
    step: str | None
    by: str
    at: str


class TaskRecord(TypedDict):
    """Describes one run. Times are ISO 8601, in UTC."""

    task_uuid: str
    task_name: str
    task_status: StatusName
    step: str | None
    task_steps_total: int
    run_error: str | None
    task_message: str | None
    waiting_for: str | None
    question: str | None
    approvals: list[Approval]
    vars: dict[str, Any]
    trigger: str
    requested_by: str | None
    user: str | None
    instance: str | None
    parent_uuid: str | None
    retry_of: str | None
    run_on_vip: bool
    run_on_node: str | None
    node_silent: bool
    worker_node: str | None
    on_other_node: NotRequired[bool]
    can_be_given_up: NotRequired[bool]
    log_copy: NotRequired[str | None]
    created_at: str
    updated_at: str
    started_at: str | None
    finished_at: str | None
    duration_seconds: float | None
    log_dir: str | None


def local_log_folder(record: TaskRecord) -> str | None:
    """Returns where this node has the run's logs. Another node's `log_dir` would be nothing here, or something else."""
    return record.get("log_copy") if record.get("on_other_node") else record["log_dir"]
