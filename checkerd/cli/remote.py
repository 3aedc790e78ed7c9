"""Carries out the commands that the daemon answers."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from checkerd.api.client import Client
from checkerd.api.nodes import ShowStatus
from checkerd.api.operation import Caller, Operation
from checkerd.api.options import Request
from checkerd.api.tasks import CancelTask, ExecuteProcedure, ListTasks, ShowTask, StartTask, WaitForTasks
from checkerd.base.errors import Refused
from checkerd.base.ids import new_task_id
from checkerd.base.status import Trigger
from checkerd.base.task_record import TaskRecord, local_log_folder
from checkerd.base.users import person_asking, user_name
from checkerd.cli.terminal import complain, exit_status, print_json
from checkerd.cli.views import VIEWS, show_outcome
from checkerd.config.places import control_sockets
from checkerd.process.inherited_secrets import inherited_secrets

if TYPE_CHECKING:
    from checkerd.cli.follower import Follower


def ask_daemon(request: Request, operation: Operation[Any]) -> int:
    client = Client(paths := control_sockets(request.config))
    operation.note_caller(Caller(person_asking(), new_task_id(), secrets=inherited_secrets()))
    if not isinstance(operation, ShowTask):
        # The client asks again after a restart, when a procedure's name could mean a newer run.
        operation.pin(operation.pinned([client.ask(ShowTask(task=task)) for task in operation.tasks_named()]))
    if isinstance(operation, StartTask):
        return _start(request, operation, client, paths)
    answer = client.ask(operation)
    if (
        isinstance(operation, ListTasks)
        and (cluster := client.ask(ShowStatus()).get("cluster"))
        and not cluster["database_up"]
    ):
        complain(f"{cluster['database']} is away, so only this node's tasks are listed", "warning")
    (print_json if request.as_json else VIEWS.get(type(operation), print_json))(answer)
    if request.check:
        return int(any(job["needs_attention"] for job in answer))
    return next(filter(None, map(exit_status, answer)), 0) if isinstance(operation, WaitForTasks) else 0


def _start(request: Request, operation: StartTask, client: Client, paths: Sequence[str]) -> int:
    is_unit = False
    if isinstance(operation, ExecuteProcedure) and (is_unit := operation.trigger == Trigger.SYSTEMD):
        operation.name = _unescape_unit_name(operation.name)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    started = client.ask(operation)
    task_id = started["task_uuid"]
    if warning := started.get("warning"):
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
            (record,) = client.ask(WaitForTasks(tasks=[task_id]))
    except KeyboardInterrupt:
        complain(f"\nthe run goes on; to end it: checker task cancel {task_id}")
        raise
    (print_json if request.as_json else show_outcome)(record)
    return exit_status(record)


def _unescape_unit_name(name: str) -> str:
    """Unescapes a name as systemd's %I does, except that `-` stays `-`."""
    unescaped = re.sub(rb"\\x([0-9a-fA-F]{2})", lambda escape: bytes.fromhex(escape[1].decode()), name.encode())
    return unescaped.decode(errors="replace")


def _cancel_for_systemd(paths: Sequence[str], task_id: str) -> None:
    try:
        Client(paths, patient=True).ask(CancelTask(task=task_id, by="a stop of its systemd unit"))
    except Refused as error:
        complain(str(error))


def print_logs(request: Request, task: str, stream: str | None) -> None:
    from checkerd.cli.follower import Follower, follower_for

    client = Client(paths := control_sockets(request.config))
    record = client.ask(ShowTask(task=task))
    if record["user"] not in (None, user_name(os.geteuid())):
        # The path is that user's word, and must not be opened with anyone else's rights.
        raise Refused(
            f"this wrapped job's logs belong to {record['user']}; read them as that user: {record['log_dir']}"
        )
    if request.as_json:
        follower = Follower(None, {})
        if request.follow:
            (record,) = client.ask(WaitForTasks(tasks=[record["task_uuid"]]))
    else:
        follower = Follower(None, {stream: sys.stdout}) if stream else follower_for(as_json=False, with_output=True)
        if request.follow:
            record = _follow(record["task_uuid"], follower, client, paths)
    if record.get("on_other_node"):
        record = client.ask(ShowTask(task=record["task_uuid"]))
    if not (folder := local_log_folder(record)):
        complain(f"task {record['task_uuid']} is {record['task_status']} and has no logs{_why_no_logs(record)}")
    elif not follower.is_attached:
        follower.attach(folder)
    if request.as_json:
        print_json(follower.new_events() if follower.is_attached else [])
    else:
        follower.catch_up(is_over=True)


def _follow(task_id: str, follower: "Follower", client: Client, paths: Sequence[str]) -> TaskRecord:
    def look(record: TaskRecord | None = None) -> None:
        if not follower.is_attached:
            # Not being able to show the run must not be taken for its outcome.
            with suppress(Refused):
                if not record or record.get("on_other_node"):
                    record = Client(paths).ask(ShowTask(task=task_id))
                if folder := local_log_folder(record):
                    follower.attach(folder)
                follower.show_waiting(None if folder else record["waiting_for"])
        follower.catch_up()

    record = client.ask(WaitForTasks(tasks=[task_id]), meanwhile=look)[0]
    look(record)
    follower.catch_up(is_over=True)
    return record


def _why_no_logs(record: TaskRecord) -> str:
    if record["log_dir"]:
        until = "" if record["finished_at"] else " until it ends"
        return f" here{until}; they are in {record['log_dir']} on {record['worker_node']}"
    return f": {record['run_error'] or 'it has not started'}"
