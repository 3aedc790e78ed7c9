"""Declares what the engine needs from outside."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import msgspec

from checkerd.commands.kind import Call
from checkerd.language.values import Json
from checkerd.metrics.series import StoredGauge
from checkerd.store.task import Task

T = TypeVar("T")


class Ticket(msgspec.Struct, frozen=True, omit_defaults=True):
    """Names one attempt at a call. It is stored before the attempt starts."""

    id: str
    boot: str
    slot: int | None = None  # where the proof lies that its command has not started
    pinned: dict[str, Json] = {}  # a built-in operation's arguments, with ids in place of names


class Runtime(Protocol):
    def now(self) -> float:
        """Returns seconds on a clock that means the same after a restart."""

    async def sleep_until(self, moment: float) -> None: ...

    async def new_ticket(self, call: Call) -> Ticket:
        """Returns a ticket for one attempt at the call. Raises a Failure if the call names an unknown task."""

    async def perform(self, call: Call, ticket: Ticket, *, resumed: bool) -> Json:
        """Returns the call's result, or raises a Failure. A ticket is acted on at most once, however often given."""

    async def compute(self, work: Callable[[], T]) -> T:
        """Returns the result of filters or templates, which may take long. The work must change nothing."""

    async def wait_for_tasks(self, task_ids: list[str]) -> list[Task]:
        """Returns the tasks, in this order, once all have ended."""

    async def wait_for_approval(self, question: str, *, is_new: bool) -> None:
        """Returns once the position `is_approved`."""

    async def regain_lock(self) -> None:
        """Returns once the run holds its lock, which a resumed run may have to wait for."""

    async def stop_commands(self, *, force: bool) -> None:
        """Ends the commands and children that the engine was cancelled away from."""

    def export(self, gauge: StoredGauge) -> None: ...

    def trouble(self, problem: str) -> None: ...

    def task_record(self) -> Json: ...

    async def save(self) -> None:
        """Returns when the run's state is safely stored."""

    def save_soon(self) -> None: ...

    def report(self, event: str, **details: Json) -> None: ...

    def show_waiting(self, reason: str | None) -> None: ...
