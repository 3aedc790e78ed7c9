"""Defines the operations on procedures and their schedules."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from checkerd.api.health import StateRecord
from checkerd.api.operation import Attributed, Caller, Operation
from checkerd.base.task_record import StatusName


class ProcedureRecord(TypedDict):
    name: str
    path: str
    error: str | None
    in_force: bool
    description: str | None
    tags: Sequence[str]
    schedule: list[str]
    paused: bool
    paused_until: str | None
    pause_reason: str | None
    paused_by: str | None
    for_another_node: bool
    health: list[StateRecord]
    running: int
    failing: bool
    last_status: StatusName | None
    last_task_uuid: str | None
    last_run_at: str | None
    next_run_at: str | None


class VariableRecord(TypedDict):
    type: str
    visibility: Literal["public", "private"]
    description: str | None
    secret: bool
    choices: Sequence[Any]
    source: str | None
    default: NotRequired[Any]


class ScheduleRecord(TypedDict):
    id: str
    procedure: str
    cron: str | None
    at: str | None
    timezone: str | None
    vars: dict[str, Any]
    stored: bool
    timer: str | None
    next_run_at: str | None


class ProcedureDetails(ProcedureRecord, TypedDict("StepNames", {"steps": Sequence[str], "finally": Sequence[str]})):
    vars: dict[str, VariableRecord]
    timeout: float | None
    schedules: list[ScheduleRecord]


class TickRecord(TypedDict):
    at: str
    schedule: str
    cron: str | None
    vars: dict[str, Any]


class ListProcedures(Operation[list[ProcedureRecord]]):
    op = "procedure.list"
    failed: bool = False
    tags: Sequence[str] = ()


class ShowProcedure(Operation[ProcedureDetails]):
    op = "procedure.show"
    name: str


class AddSchedule(Operation[ScheduleRecord]):
    """Stores a schedule whose id is `schedule`, or comes from its content. Either way, asking twice stores one."""

    op = "procedure.schedule"
    name: str
    cron: str | None = None
    at: float | None = None
    timezone: str | None = None
    values: Mapping[str, Any] = {}
    schedule: str | None = None

    def note_caller(self, caller: Caller) -> None:
        # A run that is resumed works out `--at 10m` anew, so the content would differ.
        self.schedule = caller.new_id[-12:] if caller.task else None


class RemoveSchedule(Operation[ScheduleRecord]):
    op = "procedure.unschedule"
    schedule: str


class ListTicks(Operation[list[TickRecord]]):
    op = "procedure.next"
    name: str
    count: int = 5


class PauseProcedure(Attributed[ProcedureRecord]):
    op = "procedure.pause"
    name: str
    until: float | None = None
    reason: str | None = None


class ResumeProcedure(Operation[ProcedureRecord]):
    op = "procedure.resume"
    name: str
