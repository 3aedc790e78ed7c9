"""Holds the values that templates are evaluated against."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Protocol

from msgspec import Struct, structs

from checkerd.language.failures import ErrorType, Failure
from checkerd.language.values import Json, brief

MAX_UNPACKED = 100_000


class Unpacking(Protocol):
    """Describes a `{{* … }}`."""

    source: str
    inputs: set[str]

    def whole(self, scope: "Scope") -> Json: ...


class Scope(Struct, eq=False):
    """Holds a run's variables, and the element that each unpacking stands for at the moment."""

    variables: Mapping[str, Json]
    task_record: Callable[[], Json]
    elements: Mapping[Unpacking, Json] = {}
    unknown: Set[str] = frozenset()  # in a dry run, where a template that reads one stands for itself
    on_statuses_read: Callable[[], None] | None = None

    def read(self, name: str) -> Json:
        if name in self.unknown:
            return f"{{{{ {name} }}}}"
        if name == "@run":
            return self.task_record()
        if name == "@deps_status" and self.on_statuses_read:
            self.on_statuses_read()
        if name not in self.variables:
            raise Failure(ErrorType.TEMPLATE, f"variable '{name}' has no value yet; give it a default or store one")
        return self.variables[name]

    def having(self, values: Mapping[str, Json]) -> "Scope":
        return structs.replace(self, variables={**self.variables, **values})

    def unpack(self, unpackings: Sequence[Unpacking]) -> list["Scope"]:
        """Returns a scope per element, with all the arrays advancing together, or this one if nothing is unpacked."""
        if not unpackings:
            return [self]
        unfilled = {each: each.source for each in unpackings if each.inputs & self.unknown}
        arrays = {unpacking: unpacking.whole(self) for unpacking in unpackings if unpacking not in unfilled}
        for unpacking, array in arrays.items():
            if not isinstance(array, list):
                raise Failure(ErrorType.TEMPLATE, f"{unpacking.source} needs an array, but got {brief(array)}")
            if len(array) > MAX_UNPACKED:
                message = f"{unpacking.source} has {len(array)} elements, over the limit of {MAX_UNPACKED}"
                raise Failure(ErrorType.TEMPLATE, f"{message}; take a slice at a time")
        if len(set(map(len, arrays.values()))) > 1:
            lengths = ", ".join(f"{unpacking.source} has {len(array)}" for unpacking, array in arrays.items())
            raise Failure(ErrorType.TEMPLATE, f"arrays unpacked together must be equally long, but {lengths}")
        rows = zip(*arrays.values(), strict=True) if arrays else [()]
        return [structs.replace(self, elements=unfilled | dict(zip(arrays, row, strict=True))) for row in rows]
