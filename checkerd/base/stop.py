"""Defines why a run can be stopped before its steps are over."""

from enum import StrEnum
from typing import NamedTuple

from checkerd.base.status import Status


class StopReason(StrEnum):
    """Names why a run was stopped, by the type that its `run_error` starts with."""

    CANCELLED = "Cancelled"
    TIMEOUT = "Timeout"
    DEADLOCK = "Deadlock"
    VIP_LOST = "VipLost"
    UNAPPROVED = "Unapproved"
    INTERRUPTED = "Interrupted"
    LOAD_ERROR = "LoadError"
    REFUSED = "Refused"
    INTERNAL_ERROR = "InternalError"


class Stop(NamedTuple):
    """Asks that a run end early. It is stored, and sent to other nodes, as its `error`."""

    reason: StopReason
    message: str = ""

    @classmethod
    def from_error(cls, error: str) -> "Stop":
        reason, _, message = error.partition(": ")
        return cls(StopReason(reason), message)

    @property
    def error(self) -> str:
        return f"{self.reason}: {self.message}"

    @property
    def status(self) -> Status:
        statuses = {StopReason.CANCELLED: Status.CANCELLED, StopReason.TIMEOUT: Status.TIMEOUT}
        return statuses.get(self.reason, Status.ERROR)


def cancelled(message: str) -> Stop:
    return Stop(StopReason.CANCELLED, message)
