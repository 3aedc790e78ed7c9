"""A task: the stored record of one run."""

import time
from functools import lru_cache

import msgspec

from checkerd.language.values import Json

UNFINISHED = ("PENDING", "RUNNING")
FAILED = ("ERROR", "TIMEOUT")


class Task(msgspec.Struct, kw_only=True, omit_defaults=True):
    seq: int  # orders tasks whatever the clock does: microseconds at creation, raised above the last one's
    uuid: str
    name: str
    status: str
    trigger: str
    node: str
    steps_total: int
    created: float
    updated: float
    started: float | None = None
    finished: float | None = None
    parent: str | None = None
    values: dict[str, Json] = {}  # of the public variables, at the start
    instance: str = ""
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
    retry_of: str | None = None
    retried_as: str | None = None
    # These are on the steady clock.
    start_at: float = 0
    queued_at: float | None = None
    began_at: float | None = None
    duration: float | None = None

    def record(self, waiting_for: str | None = None) -> dict[str, Json]:
        """What users see."""
        return {
            "task_uuid": self.uuid,
            "task_name": self.name,
            "task_status": self.status,
            "step": self.step,
            "task_steps_total": self.steps_total,
            "run_error": self.error,
            "task_message": self.message,
            "run_on_vip": self.run_on_vip,
            "run_on_node": self.run_on_node,
            "worker_node": self.node,
            "created_at": iso_time(self.created),
            "updated_at": iso_time(self.updated),
            "started_at": iso_time(self.started),
            "finished_at": iso_time(self.finished),
            "duration_seconds": self.duration,
            "trigger": self.trigger,
            "parent_uuid": self.parent,
            "retry_of": self.retry_of,
            "instance": self.instance or None,
            "vars": self.variables or self.values,
            "waiting_for": waiting_for,
            "log_dir": self.log_dir,
        }


def iso_time(moment: float | None) -> str | None:
    if moment is None:
        return None
    second, millisecond = divmod(int(moment * 1000), 1000)
    return f"{_iso_second(second)}.{millisecond:03}Z"


@lru_cache(maxsize=256)
def _iso_second(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
