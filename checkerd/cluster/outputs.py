"""The end of each finished run's output, kept in the database for the other nodes."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec

from checkerd.base.run_folder import EVENTS, STREAMS, make_run_folder, remove_run_folder
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task

_TAIL_BYTES = 64 << 10
_COPY_LIFETIME = 3600
_MOST_SEARCHED = 8 << 20  # on the event loop
_OUTLINE = re.compile(rb'{"time":"[^"]*","event":"(?:start|step|skip|error)".*\n')


def tails_of(log_dir: str) -> dict[str, bytes]:
    tails = {}
    for name in (*STREAMS, EVENTS):
        with suppress(OSError), open(f"{log_dir}/{name}", "rb", buffering=0) as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES - 1, 0))
            tails[name] = file.read(_TAIL_BYTES + 1)
            if name == EVENTS and start:
                cut, _, tail = tails[name].partition(b"\n")
                tails[name] = _outline(os.pread(file.fileno(), min(start + len(cut) + 1, _MOST_SEARCHED), 0)) + tail
    return tails


def keep(resources: Resources, task: Task, output: Mapping[str, bytes]) -> None:
    tails = {name: each if name == EVENTS else _from_a_line_start(each) for name, each in output.items() if each}
    resources.store.put("outputs", task.uuid, msgspec.msgpack.encode(tails))


async def copy_here(resources: Resources, task: Task) -> str | None:
    """A run folder on this node that has what is kept of it."""
    if not (entry := (await resources.store.database.entries("outputs", task.uuid)).get(task.uuid)):
        return None
    folder = f"{resources.settings.places.log_dir}/.other-nodes/{task.uuid}"
    with suppress(OSError):
        await anyio.to_thread.run_sync(_write_copy, folder, msgspec.msgpack.decode(entry), resources.operators)
        return folder
    return None


def _outline(events: bytes) -> bytes:
    """The steps, without their calls and messages."""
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
