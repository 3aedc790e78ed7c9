"""Finds what the shell is offered for each kind of argument. Only a completion imports this."""

import glob
import os
from contextlib import suppress
from typing import Any

from click import Context
from click.shell_completion import CompletionItem

from checkerd.api.client import Client
from checkerd.api.deadline import TimeIsUp, deadline
from checkerd.api.nodes import ShowStatus
from checkerd.api.operation import Answer, Operation
from checkerd.api.procedures import ListProcedures, ShowProcedure
from checkerd.api.tasks import ListTasks
from checkerd.base.errors import Refused
from checkerd.base.status import UNFINISHED, Status
from checkerd.config.places import config_path, config_source, control_sockets, read_places

# Each value, with what to show beside it.
Candidates = dict[str, str | None]

_DAEMON_PATIENCE = 0.4
_UNDER_WAY = list(UNFINISHED)
_STATUSES_BY_COMMAND = {
    "cancel": _UNDER_WAY,
    "approve": _UNDER_WAY,
    "wait": _UNDER_WAY,
    "retry": [Status.ERROR, Status.TIMEOUT, Status.CANCELLED],
}


def candidates(kind: str, ctx: Context, typed: str) -> list[Any]:
    if kind in ("file", "dir"):
        return [CompletionItem(typed, kind)]
    finders = {"procedure": _procedures, "task": _tasks, "notifier": _notifiers, "variable": _variables}
    found = _values_files(typed) if kind == "@file" else finders[kind](ctx)
    return [CompletionItem(value, help=note) for value, note in found.items() if value.startswith(typed)]


def _procedures(ctx: Context) -> Candidates:
    from checkerd.language.loader import procedure_name

    # From the folder, since listing thousands of procedures would hold up the daemon at every key press.
    try:
        names = [procedure_name(entry.name) for entry in os.scandir(_procedures_dir(ctx)) if entry.is_file()]
    except OSError:
        names = [row["name"] for row in _ask(ctx, ListProcedures()) or ()]
    return dict.fromkeys(sorted(filter(None, names)))


def _tasks(ctx: Context) -> Candidates:
    statuses = _STATUSES_BY_COMMAND.get(ctx.command.name or "", ())
    tasks = _ask(ctx, ListTasks(statuses=statuses, limit=30)) or ()
    ids: Candidates = {task["task_uuid"]: f"{task['task_name']} {task['task_status']}" for task in tasks}
    names = dict.fromkeys(task["task_name"] for task in tasks)
    return ids | names | ({} if statuses else _procedures(ctx))


def _notifiers(ctx: Context) -> Candidates:
    from checkerd.language.yaml_file.document import Document

    # Only the names are read, so a secret that this shell lacks does not matter.
    path, required = config_path(_config(ctx))
    document = Document(path, config_source(path, required))
    section = document.keywords(document.root).get("notifiers")
    return dict.fromkeys(document.pairs(section) if section else ())


def _variables(ctx: Context) -> Candidates:
    # While an option lacks its value, click leaves the arguments before it unassigned.
    name = ctx.params.get("file") or ctx.params.get("name") or ctx.meta.get("name") or "".join(ctx.args[:1])
    if ctx.command.name == "run":
        return _variables_in(ctx, name)
    if shown := _ask(ctx, ShowProcedure(name=name)):
        declared = shown["vars"].items()
        return {f"{key}=": each["description"] for key, each in declared if each["visibility"] == "public"}
    return _variables_in(ctx, min(glob.glob(glob.escape(f"{_procedures_dir(ctx)}/{name}") + ".y*ml"), default=""))


def _variables_in(ctx: Context, path: str) -> Candidates:
    from checkerd.config.settings import load_settings
    from checkerd.language.loader import load_procedure
    from checkerd.language.yaml_file.document import read_source

    declared = load_procedure(path, read_source(path), load_settings(_config(ctx)).defaults).variables
    return {f"{key}=": each.description for key, each in declared.items() if each.is_public}


def _values_files(typed: str) -> Candidates:
    paths = sorted(glob.glob(f"{glob.escape(typed[1:])}*")) if typed.startswith("@") else ()
    return {f"@{path}{'/' * os.path.isdir(path)}": None for path in paths}


def _procedures_dir(ctx: Context) -> str:
    """Returns the daemon's procedures folder, which for an operator is not the one in their own config."""
    status = _ask(ctx, ShowStatus())
    return status["procedures_dir"] if status else read_places(_config(ctx)).procedures_dir


def _ask(ctx: Context, operation: Operation[Answer]) -> Answer | None:
    """Returns the answer, or None if there is none. A daemon that hangs is waited for only once."""
    paths = control_sockets(_config(ctx))
    if not ctx.meta.get("daemon hangs"):
        try:
            with suppress(Refused), deadline(_DAEMON_PATIENCE):
                return Client(paths).ask(operation)
        except TimeIsUp:
            ctx.meta["daemon hangs"] = True
    return None


def _config(ctx: Context) -> str | None:
    option: str | None = ctx.params.get("config") or ctx.find_root().params.get("config")
    return option
