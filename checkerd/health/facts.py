"""Defines all that is known of a job when it is judged. Its times are all on one clock."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from checkerd.health.failures import OpenFailure


class Work(NamedTuple):
    """Tells apart what runs do. `key` is a digest of the public values, and empty if they are the defaults."""

    instance: str
    key: str

    def is_same_as(self, other: "Work") -> bool:
        return self.key == other.key or bool(self.instance and self.instance == other.instance)


PLAIN_WORK = Work("", "")  # of a run with the default values and no instance


class Tick(NamedTuple):
    """Describes a schedule's first tick that has had no run and no excuse. It may be still to come."""

    work: Work
    at: float
    could_start_at: float  # with its start delay, once there was a daemon to start it
    is_owed: bool = False  # it was seen to fall due
    cause: str | None = None


class QueuedRun(NamedTuple):
    task: str
    work: Work
    since: float
    waiting_for: str
    period: float | None  # of its schedule


class StartedRun(NamedTuple):
    task: str | None
    instance: str
    working_since: float  # its start, moved on by the time that it has spent waiting
    stuck_after: float
    step: str | None = None
    waiting_since: float | None = None  # for a lock, a slot or an approval
    question: str | None = None


class FileError(NamedTuple):
    error: str
    since: float


class PauseFacts(NamedTuple):
    since: float
    until: float | None
    reason: str | None
    by: str | None


class JobFacts(NamedTuple):
    failures: Mapping[str, list[OpenFailure]] = {}  # by instance
    started: Sequence[StartedRun] = ()
    queued: Sequence[QueuedRun] = ()
    ticks: Sequence[Tick] = ()
    late_after: float | None = None
    expect_success: float | None = None
    expected_since: Mapping[str, float] = {}  # by instance: when the wait for a success began
    acknowledged_at: float = 0
    file_error: FileError | None = None
    pause: PauseFacts | None = None
