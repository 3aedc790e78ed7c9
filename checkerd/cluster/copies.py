"""Turns rows of the shared history into tasks."""

import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from checkerd.base.ids import TASK_ID
from checkerd.base.status import Status
from checkerd.store.database import Row
from checkerd.store.task import Task

COLUMNS = "uuid, seq, status, error, ended, retried_as, data"
_LAST_MOMENT = 1e11
_decode = msgspec.json.Decoder(Task).decode


def copies_in(rows: Iterable[Row]) -> list[Task]:
    """Returns the task of each row of `COLUMNS`, leaving out any that no node can have written."""
    tasks = []
    for uuid, seq, status, error, ended, retried_as, data in rows:
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            task = _decode(data)
            task.uuid, task.seq, task.retried_as, task.is_copy = uuid, seq, retried_as or task.retried_as, True
            if error:
                task.status, task.error, task.finished, task.updated = Status(status), error, ended, ended or 0
            times = task.created, task.updated, task.started, task.finished
            is_named_well = re.fullmatch(TASK_ID, uuid) and could_be_a_name(task.name)
            if is_named_well and all(0 <= (moment or 0) < _LAST_MOMENT for moment in times):
                tasks.append(task)
    return tasks


def could_be_a_name(name: str) -> bool:
    return bool(name) and "/" not in name and name.isprintable()
