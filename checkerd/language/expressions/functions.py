"""Defines the functions that checkerd adds to JMESPath."""

import math
import re
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import Any, cast

from jmespath import functions

from checkerd.base.errors import suggestion
from checkerd.language.expressions.cpu_limit import PATTERN_LIMIT, CpuTimeUp
from checkerd.language.scalars import read_number
from checkerd.language.values import Json, brief, equal, from_json, identity, kind_of, to_text

_PATTERN_SECONDS = 5
# `checker test` sets its simulated clock here.
WALL_CLOCK: ContextVar[Callable[[], float]] = ContextVar("wall_clock", default=time.time)


def _takes(*types: str, more: bool = False) -> Callable[[Any], Any]:
    arguments = [{"types": name.split(), "variadic": more} for name in types]
    return cast(Any, functions.signature)(*arguments)  # type: ignore[no-any-return]


def _distinct(values: Iterable[Json]) -> list[Json]:
    first_seen: dict[object, Json] = {}
    for value in values:
        first_seen.setdefault(identity(value), value)
    return list(first_seen.values())


def _operand(value: Json) -> Json:
    """Returns the value as a number. Text that reads as one will do, since that is what most commands print."""
    number = read_number(value) if isinstance(value, str) else value
    if number is None:
        raise ValueError(f"arithmetic needs numbers, but got {brief(value)}")
    return number


def _finite_result(number: float) -> Json:
    """Returns a whole number as an int, since every tool reads 2 and not all read 2.0. Refuses infinity."""
    if not math.isfinite(number):
        raise ValueError("the result is too large")
    return int(number) if number == int(number) and abs(number) < 2**53 else number


class Functions(functions.Functions):
    @_takes("array", "array")
    def _func_union(self, left: list[Json], right: list[Json]) -> list[Json]:
        return _distinct(left + right)

    @_takes("array", "array")
    def _func_intersection(self, left: list[Json], right: list[Json]) -> list[Json]:
        kept = set(map(identity, right))
        return _distinct(value for value in left if identity(value) in kept)

    @_takes("array", "array")
    def _func_difference(self, left: list[Json], right: list[Json]) -> list[Json]:
        dropped = set(map(identity, right))
        return _distinct(value for value in left if identity(value) not in dropped)

    @_takes("array", more=True)
    def _func_sum_by(self, items: list[Json], key: Any = None) -> Json:
        numbers = items if key is None else [key.visit(key.expression, item) for item in items]
        for number in numbers:
            if kind_of(number) != "number":
                raise ValueError(f"sum_by() adds numbers, but got {brief(number)}")
        return sum(numbers)

    @_takes("string", "string")
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator) if text else []

    @_takes("string")
    def _func_trim(self, text: str) -> str:
        return text.strip()

    @_takes("string")
    def _func_from_json(self, text: str) -> Json:
        try:
            return from_json(text)
        except ValueError as error:
            raise ValueError(f"{brief(text)} is not JSON: {error}") from None

    @_takes("string", "string")
    def _func_matches(self, text: str, pattern: str) -> bool:
        try:
            found = PATTERN_LIMIT.spend(_PATTERN_SECONDS, partial(re.search, pattern, text))
        except re.error as error:
            raise ValueError(f"{brief(pattern)} is not a regular expression: {error}") from None
        if isinstance(found, CpuTimeUp):
            raise ValueError(f"{brief(pattern)} took over {_PATTERN_SECONDS}s; take out any repeat inside a repeat")
        return found is not None

    @_takes("object")
    def _func_items(self, value: dict[str, Json]) -> list[Json]:
        return [list(pair) for pair in value.items()]

    @_takes()
    def _func_now(self) -> int:
        return int(WALL_CLOCK.get()())

    @_takes("string")
    def _func_to_epoch(self, text: str) -> Json:
        try:
            moment = datetime.fromisoformat(text.strip())
        except ValueError:
            raise ValueError(f"{brief(text)} is not an ISO 8601 time, such as 2027-03-01T14:30:00Z") from None
        return _finite_result(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())

    @_takes("number string", "number string")
    def _func_add(self, left: Json, right: Json) -> Json:
        return _finite_result(_operand(left) + _operand(right))

    @_takes("number string", "number string")
    def _func_subtract(self, left: Json, right: Json) -> Json:
        return _finite_result(_operand(left) - _operand(right))

    @_takes("number string", "number string")
    def _func_multiply(self, left: Json, right: Json) -> Json:
        return _finite_result(_operand(left) * _operand(right))

    @_takes("number string", "number string")
    def _func_divide(self, left: Json, right: Json) -> Json:
        return _finite_result(_operand(left) / _operand(right))

    @_takes("array string", "")
    def _func_contains(self, subject: list[Json] | str, wanted: Json) -> bool:
        # The library has true equal to 1.
        return wanted in subject and (isinstance(subject, str) or any(equal(item, wanted) for item in subject))

    @_takes("")
    def _func_to_string(self, value: Json) -> str:
        # The library escapes all but ASCII, which would change the bytes that are not UTF-8.
        return to_text(value)

    @_takes("")
    def _func_to_number(self, value: Json) -> Json:
        # The library lets "nan" and "inf" through, which JSON cannot hold.
        number = cast(Any, super())._func_to_number(value)
        return None if isinstance(number, float) and not math.isfinite(number) else number


FUNCTIONS = Functions()
_SIGNATURES: dict[str, Any] = {name: entry["signature"] for name, entry in cast(Any, Functions).FUNCTION_TABLE.items()}


def check_call(name: str, is_expression: list[bool]) -> None:
    """Raises ValueError for a bad call. `is_expression` says of each argument whether it is an `&expression`."""
    if name not in _SIGNATURES:
        raise ValueError(f"unknown function '{name}'{suggestion(name, _SIGNATURES)}")
    signature, given = _SIGNATURES[name], len(is_expression)
    if name == "sum_by" and given > 1:
        signature = ({"types": ["array"]}, {"types": ["expref"]})
    takes_more = signature and signature[-1].get("variadic")
    if given < len(signature) or (given > len(signature) and not takes_more):
        raise ValueError(f"{name}() takes {'at least ' if takes_more else ''}{len(signature)} argument(s), not {given}")
    for position, found in enumerate(is_expression):
        if found != (position < len(signature) and "expref" in signature[position]["types"]):
            advice = "a value; remove the &" if found else "an expression; write it like &name"
            raise ValueError(f"argument {position + 1} of {name}() is {advice}")
