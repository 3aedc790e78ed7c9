"""Reads a piece of a run's output, at the same cost however large that is."""

import codecs
import os
from typing import BinaryIO, TypedDict

from checkerd.base.errors import NotFound
from checkerd.base.task_record import TaskRecord, local_log_folder
from checkerd.base.users import user_name
from checkerd.process.printable_output import plain_text

PIECE = 64 << 10
LARGEST_PIECE = 4 << 20


class LogPiece(TypedDict):
    """Holds the bytes from start to end, as text. To follow a log, ask again with end as the offset."""

    text: str
    start: int
    end: int
    size: int
    is_over: bool


def open_output(task: TaskRecord, stream: str) -> BinaryIO:
    """Opens a run's stdout or stderr, or raises NotFound with the reason."""
    if task["log_dir"] and not local_log_folder(task):
        later = "" if task["finished_at"] else "; its end can be read here once the run is over"
        raise NotFound(f"its output is on the node '{task['worker_node']}', in {task['log_dir']}{later}")
    return open_log(local_log_folder(task), task["user"], stream)


def open_log(log_dir: str | None, user: str | None, name: str) -> BinaryIO:
    """Opens a file in a run's folder, or raises NotFound with the reason."""
    if not log_dir:
        raise NotFound("this run has no output, since it has not started")
    if user not in (None, "root", user_name(os.geteuid())):
        # The path is that user's word, and must not be opened with anyone else's rights.
        raise NotFound(f"this wrapped job's output belongs to {user}; read it as that user, in {log_dir}")
    try:
        return open(os.open(f"{log_dir}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
    except OSError as error:
        raise NotFound(f"the dashboard cannot read {log_dir}/{name}: {error.strerror}") from None


def read_piece(task: TaskRecord, stream: str, offset: int | None = None, limit: int = PIECE) -> LogPiece:
    """Returns the piece at `offset`, or with no offset the end of the log, from the start of a line."""
    is_over = task["finished_at"] is not None
    with open_output(task, stream) as file:
        size = os.fstat(file.fileno()).st_size
        start = max(size - limit, 0) if offset is None else min(offset, size)
        data = os.pread(file.fileno(), min(limit, size - start), start)
    if offset is None and start:
        partial = data.find(b"\n", 0, limit // 2) + 1
        start, data = start + partial, data[partial:]
    is_last = is_over and start + len(data) == size
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    # Half a character, or half of a CRLF, is left for the next piece.
    whole = data if is_last else data.removesuffix(b"\r")
    text = decoder.decode(whole, final=is_last)
    end = start + len(whole) - len(decoder.getstate()[0])
    return LogPiece(text=plain_text(text), start=start, end=end, size=size, is_over=is_over)
