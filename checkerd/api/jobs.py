"""Defines the operations that show how jobs stand: procedures and wrapped jobs alike."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from checkerd.api.health import StateRecord
from checkerd.api.operation import Operation
from checkerd.api.procedures import ScheduleRecord, VariableRecord
from checkerd.base.task_record import StatusName

# The words of `health`, but for needs-approval, with one more for a job that has a run under way.
JobState = Literal["stuck", "failing", "overdue", "broken", "approval", "running", "paused"]


class RunSummary(TypedDict):
    """Describes a task in brief. The duration of one that is running is the time so far."""

    task_uuid: str
    task_status: StatusName
    created_at: str
    duration_seconds: float | None
    instance: str | None
    step: str | None
    run_error: str | None
    log_dir: str | None
    worker_node: NotRequired[str | None]
    on_other_node: NotRequired[bool]


class JobRecord(TypedDict):
    """Describes a procedure or, with a user, a wrapped job. Runs are newest first. Only a cluster names nodes."""

    name: str
    user: str | None
    description: str | None
    tags: Sequence[str]
    states: Sequence[JobState]
    health: list[StateRecord]
    for_another_node: bool
    error: str | None
    failure: RunSummary | None
    failing_instances: int
    approval: dict[str, str] | None
    last_status: StatusName | None
    last_task_uuid: str | None
    last_run_at: str | None
    next_run_at: str | None
    runs: list[RunSummary]
    instance: NotRequired[str]
    node: NotRequired[str]
    nodes: NotRequired[list[str]]
    nodes_by_state: NotRequired[dict[str, list[str]]]


class JobList(TypedDict):
    total: int
    counts: dict[str, int]
    tags: list[str]
    jobs: list[JobRecord]


class JobDetails(JobRecord):
    """Adds instances and nodes, and from `vars` on what only a procedure in this node's folder has."""

    instances: list[JobRecord]
    instance_count: int
    by_node: NotRequired[list[JobRecord]]
    is_placed: NotRequired[bool]
    own_error: NotRequired[str | None]  # `error` may be another node's
    vars: NotRequired[dict[str, VariableRecord]]
    steps: NotRequired[list[str]]
    schedules: NotRequired[list[ScheduleRecord]]
    timeout: NotRequired[float | None]
    in_force: NotRequired[bool]
    paused: NotRequired[bool]
    paused_until: NotRequired[str | None]
    pause_reason: NotRequired[str | None]
    paused_by: NotRequired[str | None]


class JobSource(TypedDict):
    path: str
    text: str | None
    withheld: str | None


class ListJobs(Operation[JobList]):
    op = "job.list"
    search: str = ""
    state: JobState | Literal["attention", "needs-approval"] | None = None
    tag: str | None = None
    kind: Literal["procedure", "wrapped"] | None = None
    offset: int = 0
    limit: int = 50


class ShowJob(Operation[JobDetails]):
    op = "job.show"
    name: str
    user: str | None = None
    instance: str | None = None


class ShowSource(Operation[JobSource]):
    op = "job.source"
    name: str
