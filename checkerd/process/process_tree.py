"""Finds and signals the processes that a command started."""

import os
import signal
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple, TypedDict

from checkerd.process.protocol import NAMED_SURVIVORS, Outcome

CALL_VARIABLE = "CHECKERD_CALL"
# Neither has "checkerd" in it, so that `pkill checkerd` leaves running commands alone.
SUPERVISOR_NAME = b"ckd-supervisor"
OUTPUT_READER_NAME = b"ckd-output"
# Children of sudo, and processes stuck in the kernel, outlive SIGKILL.
SIGKILL_WAIT = 5.0
OUT_OF_REACH_WAIT = 0.5
_TICK = 1 / os.sysconf("SC_CLK_TCK")
START_TIME_ERROR = 2 * _TICK  # how much too early /proc may put a process's start


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    started: float
    name: bytes
    ignored: int  # a mask of signals


class TreeFingerprint(TypedDict):
    """Identifies a command's processes if its supervisor is killed. It is stored under the key `traces`."""

    pid: int
    started: tuple[float, float]  # CLOCK_BOOTTIME just before and after
    pipes: list[int]  # the inodes of its stdout and stderr


def living_processes() -> list[Process]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            head, _, rest = file.read(2048).rpartition(b")")
            fields = rest.split()
            # A process whose first thread has exited shows as a zombie while its others run on.
            if fields[0] != b"Z" or int(fields[17]) > 1:
                parent, group, session = map(int, fields[1:4])
                started, name = int(fields[19]) * _TICK, head.partition(b"(")[2]
                found.append(Process(int(pid), parent, group, session, started, name, int(fields[30])))
    return found


def descendants(ancestors: Iterable[int], processes: list[Process]) -> list[Process]:
    children: dict[int, list[Process]] = {}
    for process in processes:
        children.setdefault(process.parent, []).append(process)
    found = [child for pid in ancestors for child in children.pop(pid, ())]
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def send(pid: int, *signals: int) -> None:
    """Signals a process, or a group if `pid` is negative, unless it has gone or `sudo` has put it out of reach."""
    with suppress(ProcessLookupError, PermissionError):
        for number in signals:
            os.kill(pid, number)


def send_to_groups(processes: Iterable[Process], *signals: int) -> None:
    """Signals their groups, which a fork cannot outrun. Pass only a command's, which has its own session."""
    for group in {process.group for process in processes}:
        send(-group, *signals)


def sigkill_wait(pids: Iterable[int]) -> float:
    """Returns how long to wait for these after SIGKILL. Those that it cannot reach may still follow their parent."""
    for pid in pids:
        with suppress(PermissionError, ProcessLookupError):
            os.kill(pid, 0)
            return SIGKILL_WAIT
    return OUT_OF_REACH_WAIT


def as_survivors(pids: Collection[int]) -> Outcome:
    """Returns the part of an outcome that names these as processes that could not be ended."""
    names = []
    for pid in sorted(pids)[:NAMED_SURVIVORS]:
        names.append(str(pid))
        with suppress(OSError), open(f"/proc/{pid}/comm", errors="replace") as name:
            names[-1] += f" ({name.read().strip()})"
    return {"survivors": len(pids), "survivor_names": names} if pids else {}


class Survivors:
    """Follows processes that could not be ended, and what they start in their sessions. It need not be their parent."""

    def __init__(self, pids: Iterable[int]) -> None:
        self._sessions = _sessions_of(pids)

    def living(self) -> set[int]:
        hidden = _sessions_of(pid for pid in self._sessions if not os.path.exists(f"/proc/{pid}"))  # by hidepid
        seen = {process.pid: process.session for process in living_processes()} | hidden
        sessions = set(self._sessions.values())
        self._sessions = {pid: session for pid, session in seen.items() if session in sessions}
        return set(self._sessions)


def _sessions_of(pids: Iterable[int]) -> dict[int, int]:
    sessions = {}
    for pid in pids:
        with suppress(OSError):
            sessions[pid] = os.getsid(pid)
    return sessions


def own_children() -> list[int]:
    """Returns this process's children, also those that /proc is mounted to hide."""
    with suppress(OSError), open("/proc/thread-self/children") as file:
        return list(map(int, file.read().split()))
    return []


def kill_leftovers(call_id: str, fingerprint: TreeFingerprint | None) -> set[int]:
    """Kills what is left of a command whose supervisor died, and returns the pids of those that live on."""
    began = time.monotonic()
    while (pids := leftovers(call_id, fingerprint)) and time.monotonic() < began + sigkill_wait(pids):
        for pid in pids:
            send(pid, signal.SIGKILL)
        time.sleep(0.02)
    return pids


def leftovers(call_id: str, fingerprint: TreeFingerprint | None) -> set[int]:
    """Returns the pids of a command whose supervisor died, so that its processes have no common parent."""
    own_session = os.getsid(0)
    processes = [process for process in living_processes() if process.session not in (0, own_session)]
    # A pid alone proves nothing, since it may have been given out again.
    sessions = {process.session for process in processes if _belongs(process, call_id, fingerprint)}
    members = {process.pid for process in processes if process.session in sessions}
    return members | {process.pid for process in descendants(members, processes)}


def _belongs(process: Process, call_id: str, fingerprint: TreeFingerprint | None) -> bool:
    if fingerprint:
        earliest, latest = fingerprint["started"]
        if process.started < earliest - START_TIME_ERROR:
            return False
        if process.pid == fingerprint["pid"] and process.started <= latest:
            return True
        pipes = [f"pipe:[{inode}]" for inode in fingerprint["pipes"]]
        for stream in (1, 2):
            with suppress(OSError):
                if os.readlink(f"/proc/{process.pid}/fd/{stream}") in pipes:
                    return True
    with suppress(OSError), open(f"/proc/{process.pid}/environ", "rb") as environment:
        return f"{CALL_VARIABLE}={call_id}".encode() in environment.read().split(b"\0")
    return False
