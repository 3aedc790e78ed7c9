"""Keeps track of how this node's own procedures and wrapped jobs stand."""

import anyio

from checkerd.folder.procedure_folder import ProcedureFolder
from checkerd.runner.event_topics import Topic
from checkerd.runner.shared_resources import Resources
from checkerd.service.health.job_health import JobHealth
from checkerd.service.jobs.status import JobStatus, drain
from checkerd.service.wrapped_jobs import WrappedJobs


class OwnStatuses:
    """Holds the statuses by history name, and publishes to `changed` each name that a refresh has changed."""

    def __init__(self, resources: Resources, folder: ProcedureFolder, wrapped: WrappedJobs, health: JobHealth) -> None:
        self._folder = folder
        self._wrapped = wrapped
        self._health = health
        self._stale: set[str] | None = None  # nothing is kept until somebody looks
        self._turn = anyio.Lock()
        self.by_key: dict[str, JobStatus] = {}
        self.changed = Topic[str]()
        resources.events.figures_changed.subscribe(self._touch)
        resources.events.wrapped_job_changed.subscribe(self._touch)

    def _touch(self, key: str) -> None:
        if self._stale is not None:
            self._stale.add(key)

    async def refresh(self) -> None:
        async with self._turn:
            if self._stale is None:
                self._stale = {*self._folder.entries, *self._wrapped.keys()}
            async for key in drain(self._stale):
                if job_status := self.one(key):
                    self.by_key[key] = job_status
                else:
                    self.by_key.pop(key, None)
                self.changed.publish(key)

    def one(self, key: str) -> JobStatus | None:
        """Returns one job's status, without the cost of a first refresh."""
        if not (figures := self._health.figures(key)):
            return None
        entry, procedure = self._folder.entries.get(key), self._folder.in_force(key)
        return JobStatus.of(figures, procedure.config if procedure else None, entry.error if entry else None)
