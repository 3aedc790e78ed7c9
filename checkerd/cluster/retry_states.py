"""Carries a task's checkpoint to the node that retries it, sealed and signed with the cluster's key.

Each entry is a row under its own digest, so only what has changed is sent. One more row signs the whole set.
"""

from collections.abc import Collection, Sequence

import msgspec

from checkerd.base.errors import Refused
from checkerd.cluster.connection import Statement
from checkerd.cluster.database import SharedDatabase
from checkerd.engine.state import RunState
from checkerd.runner.checkpoint_writer import VERSION_ENTRY
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task
from checkerd.store.vault import Vault

_ORIGIN_ENTRY = "origin"
_REMOVE = "DELETE FROM retry_states WHERE task = %(task)s AND (%(is_whole)s OR digest = ANY(%(gone)b::bytea[]))"
_ADD = """
    INSERT INTO retry_states SELECT uuid, unnest(%(digests)b::bytea[]), unnest(%(entries)b::bytea[])
    FROM history WHERE uuid = %(task)s AND owner = %(node)s ON CONFLICT DO NOTHING
"""


class _Origin(msgspec.Struct):
    """Holds what a retry takes from the task's record."""

    name: str
    start: bytes  # as `Task.sealed` has it once opened
    step: str | None
    step_names: Sequence[str]  # while it is under way, when only the checkpoint says where it is


def copying_state(
    resources: Resources, task: Task, step_names: Sequence[str], copied: set[bytes]
) -> tuple[list[Statement], set[bytes]]:
    """Returns the statements that bring the copy up to date, and the digests that it then has. Raises Refused."""
    vault, entries = resources.store.vault, resources.history.checkpoint(task.seq)
    entries.pop(VERSION_ENTRY, None)
    if not entries:
        return [], copied
    origin = _Origin(task.name, msgspec.json.encode(resources.start_of(task)), task.step, step_names)
    entries[_ORIGIN_ENTRY] = msgspec.msgpack.encode(origin)
    rows = {vault.sign(entry): entry for entry in map(msgspec.msgpack.encode, entries.items())}
    rows[_signature(vault, task.uuid, rows)] = b""
    new = {digest: entry and vault.seal(entry) for digest, entry in rows.items() if digest not in copied}
    gone = {"task": task.uuid, "is_whole": not copied, "gone": [b"", *copied - rows.keys()]}
    added = {"task": task.uuid, "digests": list(new), "entries": list(new.values())}
    return [(_REMOVE, gone), (_ADD, added)] if new else [], set(rows)


async def fetch_state(resources: Resources, database: SharedDatabase, failed: Task) -> tuple[Task, dict[str, bytes]]:
    """Returns the task and its checkpoint as its node signed them. Raises Refused if they are missing or changed."""
    vault = resources.store.vault
    refuse_without_key(vault, failed)
    rows = await database.ask("SELECT digest, data FROM retry_states WHERE task = %(task)s", task=failed.uuid)
    try:
        opened = {vault.sign(entry): entry for _, data in rows if (entry := vault.open(data))}
    except Refused:
        opened = {}
    if not opened or (_signature(vault, failed.uuid, opened), b"") not in rows:
        problem = "is not signed with this node's cluster.key" if rows else "has not been copied to the cluster"
        raise Refused(f"the state of task {failed.uuid} {problem}; {_advice(failed)}")
    entries = dict(msgspec.msgpack.decode(entry, type=tuple[str, bytes]) for entry in opened.values())
    origin = msgspec.msgpack.decode(entries.pop(_ORIGIN_ENTRY), type=_Origin)
    step = _step_in(entries, origin.step_names) if origin.step_names else origin.step
    return msgspec.structs.replace(failed, name=origin.name, sealed=origin.start, step=step), entries


def refuse_without_key(vault: Vault, failed: Task) -> None:
    if not vault.is_shared:
        raise Refused(
            f"a retry can go on at another node only if every node has the same cluster.key; {_advice(failed)}"
        )


def _advice(failed: Task) -> str:
    return f"retry it on '{failed.node}', or start afresh: checker scheduler request reschedule --task {failed.uuid}"


def _signature(vault: Vault, task_id: str, digests: Collection[bytes]) -> bytes:
    return vault.sign(b"".join([task_id.encode(), *sorted(digests)]))


def _step_in(entries: dict[str, bytes], step_names: Sequence[str]) -> str:
    (state := RunState({})).restore(entries)
    position = state.verdict.position if state.verdict and state.verdict.error else state.position
    return step_names[min(position.step, len(step_names) - 1)]
