"""Answers all that one user or token can ask. The pages and the JSON routes both go through it."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import lru_cache
from typing import Annotated, Any, BinaryIO, Literal

from msgspec import Meta

from checkerd.api import health, jobs, nodes, procedures, tasks
from checkerd.api.client import Client
from checkerd.api.operation import Answer, Caller, Operation
from checkerd.api.options import read_moment
from checkerd.base.errors import NotFound, Refused
from checkerd.base.ids import new_task_id
from checkerd.base.status import UNFINISHED
from checkerd.base.task_record import StatusName, TaskRecord
from checkerd.config.web import WebSettings
from checkerd.web.access import Denied
from checkerd.web.keys import Key
from checkerd.web.logs import LARGEST_PIECE, PIECE, LogPiece, open_output, read_piece
from checkerd.web.timeline import StepRun, Timeline, read_timeline, timeline_of

_PATIENCE = 10.0
Stream = Literal["stdout", "stderr"]
Limit = Annotated[int, Meta(ge=1, le=200)]
Offset = Annotated[int, Meta(ge=0, le=2**53)]
NewId = Annotated[str | None, Meta(description="A UUID for the new task, so that asking twice starts one.")]
WhoseJob = Annotated[str | None, Meta(description="For a wrapped job, its user.")]
Where = Annotated[str | None, Meta(description="In a cluster, the name or uuid of the node to run on.")]


class Api:
    """Checks rights and asks the daemon. An endpoint's docstring is its summary in the OpenAPI description."""

    def __init__(self, settings: WebSettings, key: Key) -> None:
        self._settings = settings
        self._key = key

    def status(self) -> nodes.DaemonStatus:
        """Show how the daemon is doing."""
        self._permit(None)
        return self._ask(nodes.ShowStatus())

    def list_nodes(self) -> list[nodes.NodeRecord]:
        """List the cluster's nodes, or the lone one."""
        self._permit(None)
        return self._ask(nodes.ListNodes())

    def list_procedures(
        self,
        q: Annotated[
            str, Meta(description="Words to find in names, descriptions, tags and instances.", max_length=500)
        ] = "",
        state: jobs.JobState | Literal["attention", "needs-approval"] | None = None,
        tag: str | None = None,
        kind: Literal["procedure", "wrapped"] | None = None,
        offset: Offset = 0,
        limit: Limit = 50,
    ) -> jobs.JobList:
        """List procedures and wrapped jobs, with those that need attention first."""
        self._permit(None)
        return self._ask(jobs.ListJobs(search=q, state=state, tag=tag, kind=kind, offset=offset, limit=limit))

    def show_procedure(self, name: str, user: WhoseJob = None, instance: str | None = None) -> jobs.JobDetails:
        """Show a procedure or wrapped job, with its recent runs."""
        self._permit(None if user else name)
        return self._ask(jobs.ShowJob(name=name, user=user, instance=instance))

    def list_health(self, state: health.StateName | Literal["ok"] | None = None) -> list[health.HealthRecord]:
        """List every job with its states and their reasons, the worst first."""
        self._permit(None)
        return self._ask(health.ListHealth(states=[state] if state else []))

    def show_health(self, name: str, user: WhoseJob = None) -> health.HealthDetails:
        """Show a job's states and its open failures."""
        self._permit(None if user else name)
        return self._ask(health.ShowHealth(name=name, user=self._whose(user)))

    def acknowledge(
        self, name: str, user: WhoseJob = None, note: Annotated[str, Meta(max_length=health.LONGEST_NOTE)] = ""
    ) -> health.HealthDetails:
        """Close a job's open failures, and end overdue until its next tick."""
        self._permit_acting()
        self._permit(None if user else name)
        return self._ask(health.Acknowledge(name=name, user=self._whose(user), note=note))

    def show_source(self, name: str) -> jobs.JobSource:
        """Show a procedure's file, with the secrets in it masked."""
        self._permit(name)
        return self._ask(jobs.ShowSource(name=name))

    def run(
        self,
        name: str,
        vars: dict[str, Any] | None = None,
        now: Annotated[bool, Meta(description="Skip the start delay.")] = False,
        task_uuid: NewId = None,
        node: Where = None,
    ) -> tasks.Started:
        """Start a procedure. The answer comes once the task is stored; its outcome is in the task."""
        self.permit_action(name)
        operation = tasks.ExecuteProcedure(name=name, values=vars or {}, now=now, node=node)
        return self._start(operation, task_uuid, lambda task: _procedure_of(task) == name and not task["retry_of"])

    def pause(
        self,
        name: str,
        until: Annotated[str | None, Meta(description="A time, or a duration such as 2h.")] = None,
        reason: Annotated[str, Meta(max_length=500)] = "",
    ) -> procedures.ProcedureRecord:
        """Stop a procedure's schedules."""
        self.permit_action(name)
        try:
            moment = read_moment(until, 1) if until else None
        except ValueError as error:
            raise Refused(str(error)) from None
        return self._ask(procedures.PauseProcedure(name=name, until=moment, reason=reason or None))

    def resume(self, name: str) -> procedures.ProcedureRecord:
        """End a pause."""
        self.permit_action(name)
        return self._ask(procedures.ResumeProcedure(name=name))

    def list_tasks(
        self,
        procedure: str | None = None,
        user: WhoseJob = None,
        status: StatusName | None = None,
        before: Annotated[str | None, Meta(description="The last task of the page before.")] = None,
        limit: Limit = 50,
    ) -> list[TaskRecord]:
        """List tasks, newest first."""
        self._permit(None if user else procedure)
        whose, statuses = self._whose(user), [status] if status else []
        return self._ask(tasks.ListTasks(name=procedure, user=whose, statuses=statuses, before=before, limit=limit))

    def show_task(
        self, id: str, wait: Annotated[float, Meta(description="Seconds to wait for it to end.", ge=0, le=300)] = 0
    ) -> TaskRecord:
        """Show a task. Its id may also be the start of one, or a procedure's name for its latest run."""
        # `wait` is the route's to honour, so that no thread is held meanwhile.
        task = self._ask(tasks.ShowTask(task=id))
        self._permit(_procedure_of(task))
        return task

    def show_timeline(self, id: str) -> Timeline:
        """Show a run's steps, their attempts, and the ids of its sub-procedures."""
        return timeline_of(self.show_task(id))

    def read_log(
        self,
        id: str,
        stream: Stream,
        offset: Annotated[Offset | None, Meta(description="In bytes. Left out, the end of the log is given.")] = None,
        limit: Annotated[int, Meta(ge=4, le=LARGEST_PIECE)] = PIECE,
    ) -> LogPiece:
        """Read a piece of a run's output."""
        return read_piece(self.show_task(id), stream, offset, limit)

    def download_log(self, id: str, stream: Stream) -> BinaryIO:
        """Download all of a run's output, byte for byte. Another node's run has only its last 64 KiB here."""
        return open_output(self.show_task(id), stream)

    def cancel(
        self, id: str, force: Annotated[bool, Meta(description="End its finally steps too.")] = False
    ) -> TaskRecord:
        """Cancel a task."""
        return self._change(tasks.CancelTask(task=id, force=force))

    def give_up(self, id: str) -> TaskRecord:
        """End a task whose node is silent, and free its locks. Its command may still be running there."""
        return self._change(tasks.GiveUpTask(task=id))

    def retry(
        self, id: str, from_step: str | None = None, task_uuid: NewId = None, node: Where = None
    ) -> tasks.Started:
        """Start a task that goes on where this one failed."""
        self._permit_acting()
        failed = self.show_task(id)

        def is_its_retry(task: TaskRecord) -> bool:
            # Asked again by a procedure's name, the latest run is the retry itself.
            is_repeat = id == task["task_name"] and task["retry_of"] is not None
            return is_repeat or task["retry_of"] == failed["task_uuid"]

        return self._start(
            tasks.RetryTask(task=failed["task_uuid"], from_step=from_step, node=node), task_uuid, is_its_retry
        )

    def approve(
        self, id: str, step: Annotated[str | None, Meta(description="Only if this step is the one waiting.")] = None
    ) -> TaskRecord:
        """Let a task go on past its approval."""
        return self._change(tasks.ApproveTask(task=id, step=step))

    def outline_of(self, run: jobs.RunSummary, user: str | None) -> list[StepRun]:
        """Returns the steps of a run whose job was permitted. Another node's run has none until it has ended."""
        if not run.get("on_other_node"):
            return read_timeline(run["log_dir"], user, run["task_status"], run["step"], is_outline=True)["steps"]
        if run["log_dir"] and run["task_status"] not in UNFINISHED:
            with suppress(Refused):  # it has just been pruned, or the database has gone away
                return _remote_outline(self._settings.places.control_socket, run["task_uuid"])
        return []

    def tasks_among(self, ids: list[str]) -> list[TaskRecord]:
        found = self._ask(tasks.ShowSeveralTasks(tasks=ids)) if ids else []
        return [task for task in found if self._is_permitted(_procedure_of(task))]

    def permit_action(self, procedure: str) -> None:
        self._permit_acting()
        self._permit(procedure)

    def _change(self, operation: tasks.AboutTask[Answer]) -> Answer:
        self._permit_acting()
        operation.pin(operation.pinned([self.show_task(operation.task)]))
        return self._ask(operation)

    def _start(
        self, start: tasks.StartTask, task_id: str | None, is_meant: Callable[[TaskRecord], bool]
    ) -> tasks.Started:
        """Starts a task, and refuses an id that is another's, which the daemon takes for a repeated request."""
        started = self._ask(start, task_id)
        if task_id and not all(map(is_meant, self._ask(tasks.ShowSeveralTasks(tasks=[task_id])))):
            raise Refused(f"nothing was started: {task_id} is the id of another task; send a new UUID")
        return started

    def _whose(self, user: str | None) -> str | None:
        """Returns the user to ask for. It is empty for a procedure's token, which no wrapped job may match."""
        return user or ("" if self._key.procedures else None)

    def _is_permitted(self, procedure: str | None) -> bool:
        return not self._key.procedures or procedure in self._key.procedures

    def _permit(self, procedure: str | None) -> None:
        """Raises Denied unless the key is good for this procedure, or with None for everything."""
        if not self._is_permitted(procedure):
            raise Denied(403, f"this token is only for: {', '.join(self._key.procedures)}")

    def _permit_acting(self) -> None:
        if not self._settings.web.actions:
            raise Denied(403, "the dashboard is read-only; set 'web: {actions: true}' in checkerd.yaml and restart it")
        if self._key.read_only:
            raise Denied(403, "this token is read-only")

    def _ask(self, operation: Operation[Answer], new_id: str | None = None) -> Answer:
        operation.note_caller(Caller(self._key.asker, new_id or new_task_id()))
        with closing(Client([self._settings.places.control_socket], patience=_PATIENCE)) as client:
            try:
                return client.ask(operation)
            except NotFound as error:
                if not self._key.procedures:
                    raise
                # The daemon's advice names procedures that are beyond this token.
                raise NotFound(error.problem) from None


@lru_cache(maxsize=1000)  # since each takes a copy out of the database
def _remote_outline(control_socket: str, task_id: str) -> list[StepRun]:
    with closing(Client([control_socket], patience=_PATIENCE)) as client:
        return timeline_of(client.ask(tasks.ShowTask(task=task_id)), is_outline=True)["steps"]


def _procedure_of(task: TaskRecord) -> str | None:
    return None if task["user"] else task["task_name"]
