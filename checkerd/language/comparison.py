"""Applies the operators of `expect`."""

import operator
from collections.abc import Callable

from checkerd.language.failures import ErrorType, Failure
from checkerd.language.scalars import read_boolean, read_number
from checkerd.language.values import Json, brief, equal, kind_of

_ORDERINGS: dict[str, Callable[[Json, Json], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
OPERATORS = tuple(star + name for star in ("", "*") for name in ("==", "!=", *_ORDERINGS))
_COLLECTIONS = {"array", "object"}
_SCALARS = {"string", "number", "boolean"}


def holds(seen: Json, op: str, wanted: Json) -> bool:
    """Returns whether the comparison holds. One that makes no sense raises a ParseError, so that it cannot pass."""
    if not op.startswith("*"):
        return _compare(seen, op, wanted, f"write '*{op}' to compare each element, or narrow the filter")
    if not isinstance(seen, list):
        raise Failure(ErrorType.PARSE, f"'{op}' needs an array, but got {brief(seen)}; write '{op[1:]}' for one value")
    verdicts = [_compare(element, op[1:], wanted, "narrow the filter, or unpack the value") for element in seen]
    return all(verdicts)


def _compare(seen: Json, op: str, wanted: Json, advice: str) -> bool:
    kinds = {kind_of(seen), kind_of(wanted)}
    if kinds & _COLLECTIONS and kinds & _SCALARS:
        raise Failure(ErrorType.PARSE, f"cannot compare {brief(seen)} with {brief(wanted)}; {advice}")
    if op not in _ORDERINGS:
        return equal(_read_like(seen, wanted), _read_like(wanted, seen)) == (op == "==")
    left, right = _as_number(seen), _as_number(wanted)
    if left is not None and right is not None:
        return _ORDERINGS[op](left, right)
    if kinds == {"string"}:
        return _ORDERINGS[op](seen, wanted)
    raise Failure(ErrorType.PARSE, f"'{op}' needs two numbers or two texts, but got {brief(seen)} and {brief(wanted)}")


def _read_like(value: Json, other: Json) -> Json:
    if not isinstance(value, str) or not isinstance(other, int | float):
        return value
    converted = read_boolean(value) if isinstance(other, bool) else read_number(value)
    return value if converted is None else converted


def _as_number(value: Json) -> Json:
    if isinstance(value, str):
        return read_number(value)
    return value if kind_of(value) == "number" else None
