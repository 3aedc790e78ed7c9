"""What a supervisor is asked to do, and what came of it.

Both cross from one version of checkerd to the next in an upgrade: add keys, and never change one.
"""

from typing import Literal, TypedDict

# `timeout` is the command's own limit and `deadline` the run's.
StopReason = Literal["timeout", "deadline", "cancelled", "interrupted"]


class Order(TypedDict):
    id: str
    argv: list[str]
    env: dict[str, str]
    workdir: str | None
    user: str | None
    log_dir: str
    max_log_size: int
    capture: bool
    timeout: float | None
    deadline: float | None  # on the monotonic clock, which all processes share
    kill_after: float


class Outcome(TypedDict, total=False):
    status: int  # the exit status, or minus the signal
    stopped: StopReason
    not_started: str
    stderr_tail: str
    captured: int
    capture_error: str
    log_error: str
    log_sizes: dict[str, int]  # where its output ends, for each stream that it wrote to
    survivors: int  # processes that SIGKILL did not end
    seconds: float
    ended_at: float  # on the monotonic clock
    cpu_seconds: float
    max_rss_bytes: int
