"""Defines what a daemon and a supervisor say to each other: a command's spec, its outcome, and the messages.

All cross from one version of checkerd to the next in an upgrade: add keys, and never change one.
A spec's text may hold the surrogates U+DC80 to U+DCFF, which stand for raw bytes, so encode it with `os.fsencode`.
"""

import json
from typing import Literal, NotRequired, TypedDict

# `timeout` is the command's own limit and `deadline` the run's.
CommandStop = Literal["timeout", "deadline", "cancelled", "interrupted"]
SILENCE_LIMIT = 300.0  # of a web server, for a request with no timeout
NAMED_SURVIVORS = 10
QUOTED_STDOUT = 500  # how much of its end an outcome holds


class Remote(TypedDict):
    destination: str
    port: int | None
    sockets: str  # the folder for shared connections


class WebRequest(TypedDict):
    method: str
    url: str
    headers: dict[str, str]
    body: str | None
    statuses: list[int]
    redirects: NotRequired[bool]


class CommandSpec(TypedDict):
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
    slot: NotRequired[int]  # of the proof that it has not started
    stdin: NotRequired[str]
    exit_codes: NotRequired[list[int]]
    marker: NotRequired[str]
    secrets: NotRequired[list[str]]  # masked in the logs, and not in what is captured
    hides_stdout: NotRequired[bool]
    remote: NotRequired[Remote]
    request: NotRequired[WebRequest]  # in place of `argv`
    survivors: NotRequired[list[int]]  # pids that a killed supervisor left: hold the lock for them, and start nothing


class Outcome(TypedDict, total=False):
    status: int  # the exit status, or minus the signal
    stopped: CommandStop
    not_started: str
    stdout_tail: str
    stderr_tail: str
    is_accepted: bool  # by `exit_codes`
    lacks_marker: bool
    out_of_reach: bool  # the connection ended before the remote command was seen to
    captured: int
    capture_error: str
    log_error: str
    log_sizes: dict[str, int]  # where its output ends, for each stream that it wrote to
    survivors: int  # processes that SIGKILL did not end
    survivor_names: list[str]  # of the first few, each as "pid (name)"
    seconds: float
    ended_at: float  # on the monotonic clock
    cpu_seconds: float
    max_rss_bytes: int


class KeptLock(TypedDict):
    """Says that a supervisor keeps a run's lock for processes that could not be ended."""

    log_dir: str  # identifies the run
    work: int  # the `call_checksum`
    text: str  # the `survivors_text`


class ToSupervisor(TypedDict, total=False):
    run: CommandSpec  # the run's lock comes with it
    stop: str | None  # a call's id


class FromSupervisor(TypedDict, total=False):
    running: str | None  # greets a new owner with the call's id; the run's lock comes with it
    outcome: Outcome
    reusable: bool
    hold: KeptLock


def call_checksum(spec: CommandSpec) -> int:
    """Returns a number that is the same for each attempt at one call."""
    from zlib import crc32  # here, to spare the wrapper's start-up

    parts = [spec.get(key) for key in ("argv", "env", "workdir", "user", "stdin", "remote")]
    return crc32(json.dumps(parts, sort_keys=True).encode())


def has_succeeded(outcome: Outcome) -> bool:
    is_cut_off = "stopped" in outcome or "not_started" in outcome or "lacks_marker" in outcome
    return outcome.get("is_accepted", outcome.get("status") == 0) and not is_cut_off


def survivors_text(outcome: Outcome) -> str:
    """Returns what an error says of the processes that could not be ended, or nothing if there are none."""
    if not (count := outcome.get("survivors")):
        return ""
    text = f"{count} of its processes could not be ended and {'is' if count == 1 else 'are'} still running"
    return f"{text}: {', '.join(names)}" if (names := outcome.get("survivor_names")) else text


def is_wanted(status: int, statuses: list[int]) -> bool:
    return status in (statuses or range(200, 300))
