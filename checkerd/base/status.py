"""Defines what a task's status can be, and what can ask for a run."""

from enum import StrEnum


class Status(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUCCESS = "SUCCESS"
    ERROR = "ERROR"
    TIMEOUT = "TIMEOUT"
    CANCELLED = "CANCELLED"
    SKIPPED = "SKIPPED"
    MISSED = "MISSED"


UNFINISHED = (Status.PENDING, Status.RUNNING)
FAILED = (Status.ERROR, Status.TIMEOUT)


class Trigger(StrEnum):
    MANUAL = "manual"
    RUN = "run"
    SCHEDULE = "schedule"
    CATCHUP = "catchup"
    SYSTEMD = "systemd"
    PROCEDURE = "procedure"
    RESCHEDULE = "reschedule"
    RETRY = "retry"
    WRAP = "wrap"
    # These are for records of tasks that never ran, and are not stored.
    TEST = "test"
    NOTIFY_TEST = "checker notify test"
    DAEMON = "daemon"
    UNKNOWN = ""

    @classmethod
    def _missing_(cls, value: object) -> "Trigger":
        """Keeps any other word as it is, since another version may have stored it."""
        other = str.__new__(cls, value)
        other._name_ = other._value_ = str(value)
        return other


TICKS = (Trigger.SCHEDULE, Trigger.CATCHUP)
# Nobody waits for these. A timer of the admin's own can start checkerd-run@.
DUE = (*TICKS, Trigger.SYSTEMD)
