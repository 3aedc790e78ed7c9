"""Defines what all operations share. Each one stands beside the type of its answer, in the module for its subject."""

from collections.abc import Awaitable, Callable, Sequence
from inspect import getmembers, iscoroutinefunction
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, dataclass_transform

from checkerd.base.task_record import TaskRecord

Answer = TypeVar("Answer")


class Caller(NamedTuple):
    """Says who asks for an operation: a person, or the run whose id is `task`."""

    who: str
    new_id: str  # for what the operation makes, so that asking twice makes one
    task: str | None = None
    secrets: Sequence[str] = ()


# Importing msgspec or making dataclasses would add up to 10 ms to every `checker` command.
@dataclass_transform(kw_only_default=True)
class Operation(Generic[Answer]):
    """Holds one request to the daemon, with its arguments as fields. It must be safe to ask for twice."""

    op: ClassVar[str]  # its name on the control socket
    is_endless: ClassVar[bool] = False  # it answers when something ends, so it has no time limit

    def __init__(self, **arguments: object) -> None:
        vars(self).update(arguments)

    def note_caller(self, caller: Caller) -> None:
        """Fills in the arguments that come from who is asking."""

    def tasks_named(self) -> list[str]:
        """Returns the arguments that refer to tasks: ids, starts of ids, or procedures' names."""
        return []

    def pinned(self, records: Sequence[TaskRecord]) -> dict[str, Any]:
        """Returns arguments that mean the same after a restart, given the record of each task that is named."""
        return {}

    def pin(self, arguments: dict[str, Any]) -> None:
        """Takes the arguments that `pinned` returned, now or before a restart."""
        vars(self).update(arguments)


class Attributed(Operation[Answer]):
    """Records who asked for it. The control socket fills in its peer if nobody is named."""

    who: str | None = None

    def note_caller(self, caller: Caller) -> None:
        self.who = caller.who


class Handlers:
    """Finds the handler of each operation, for the control socket and the built-in `checker`."""

    def __init__(self) -> None:
        self.operations: dict[str, type[Operation[Any]]] = {}
        self._handlers: dict[str, Callable[[Any], Awaitable[Any]]] = {}

    def add(self, *services: object) -> None:
        """Adds each public coroutine method that takes an `operation`. A later one replaces an earlier one."""
        for service in services:
            for name, method in getmembers(type(service), iscoroutinefunction):
                if not name.startswith("_") and (operation := method.__annotations__.get("operation")):
                    self.operations[operation.op], self._handlers[operation.op] = operation, getattr(service, name)

    def ask(self, operation: Operation[Answer]) -> Awaitable[Answer]:
        return self._handlers[operation.op](operation)
