"""Keeps track of how this node's own procedures and wrapped jobs stand."""

import anyio

from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.runner.event_topics import Topic
from checkerd.runner.runner import Runner
from checkerd.service.jobs.status import JobStatus, PendingApproval, drain
from checkerd.service.procedures import ProcedureOperations
from checkerd.service.wrapped_jobs import WrappedJobs


class OwnStatuses:
    """Holds the statuses by history name, and publishes to `changed` each name that a refresh has changed."""

    def __init__(
        self, runner: Runner, folder: ProcedureFolder, procedures: ProcedureOperations, wrapped: WrappedJobs
    ) -> None:
        self._runner = runner
        self._folder = folder
        self._procedures = procedures
        self._wrapped = wrapped
        self._approvals: dict[str, PendingApproval] = {}
        self._stale: set[str] | None = None  # nothing is kept until somebody looks
        self._turn = anyio.Lock()
        self.by_key: dict[str, JobStatus] = {}
        self.changed = Topic[str]()
        runner.resources.events.figures_changed.subscribe(self._touch)
        runner.resources.events.wrapped_job_reported.subscribe(self._touch)

    def _touch(self, key: str) -> None:
        if self._stale is not None:
            self._stale.add(key)

    def forget_retired(self) -> None:
        for key in self._wrapped.forget_retired(self._runner.resources.settings.places.textfile_dir):
            self._touch(key)

    async def refresh(self) -> None:
        async with self._turn:
            if self._stale is None:
                self._stale = {*self._folder.entries, *self._wrapped.keys()}
            self._note_approvals()
            async for key in drain(self._stale):
                if job_status := self._work_out(key):
                    self.by_key[key] = job_status
                else:
                    self.by_key.pop(key, None)
                self.changed.publish(key)

    def one(self, key: str) -> JobStatus | None:
        """Returns one job's status, without the cost of a first refresh."""
        self._note_approvals()
        return self._work_out(key)

    def figures(self, key: str) -> ProcedureFigures | None:
        return self._wrapped.figures(key) if "/" in key else self._procedures.figures(key)

    def _note_approvals(self) -> None:
        approvals = {
            run.task.name: PendingApproval(run.task.uuid, run.question, run.task.instance)
            for run in reversed(self._runner.live.values())
            if run.approval and run.question is not None
        }
        for key, _ in approvals.items() ^ self._approvals.items():
            self._touch(key)
        self._approvals = approvals

    def _work_out(self, key: str) -> JobStatus | None:
        if not (figures := self.figures(key)):
            return None
        entry, procedure = self._folder.entries.get(key), self._folder.in_force(key)
        config, error = procedure.config if procedure else None, entry.error if entry else None
        return JobStatus.of(figures, config, error, self._approvals.get(key))
