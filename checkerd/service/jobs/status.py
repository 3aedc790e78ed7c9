"""Says how a procedure or wrapped job stands, in a form that is quick to sort ten thousand of."""

import math
from collections.abc import AsyncIterator
from typing import cast, get_args

import anyio
import msgspec

from checkerd.api.jobs import JobState
from checkerd.base.status import FAILED
from checkerd.language.config import Config
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.metrics.series import LastRun, Series, stuck_after

STATES: tuple[JobState, ...] = get_args(JobState)
NEEDS_ATTENTION = frozenset(STATES[:-2])
_JOBS_IN_A_ROW = 200  # before the event loop gets a turn
_OVERDUE_AFTER = 300


class PendingApproval(msgspec.Struct, frozen=True):
    task: str
    question: str
    instance: str


class JobStatus(msgspec.Struct, omit_defaults=True):
    """Holds one job's status on one node. Nodes of other versions read it, so a new field needs a default."""

    name: str
    user: str | None
    description: str | None
    tags: tuple[str, ...]
    searchable: str
    lasting_states: tuple[str, ...]  # those that do not depend on the time
    stuck_at: float
    next_run: float
    last_run: LastRun | None
    failures: list[LastRun]  # the last run of each instance that is failing
    error: str | None = None
    approval: PendingApproval | None = None
    is_placed: bool = False
    run_on_node: str | None = None
    is_away: bool = False  # its node is silent or stopped

    @classmethod
    def of(
        cls, figures: ProcedureFigures, config: Config | None, error: str | None, approval: PendingApproval | None
    ) -> "JobStatus":
        description, tags = (config.description, config.tags) if config else (None, ())
        name, user = figures.labels["procedure"], figures.labels.get("user")
        runs = [series["last_run"] for series in figures.series.values() if "last_run" in series]
        failures = [
            series["last_run"]
            for series in figures.series.values()
            if "last_run" in series and (series["last_run"]["status"] in FAILED or series.get("consecutive_failures"))
        ]
        holds = {
            "failing": failures,
            "broken": figures.valid is False,
            "approval": approval,
            "running": figures.running_since,
            "paused": figures.paused,
        }
        limits = (
            min(starts) + stuck_after(figures.series.get(instance, Series()))
            for instance, starts in figures.running_since.items()
        )
        return cls(
            name,
            user,
            description,
            tags,
            " ".join((name, user or "", description or "", *tags, *figures.series, *figures.next_runs)).casefold(),
            tuple(state for state, does in holds.items() if does),
            math.inf if approval else min(limits, default=math.inf),
            min(figures.next_runs.values(), default=math.inf),
            max(runs, key=lambda run: run["finished"], default=None),
            failures,
            error,
            approval,
            bool(config and config.is_placed),
            config.run_on_node if config else None,
        )

    def once_away(self, *, is_stranded: bool) -> "JobStatus":
        """Returns the status once its node is away: nothing counts as under way, and a stranded run is stuck."""
        states = tuple(state for state in self.lasting_states if state not in ("approval", "running"))
        stuck_at = 0 if is_stranded else math.inf
        return msgspec.structs.replace(self, lasting_states=states, stuck_at=stuck_at, approval=None, is_away=True)

    def states(self, now: float) -> tuple[JobState, ...]:
        is_stuck, is_overdue = now > self.stuck_at, now > self.next_run + _OVERDUE_AFTER
        if not (is_stuck or is_overdue):
            return cast("tuple[JobState, ...]", self.lasting_states)
        passing = {"stuck": is_stuck, "overdue": is_overdue}
        return tuple(state for state in STATES if passing.get(state) or state in self.lasting_states)


async def drain(keys: set[str]) -> AsyncIterator[str]:
    """Takes the keys out of the set one at a time, since the visitor may leave in the middle, and yields each."""
    for number, key in enumerate(list(keys), start=1):
        keys.discard(key)
        yield key
        if number % _JOBS_IN_A_ROW == 0:
            await anyio.lowlevel.checkpoint()
