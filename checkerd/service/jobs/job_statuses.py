"""Keeps the status of every job in order: this node's, and in a cluster those of all nodes together."""

import re
from typing import Protocol

import anyio

from checkerd.runner.event_topics import Topic
from checkerd.runner.shared_resources import Resources
from checkerd.service.health.job_health import JobHealth
from checkerd.service.jobs.merging import merged
from checkerd.service.jobs.own_statuses import OwnStatuses
from checkerd.service.jobs.status import JobStatus, drain

_NUMBER = re.compile("[0-9]+")


class Peers(Protocol):
    """Holds the other nodes' statuses, and publishes to `changed` each job that a refresh has changed."""

    changed: Topic[str]

    def of(self, key: str) -> dict[str, JobStatus]:
        """Returns the job's status on each other node, by the node's name."""

    async def refresh(self) -> None:
        """Reads what has changed. In an outage, what was last read stays."""


class JobStatuses:
    """Knows jobs by their history names. A lone node has no `peers`."""

    def __init__(self, resources: Resources, health: JobHealth, own: OwnStatuses, peers: Peers | None) -> None:
        self._resources = resources
        self._health = health
        self._peers = peers
        self._by_key: dict[str, JobStatus] = {}
        self._is_sorted = True
        self._stale: set[str] = set()
        self._turn = anyio.Lock()
        self.own = own
        own.changed.subscribe(self._stale.add)
        if peers:
            peers.changed.subscribe(self._stale.add)

    @property
    def is_cluster(self) -> bool:
        return self._peers is not None

    async def all(self) -> dict[str, JobStatus]:
        async with self._turn:
            self._health.look(with_retirements=True)
            await self.own.refresh()
            if self._peers:
                await self._peers.refresh()
            async for key in drain(self._stale):
                self._is_sorted &= key in self._by_key
                by_node = self.by_node(key, own := self.own.by_key.get(key))
                if job_status := merged(by_node) if by_node else own:
                    self._by_key[key] = job_status
                else:
                    self._by_key.pop(key, None)
            if not self._is_sorted:
                self._by_key = dict(sorted(self._by_key.items(), key=lambda pair: in_order(pair[0])))
                self._is_sorted = True
        return self._by_key

    async def one(self, key: str) -> tuple[JobStatus | None, dict[str, JobStatus]]:
        """Returns the job's status if there is such a job, and that on each node, without working out the others'."""
        if self._peers:
            await self._peers.refresh()
        self._health.look()
        by_node = self.by_node(key, own := self.own.one(key))
        return merged(by_node) if by_node else own, by_node

    def by_node(self, key: str, own: JobStatus | None) -> dict[str, JobStatus]:
        """Returns the job's status on each node of a cluster, and nothing on a lone node."""
        return ({self._resources.node.name: own} if own else {}) | self._peers.of(key) if self._peers else {}


def in_order(name: str) -> str:
    """Returns a sort key that puts node-2 before node-10."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), name.casefold())
