"""Keeps the end of each finished run's output in the database, for the other nodes."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from checkerd.base.run_folder import EVENTS, STREAMS, make_run_folder, remove_run_folder
from checkerd.base.users import user_name
from checkerd.cluster.connection import Statement
from checkerd.cluster.database import SharedDatabase
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

_TAIL_BYTES = 64 << 10
_COPY_LIFETIME = 3600
_MOST_SEARCHED = 8 << 20
_OUTLINE = re.compile(rb'{"time":"[^"]*","event":"(?:start|step|skip|error)".*\n')


async def copying(tasks: Sequence[Task]) -> list[Statement]:
    """Returns the statements that copy the ends of these tasks' logs. Other users' wrapped jobs' are theirs alone."""
    ended = [task for task in tasks if task.finished is not None and task.user in (None, user_name(0))]
    if not (folders := {task.uuid: task.log_dir for task in ended if task.log_dir}):
        return []
    kept = await anyio.to_thread.run_sync(lambda: {each: _kept_of(folder) for each, folder in folders.items()})
    sql = """
        INSERT INTO outputs SELECT * FROM unnest(%(ids)s::text[], %(data)b::bytea[]) AS new (task, data)
        WHERE length(data) > 1 ON CONFLICT DO NOTHING
    """
    return [(sql, {"ids": list(kept), "data": list(kept.values())})]


def _tails_of(log_dir: str) -> dict[str, bytes]:
    tails = {}
    for name in (*STREAMS, EVENTS):
        with suppress(OSError), open(f"{log_dir}/{name}", "rb", buffering=0) as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES - 1, 0))
            tails[name] = file.read(_TAIL_BYTES + 1)
            if name == EVENTS and start:
                cut, _, tail = tails[name].partition(b"\n")
                tails[name] = _outline(os.pread(file.fileno(), min(start + len(cut) + 1, _MOST_SEARCHED), 0)) + tail
    return tails


def _kept_of(log_dir: str) -> bytes:
    tails = _tails_of(log_dir).items()
    return msgspec.msgpack.encode(
        {name: each if name == EVENTS else _from_a_line_start(each) for name, each in tails if each}
    )


async def copy_here(resources: Resources, database: SharedDatabase, task: Task) -> str | None:
    """Returns a run folder on this node that has what is kept of the task's logs, if anything is."""
    if not (rows := await database.ask("SELECT data FROM outputs WHERE task = %(task)s", task=task.uuid)):
        return None
    folder = f"{resources.settings.places.log_dir}/.other-nodes/{task.uuid}"
    with suppress(OSError, msgspec.DecodeError):
        tails = msgspec.msgpack.decode(rows[0][0], type=dict[str, bytes])
        await anyio.to_thread.run_sync(_write_copy, folder, tails, resources.operators)
        return folder
    return None


def _outline(events: bytes) -> bytes:
    """Returns the steps, without their calls and messages."""
    outline = bytearray()
    for line in _OUTLINE.findall(events):
        if len(outline) + len(line) <= _TAIL_BYTES:
            outline += line
    return bytes(outline)


def _from_a_line_start(content: bytes) -> bytes:
    if len(content) <= _TAIL_BYTES:
        return content
    tail = content[-_TAIL_BYTES:]
    return b"[the earlier output is only on the node that ran this]\n" + (tail.partition(b"\n")[2] or tail)


def _write_copy(folder: str, tails: dict[str, bytes], readers: int | None) -> None:
    if os.path.isdir(folder):
        return os.utime(folder)
    draft = f"{folder}.{os.urandom(4).hex()}"
    make_run_folder(draft, readers)
    for name in (*STREAMS, EVENTS):
        Path(draft, name).write_bytes(tails.get(name, b""))
    with suppress(OSError):  # another request was first
        os.rename(draft, folder)
    for copy in os.scandir(os.path.dirname(folder)):
        if copy.is_dir(follow_symlinks=False) and copy.stat().st_mtime < time.time() - _COPY_LIFETIME:
            remove_run_folder(copy.path)
    return None
