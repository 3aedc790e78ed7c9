"""Holds what the lists show of a procedure or wrapped job, in a form that is quick to sort ten thousand of."""

import math
from collections.abc import AsyncIterator

import anyio
import msgspec

from checkerd.health.states import Finding, Lateness, State
from checkerd.language.config import Config
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.metrics.series import LastRun

_JOBS_IN_A_ROW = 200  # before the event loop gets a turn


class JobStatus(msgspec.Struct, omit_defaults=True):
    """Holds one job's status on one node. Nodes of other versions read it, so a new field needs a default."""

    name: str
    user: str | None
    description: str | None
    tags: tuple[str, ...]
    searchable: str
    next_run: float
    last_run: LastRun | None
    findings: list[Finding] = []
    is_running: bool = False
    error: str | None = None
    is_placed: bool = False
    is_elsewhere: bool = False
    run_on_node: str | None = None
    is_away: bool = False  # its node is silent or stopped

    @classmethod
    def of(cls, figures: ProcedureFigures, config: Config | None, error: str | None) -> "JobStatus":
        description, tags = (config.description, config.tags) if config else (None, ())
        name, user = figures.labels["procedure"], figures.labels.get("user")
        runs = [series["last_run"] for series in figures.series.values() if "last_run" in series]
        return cls(
            name,
            user,
            description,
            tags,
            " ".join((name, user or "", description or "", *tags, *figures.series, *figures.next_runs)).casefold(),
            min(figures.next_runs.values(), default=math.inf),
            max(runs, key=lambda run: run["finished"], default=None),
            list(figures.findings or ()),
            bool(figures.running_since),
            error,
            figures.is_placed_here is not None,
            figures.is_placed_here is False,
            config.run_on_node if config else None,
        )

    def once_away(self, stranded_since: float | None) -> "JobStatus":
        """Returns the status once its node is away: nothing counts as under way, and a stranded run is stuck."""
        findings = [
            each
            for each in self.findings
            if each.state not in (State.STUCK, State.NEEDS_APPROVAL) and each.lateness != Lateness.QUEUE
        ]
        if stranded_since is not None:
            findings.append(Finding(State.STUCK, stranded_since, "its node has gone silent with a run under way"))
        return msgspec.structs.replace(self, findings=findings, is_running=False, is_away=True)


async def drain(keys: set[str]) -> AsyncIterator[str]:
    """Takes the keys out of the set one at a time, since the visitor may leave in the middle, and yields each."""
    for number, key in enumerate(list(keys), start=1):
        keys.discard(key)
        yield key
        if number % _JOBS_IN_A_ROW == 0:
            await anyio.lowlevel.checkpoint()
