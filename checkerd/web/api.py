"""Everything that can be asked, for one asker. The pages and the JSON routes both go through it."""

from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any, BinaryIO, Literal

from msgspec import Meta

from checkerd.api.client import Client
from checkerd.api.operations import Operation
from checkerd.api.options import read_moment
from checkerd.base.errors import NotFound, Refused
from checkerd.base.ids import new_task_id
from checkerd.config.web import WebSettings
from checkerd.web import records
from checkerd.web.guard import Denied
from checkerd.web.keys import Key
from checkerd.web.logs import LARGEST_PIECE, PIECE, folder_of, open_output, read_piece
from checkerd.web.outlines import outline_from_afar
from checkerd.web.timeline import read_timeline

_PATIENCE = 10.0
Stream = Literal["stdout", "stderr"]
Limit = Annotated[int, Meta(ge=1, le=200)]
Offset = Annotated[int, Meta(ge=0, le=2**53)]
NewId = Annotated[str | None, Meta(description="A UUID for the new task, so that asking twice starts one.")]
WhoseJob = Annotated[str | None, Meta(description="For a wrapped job, its user.")]
Where = Annotated[str | None, Meta(description="In a cluster, the name or uuid of the node to run on.")]


class Api:
    def __init__(self, settings: WebSettings, key: Key) -> None:
        self._settings = settings
        self._key = key

    def status(self) -> records.DaemonStatus:
        """How the daemon is doing."""
        self._permit(None)
        return self._ask(Operation.STATUS)

    def list_nodes(self) -> list[records.Node]:
        """The cluster's nodes, or the lone one."""
        self._permit(None)
        return self._ask(Operation.NODE_LIST)

    def list_procedures(
        self,
        q: Annotated[
            str, Meta(description="Words to find in names, descriptions, tags and instances.", max_length=500)
        ] = "",
        state: records.State | Literal["attention"] | None = None,
        tag: str | None = None,
        kind: Literal["procedure", "wrapped"] | None = None,
        offset: Offset = 0,
        limit: Limit = 50,
    ) -> records.Jobs:
        """Procedures and wrapped jobs, with those that need attention first."""
        self._permit(None)
        return self._ask(Operation.JOB_LIST, search=q, state=state, tag=tag, kind=kind, offset=offset, limit=limit)

    def show_procedure(self, name: str, user: WhoseJob = None, instance: str | None = None) -> records.JobDetails:
        """A procedure or wrapped job, with its recent runs."""
        self._permit(None if user else name)
        return self._ask(Operation.JOB_SHOW, name=name, user=user, instance=instance)

    def show_source(self, name: str) -> records.Source:
        """A procedure's file, with the secrets in it masked."""
        self._permit(name)
        return self._ask(Operation.JOB_SOURCE, name=name)

    def run(
        self,
        name: str,
        vars: dict[str, Any] | None = None,
        now: Annotated[bool, Meta(description="Skip the start delay.")] = False,
        task_uuid: NewId = None,
        node: Where = None,
    ) -> records.Started:
        """Start a procedure. The answer comes once the task is stored; its outcome is in the task."""
        self.permit_action(name)
        started = self._start(Operation.PROCEDURE_EXECUTE, task_uuid, name=name, values=vars, now=now, node=node)
        self._refuse_reuse(task_uuid, lambda task: task["task_name"] == name and not (task["user"] or task["retry_of"]))
        return started

    def pause(
        self,
        name: str,
        until: Annotated[str | None, Meta(description="A time, or a duration such as 2h.")] = None,
        reason: Annotated[str, Meta(max_length=500)] = "",
    ) -> records.Pause:
        """Stop a procedure's schedules."""
        self.permit_action(name)
        try:
            moment = read_moment(until, 1) if until else None
        except ValueError as error:
            raise Refused(str(error)) from None
        why = f"{reason}, by {self._key.asker}" if reason else f"by {self._key.asker}"
        return self._ask(Operation.PROCEDURE_PAUSE, name=name, until=moment, reason=why)

    def resume(self, name: str) -> records.Pause:
        """End a pause."""
        self.permit_action(name)
        return self._ask(Operation.PROCEDURE_RESUME, name=name)

    def list_tasks(
        self,
        procedure: str | None = None,
        user: WhoseJob = None,
        status: records.Status | None = None,
        before: Annotated[str | None, Meta(description="The last task of the page before.")] = None,
        limit: Limit = 50,
    ) -> list[records.Task]:
        """Tasks, newest first."""
        self._permit(None if user else procedure)
        whose = user or ("" if self._key.procedures else None)
        return self._ask(
            Operation.TASK_LIST, name=procedure, user=whose, statuses=status and [status], before=before, limit=limit
        )

    def show_task(
        self, id: str, wait: Annotated[float, Meta(description="Seconds to wait for it to end.", ge=0, le=300)] = 0
    ) -> records.Task:
        """A task. Its id may also be the start of one, or a procedure's name for its latest run."""
        # `wait` is the route's to honour, so that no thread is held meanwhile.
        task: records.Task = self._ask(Operation.TASK_SHOW, task=id)
        self._permit(None if task["user"] else task["task_name"])
        return task

    def show_timeline(self, id: str) -> records.Timeline:
        """A run's steps, their attempts, and the ids of its sub-procedures."""
        return self.timeline_of(self.show_task(id))

    def read_log(
        self,
        id: str,
        stream: Stream,
        offset: Annotated[Offset | None, Meta(description="In bytes. Left out, the end of the log is given.")] = None,
        limit: Annotated[int, Meta(ge=4, le=LARGEST_PIECE)] = PIECE,
    ) -> records.LogPiece:
        """A piece of a run's output."""
        task = self.show_task(id)
        with open_output(task, stream) as file:
            return read_piece(file, offset, limit, is_over=task["finished_at"] is not None)

    def download_log(self, id: str, stream: Stream) -> BinaryIO:
        """All of a run's output, byte for byte. Of another node's run, the last 64 KiB."""
        return open_output(self.show_task(id), stream)

    def cancel(
        self, id: str, force: Annotated[bool, Meta(description="End its finally steps too.")] = False
    ) -> records.Task:
        """Cancel a task."""
        return self._ask(Operation.TASK_CANCEL, task=self._own_task(id)["task_uuid"], force=force, who=self._key.asker)

    def give_up(self, id: str) -> records.Task:
        """End a task whose node is silent, and free its locks. Its command may still be running there."""
        return self._ask(Operation.TASK_GIVE_UP, task=self._own_task(id)["task_uuid"], who=self._key.asker)

    def retry(
        self, id: str, from_step: str | None = None, task_uuid: NewId = None, node: Where = None
    ) -> records.Started:
        """Start a task that goes on where this one failed."""
        failed = self._own_task(id)

        def is_its_retry(task: records.Task) -> bool:
            # Asked again by a procedure's name, the latest run is the retry itself.
            is_repeat = id == task["task_name"] and task["retry_of"] is not None
            return is_repeat or task["retry_of"] == failed["task_uuid"]

        started = self._start(Operation.TASK_RETRY, task_uuid, task=failed["task_uuid"], from_step=from_step, node=node)
        self._refuse_reuse(task_uuid, is_its_retry)
        return started

    def approve(
        self, id: str, step: Annotated[str | None, Meta(description="Only if this step is the one waiting.")] = None
    ) -> records.Task:
        """Let a task go on past its approval."""
        task = self._own_task(id)
        step = step or (None if task["question"] is None else task["step"])
        return self._ask(Operation.TASK_APPROVE, task=task["task_uuid"], step=step, who=self._key.asker)

    def timeline_of(self, task: records.Task) -> records.Timeline:
        return read_timeline(folder_of(task), task["user"], task["task_status"], task["step"])

    def outline_of(self, run: records.Glimpse, user: str | None) -> list[records.StepRun]:
        if run.get("on_other_node"):
            return outline_from_afar(run, self.show_task)
        return read_timeline(run["log_dir"], user, run["task_status"], run["step"], is_outline=True)["steps"]

    def tasks_among(self, ids: list[str]) -> list[records.Task]:
        tasks: list[records.Task] = self._ask(Operation.TASK_SHOW_SEVERAL, tasks=ids) if ids else []
        return [task for task in tasks if self._is_permitted(None if task["user"] else task["task_name"])]

    def permit_action(self, procedure: str) -> None:
        self._permit_acting()
        self._permit(procedure)

    def _own_task(self, reference: str) -> records.Task:
        self._permit_acting()
        return self.show_task(reference)

    def _start(self, operation: Operation, task_id: str | None, **arguments: Any) -> records.Started:
        return self._ask(operation, task_id=task_id or new_task_id(), who=self._key.asker, **arguments)

    def _refuse_reuse(self, task_id: str | None, is_meant: Callable[[records.Task], bool]) -> None:
        """The daemon takes any id that it knows for a repeated request, and starts nothing."""
        if task_id and not all(map(is_meant, self._ask(Operation.TASK_SHOW_SEVERAL, tasks=[task_id]))):
            raise Refused(f"nothing was started: {task_id} is the id of another task; send a new UUID")

    def _is_permitted(self, procedure: str | None) -> bool:
        return not self._key.procedures or procedure in self._key.procedures

    def _permit(self, procedure: str | None) -> None:
        """None is for what goes beyond one procedure."""
        if not self._is_permitted(procedure):
            raise Denied(403, f"this token is only for: {', '.join(self._key.procedures)}")

    def _permit_acting(self) -> None:
        if not self._settings.web.actions:
            raise Denied(403, "the dashboard is read-only; set 'web: {actions: true}' in checkerd.yaml and restart it")
        if self._key.read_only:
            raise Denied(403, "this token is read-only")

    def _ask(self, operation: Operation, **arguments: Any) -> Any:
        with closing(Client([self._settings.places.control_socket], patience=_PATIENCE)) as client:
            try:
                return client.ask(operation, arguments)
            except NotFound as error:
                if not self._key.procedures:
                    raise
                # The daemon's advice names procedures that are beyond this token.
                raise NotFound(str(error).partition("; ")[0]) from None
