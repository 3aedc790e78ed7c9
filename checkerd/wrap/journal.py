"""Records how far a run has got, so that another process can end and report it if the wrapper is killed."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, TypedDict, Unpack

from checkerd.base.file_lock import safe_name
from checkerd.base.status import Status
from checkerd.base.syscalls import memory_file
from checkerd.process.process_tree import TreeFingerprint
from checkerd.process.protocol import Outcome
from checkerd.wrap.state_file import Alerts

Phase = Literal["the command", "--on-exit"]  # as errors name it


class JobResult(TypedDict):
    status: Status
    exit_status: int
    error: str | None
    outcome: Outcome  # the command's
    survivors: list[int]  # the pids of processes that could not be ended


class DaemonAnswer(TypedDict, total=False):
    events: list[str]  # that the daemon's notifiers report
    withheld: list[str]  # the notifiers that take a success only from root
    has_metrics: bool
    acknowledged_at: float
    acknowledged_task: str | None
    has_our_notifiers: bool


class Facts(TypedDict, total=False):
    """Lists what a journal holds, in the order of a run. The next version may read it: never change a key."""

    task: str
    started: float
    boot: str
    name: str
    given: tuple[list[str], dict[str, str]]  # the words and variables that make its options
    path: str  # of the copy on the disk
    log_dir: str
    begun: Phase
    since: float  # when that phase began, on CLOCK_BOOTTIME
    traces: TreeFingerprint | None
    ended: Phase | None
    result: JobResult
    has_ended: bool
    before: tuple[int, Alerts]  # the failures in a row and the alerts, before this run was counted
    answer: DaemonAnswer
    is_reported: bool


class Journal:
    """Appends lines of JSON that add up to `facts`.

    The run's processes share them in memory, where a full disk cannot lose one. The job's next run reads a copy on
    the disk, which stays locked as long as any of those processes lives.
    """

    def __init__(self, *descriptors: int) -> None:
        self.descriptors = list(descriptors) or [memory_file(b"journal")]
        self.facts = Facts()

    def note(self, **facts: Unpack[Facts]) -> None:
        self.facts |= facts
        for descriptor in self.descriptors:
            with suppress(OSError):
                os.write(descriptor, b"\n" + json.dumps(facts).encode())

    def read(self) -> None:
        """Takes in what other processes have noted."""
        source = self.descriptors[0]
        for line in os.pread(source, os.fstat(source).st_size, 0).splitlines():
            with suppress(ValueError):  # torn by a power cut or a full disk
                self.facts |= json.loads(line)

    def copy_to_disk(self, folder: str) -> None:
        path = journal_path(folder, self.facts["name"], self.facts["task"])
        with suppress(OSError):  # the totals beside it fail too, and say so
            if not os.path.isdir(os.path.dirname(path)):
                for each in (folder, os.path.dirname(path)):
                    os.makedirs(each, 0o700, exist_ok=True)
            self.descriptors.append(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600))
            fcntl.flock(self.descriptors[-1], fcntl.LOCK_EX)
            self.note(**self.facts | {"path": path})

    def remove(self) -> None:
        with suppress(KeyError, OSError):
            os.unlink(self.facts["path"])


def journal_path(folder: str, name: str, task_id: str) -> str:
    return f"{folder}/running/{safe_name(name)}.{task_id}"


def abandoned_journals(folder: str, name: str) -> Iterator[Journal]:
    """Yields the journals of the job's runs that have no process left. Each is removed when the next is asked for."""
    parent, prefix = os.path.split(journal_path(folder, name, ""))
    files = []
    with suppress(OSError):
        files = [f"{parent}/{file}" for file in os.listdir(parent) if file.startswith(prefix)]
    for path in files:
        with suppress(OSError), open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink:
                journal = Journal(file.fileno())
                journal.read()
                if "task" in journal.facts:
                    yield journal
                os.unlink(path)
