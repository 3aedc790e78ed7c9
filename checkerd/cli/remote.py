"""Requests that the daemon answers."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from checkerd.api.client import Client
from checkerd.api.operations import Operation, pinned, tasks_named
from checkerd.api.options import Request
from checkerd.base.errors import Refused
from checkerd.base.ids import new_task_id
from checkerd.base.status import Trigger
from checkerd.base.users import person_asking, user_name
from checkerd.cli.terminal import complain, exit_status, print_json
from checkerd.cli.views import VIEWS, Record, show_outcome
from checkerd.config.places import control_sockets
from checkerd.process.inherited_secrets import inherited_secrets

if TYPE_CHECKING:
    from checkerd.cli.follower import Follower


def ask_daemon(request: Request) -> int:
    paths = control_sockets(request.config)
    client = Client(paths)
    if request.operation == "task.logs":
        return _logs(request, client, paths)
    operation, arguments = Operation(request.operation), request.arguments
    if operation.traits.starts_task or operation.traits.needs_caller:
        arguments["who"] = person_asking()
    if operation != Operation.TASK_SHOW:
        # The client asks again after a restart, when a procedure's name could mean a newer run.
        records = [client.ask(Operation.TASK_SHOW, {"task": task}) for task in tasks_named(arguments)]
        arguments |= pinned(operation, arguments, records)
    if operation.traits.starts_task:
        return _start(request, client, paths)
    if operation == Operation.TASK_WAIT:
        return _wait(request, client)
    answer = client.ask(operation, arguments)
    (print_json if request.as_json else VIEWS[request.operation])(answer)
    return 0


def _start(request: Request, client: Client, paths: Sequence[str]) -> int:
    task_id = new_task_id()
    arguments = request.arguments | {"task_id": task_id}
    is_unit = arguments.get("trigger") == Trigger.SYSTEMD
    if request.operation == Operation.PROCEDURE_EXECUTE:
        arguments["secrets"] = inherited_secrets()
    if is_unit:
        arguments["name"] = _unescape_unit_name(arguments["name"])
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    if warning := client.ask(Operation(request.operation), arguments).get("warning"):
        complain(warning, "warning")
    if not request.wait:
        print_json({"task_uuid": task_id})
        return 0
    if is_unit:
        signal.signal(signal.SIGTERM, lambda *_: _cancel_for_systemd(paths, task_id))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    try:
        if request.follow or sys.stderr.isatty():
            from checkerd.cli.follower import follower_for

            record = _follow(task_id, follower_for(as_json=request.as_json, with_output=request.follow), client, paths)
        else:
            (record,) = client.ask(Operation.TASK_WAIT, {"tasks": [task_id]})
    except KeyboardInterrupt:
        complain(f"\nthe run goes on; to end it: checker task cancel {task_id}")
        raise
    (print_json if request.as_json else show_outcome)(record)
    return exit_status(record)


def _unescape_unit_name(name: str) -> str:
    """As systemd's %I does, except that `-` stays `-`."""
    unescaped = re.sub(rb"\\x([0-9a-fA-F]{2})", lambda escape: bytes.fromhex(escape[1].decode()), name.encode())
    return unescaped.decode(errors="replace")


def _cancel_for_systemd(paths: Sequence[str], task_id: str) -> None:
    try:
        Client(paths, patient=True).ask(Operation.TASK_CANCEL, {"task": task_id, "by": "a stop of its systemd unit"})
    except Refused as error:
        complain(str(error))


def _wait(request: Request, client: Client) -> int:
    records = client.ask(Operation.TASK_WAIT, request.arguments)
    if request.as_json:
        print_json(records)
    else:
        for record in records:
            show_outcome(record)
    return next(filter(None, map(exit_status, records)), 0)


def _logs(request: Request, client: Client, paths: Sequence[str]) -> int:
    from checkerd.cli.follower import Follower, follower_for

    record = client.ask(Operation.TASK_SHOW, {"task": request.arguments["task"]})
    stream = request.arguments["stream"]
    if record["user"] not in (None, user_name(os.geteuid())):
        # The path is that user's word, and must not be opened with anyone else's rights.
        raise Refused(
            f"this wrapped job's logs belong to {record['user']}; read them as that user: {record['log_dir']}"
        )
    if request.as_json:
        follower = Follower(None, {})
        if request.follow:
            (record,) = client.ask(Operation.TASK_WAIT, {"tasks": [record["task_uuid"]]})
    else:
        follower = Follower(None, {stream: sys.stdout}) if stream else follower_for(as_json=False, with_output=True)
        if request.follow:
            record = _follow(record["task_uuid"], follower, client, paths)
    if record.get("on_other_node"):
        record = client.ask(Operation.TASK_SHOW, {"task": record["task_uuid"]})
    if not (folder := _logs_here(record)):
        complain(f"task {record['task_uuid']} is {record['task_status']} and has no logs{_why_no_logs(record)}")
    elif not follower.is_attached:
        follower.attach(folder)
    if request.as_json:
        print_json(follower.new_events() if follower.is_attached else [])
    else:
        follower.catch_up(is_over=True)
    return 0


def _follow(task_id: str, follower: "Follower", client: Client, paths: Sequence[str]) -> Record:
    def look(record: Record | None = None) -> None:
        if not follower.is_attached:
            # Not being able to show the run must not be taken for its outcome.
            with suppress(Refused):
                if not record or record.get("on_other_node"):
                    record = Client(paths).ask(Operation.TASK_SHOW, {"task": task_id})
                if folder := _logs_here(record):
                    follower.attach(folder)
                follower.show_waiting(None if folder else record["waiting_for"])
        follower.catch_up()

    record: Record = client.ask(Operation.TASK_WAIT, {"tasks": [task_id]}, meanwhile=look)[0]
    look(record)
    follower.catch_up(is_over=True)
    return record


def _logs_here(record: Record) -> str | None:
    return record.get("log_copy") if record.get("on_other_node") else record["log_dir"]


def _why_no_logs(record: Record) -> str:
    if record["log_dir"]:
        until = "" if record["finished_at"] else " until it ends"
        return f" here{until}; they are in {record['log_dir']} on {record['worker_node']}"
    return f": {record['run_error'] or 'it has not started'}"
