"""Defines a task, which is the stored record of one run."""

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from checkerd.base.ids import new_task_id
from checkerd.base.status import Status, Trigger
from checkerd.base.task_record import Approval, TaskRecord
from checkerd.base.times import iso_time
from checkerd.health.facts import Work
from checkerd.language.values import Json, shorten, to_text


class TaskSummary(msgspec.Struct):
    """Holds the little of a task that a chart needs."""

    uuid: str
    status: Status
    created: float
    started: float | None = None
    duration: float | None = None
    instance: str = ""
    step: str | None = None
    error: str | None = None
    log_dir: str | None = None
    node: str = ""
    is_copy: bool = False


class RunResult(NamedTuple):
    """Holds what a run leaves besides its task. A task that had no run has the defaults."""

    gauges: dict[str, Json] = {}
    cut_short: Mapping[str, str] = {}  # by each step that did not get to its action: the stage that it got to
    failed_at: tuple[str | None, str] = None, "action"  # a step's key, and a stage


class QueueEntry(msgspec.Struct, omit_defaults=True):
    """Holds what the node that takes a task from the cluster's queue needs besides its values."""

    destination: str  # a node's uuid, or the word for the VIP's holder
    starts_at: float | None = None  # in place of the start delay
    ending: tuple[Status, str] | None = None  # the status and error of a task that is only to be recorded
    sender: str = ""  # a node's uuid


class Task(msgspec.Struct, kw_only=True, omit_defaults=True):
    seq: int  # orders tasks whatever the clock does: microseconds at creation, raised above the last one's
    uuid: str
    name: str
    status: Status
    trigger: Trigger
    node: str
    steps_total: int
    created: float
    updated: float
    started: float | None = None
    finished: float | None = None
    user: str | None = None  # only a wrapped job has one
    parent: str | None = None
    values: dict[str, Json] = {}  # of the public variables, at the start, with secrets masked
    sealed: bytes | None = None  # for a run with secrets: those values as they are, and the secrets in them
    instance: str = ""
    values_key: str = ""  # a digest of the values, unless they are the defaults
    is_off_schedule: bool = False  # it shares a series with a schedule that runs with other values
    run_on_node: str | None = None
    run_on_vip: bool = False
    step: str | None = None
    error: str | None = None
    message: str | None = None
    variables: dict[str, Json] = {}
    log_dir: str | None = None
    cpu_seconds: float = 0
    max_rss_bytes: int = 0
    lock: str | None = None
    cancelled: str | None = None
    is_given_up: bool = False  # and counted as failed, by another node while this one was silent
    is_forced: bool = False  # the cancel takes in `finally`
    requested_by: str | None = None
    approvals: list[Approval] = []
    scheduled_at: float | None = None  # its tick
    is_excused: bool = False  # it was skipped, and not meant to run
    retry_of: str | None = None
    retried_as: str | None = None
    from_step: str | None = None
    carried_over: dict[str, float] = {}  # by each step that this retry does not repeat: when the run that did it ended
    queue_entry: QueueEntry | None = msgspec.field(default=None, name="posting")  # until a node has taken it up
    was_queued: bool = False  # it came through the cluster's queue
    has_sent: bool = False  # it, or a task that it retries, may have a child on another node
    is_copy: bool = False  # it is not in this node's store, so its paths and values are only the database's word
    # These are on the steady clock, and the other times on the wall clock.
    steady_due: float = msgspec.field(default=0, name="start_at")  # the end of the start delay
    steady_queued: float | None = msgspec.field(default=None, name="queued_at")
    steady_started: float | None = msgspec.field(default=None, name="began_at")
    steady_waiting_since: float | None = None  # for a lock, a slot or an approval, after its start
    waited: float = 0  # in such waits that are over, and for a daemon
    replaced_seconds: float = 0  # how long the runs that it replaces had worked, which counts toward `stuck`
    duration: float | None = None

    @classmethod
    def stand_in(cls, name: str, status: Status, trigger: Trigger, node: str, **fields: Any) -> "Task":
        """Returns a task that no runner made: it is new unless `fields` say otherwise, and has no place in history."""
        now = time.time()
        fields = {"seq": 0, "uuid": new_task_id(), "steps_total": 0, "created": now, "updated": now, **fields}
        return cls(name=name, status=status, trigger=trigger, node=node, **fields)

    @property
    def history_name(self) -> str:
        """Returns the name that it is stored under. No procedure's has a slash, so no user's job can pass for one."""
        return f"{self.name}/{self.user}" if self.user else self.name

    @property
    def work(self) -> Work:
        return Work(self.instance, self.values_key)

    def worked(self, steady_now: float) -> float:
        """Returns the seconds that count toward `stuck` so far."""
        if not self.steady_started:
            return self.replaced_seconds
        return (self.steady_waiting_since or steady_now) - self.steady_started - self.waited + self.replaced_seconds

    @property
    def is_placed(self) -> bool:
        return bool(self.run_on_node or self.run_on_vip)

    @property
    def ending(self) -> str:
        """Says which run this is and how it ended, for the error of a task that waited for it."""
        values = ", ".join(f"{name}={shorten(to_text(value), 100)}" for name, value in self.values.items())
        run = f"'{self.name}'{f' with {values}' if values else ''} ({self.uuid})" if self.name else f"task {self.uuid}"
        return f"{run} ended in {self.status}: {shorten(self.error or '', 4000)}"

    def row(self) -> tuple[int, str, str, str, float, bytes]:
        return self.seq, self.uuid, self.history_name, self.status, self.created, msgspec.json.encode(self)

    def summary(self) -> TaskSummary:
        return msgspec.convert(self, TaskSummary, from_attributes=True)

    def labels(self) -> dict[str, str]:
        extra = {"user": self.user, "procedure_instance": self.instance}
        own = {"procedure": self.name, "runner": "wrap" if self.user else "daemon"}
        return own | {name: value for name, value in extra.items() if value}

    def record(self) -> TaskRecord:
        """Returns what users see, as plain JSON: filters go by the exact type of a value."""
        return {
            "task_uuid": self.uuid,
            "task_name": self.name,
            "task_status": str(self.status),
            "step": self.step,
            "task_steps_total": self.steps_total,
            "run_error": self.error,
            "task_message": self.message,
            "run_on_vip": self.run_on_vip,
            "run_on_node": self.run_on_node,
            "worker_node": self.node or None,
            "node_silent": False,
            "created_at": iso_time(self.created),
            "updated_at": iso_time(self.updated),
            "started_at": iso_time(self.started),
            "finished_at": iso_time(self.finished),
            "duration_seconds": self.duration,
            "trigger": str(self.trigger),
            "user": self.user,
            "requested_by": self.requested_by,
            "approvals": self.approvals,
            "parent_uuid": self.parent,
            "retry_of": self.retry_of,
            "instance": self.instance or None,
            "vars": self.variables or self.values,
            "waiting_for": None,
            "question": None,
            "log_dir": self.log_dir,
        }
