"""Checks a command's result for `expect`, and picks from it for `parse`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import msgspec

from checkerd.engine.plan import Plan
from checkerd.engine.secrets import lines_of_secrets
from checkerd.engine.state import RunState
from checkerd.language.comparison import holds
from checkerd.language.expressions.expression import EVERY_VARIABLE, Expression
from checkerd.language.expressions.scope import Scope
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Condition, Expect, Parse
from checkerd.language.reader import BUILT_IN_VARIABLES
from checkerd.language.scalars import read_boolean
from checkerd.language.values import ANY, Json, PlainOutput, ValueType, brief, map_scalars
from checkerd.language.variables import Variable

_ARRAY = Variable(type=ValueType("array"))
_MOST_LISTED = 100


class CommandResult(msgspec.Struct):
    value: Json
    of_each_call: list[Json] = []
    marked: Json = None  # the value with a PlainOutput for each text that a command printed, if it has any
    is_constant: bool = False

    @classmethod
    def of(cls, plan: Plan, outputs: list[Json], previous: Json) -> "CommandResult":
        """Returns the result of the plan's calls. A constant that equals the `previous` result passes its text on."""
        is_constant = plan.kind.is_constant
        marked = [
            PlainOutput(each) if isinstance(each, str) and (not is_constant or each == previous) else each
            for each in outputs
        ]
        has_text = PlainOutput in map(type, marked)
        return cls(plan.shape(outputs), outputs, plan.shape(marked) if has_text else None, is_constant)

    def select(self, filter: Expression, scope: Scope, *, for_all: bool = False) -> Json:
        """Applies a filter to the value. Raises a ParseError if the filter reads into a command's plain text."""
        if self.marked is None:
            return filter.select(self.value, scope, for_all=for_all)
        selected = filter.select(self.marked, scope, for_all=for_all)
        return map_scalars(selected, lambda each: str(each) if isinstance(each, PlainOutput) else each)


class Change(NamedTuple):
    variable: str
    is_whole: bool  # or else items to append
    value: Json


def check_unpackings(unpackings: list[Expression], parsed: Collection[str], scope: Scope) -> None:
    """Raises before a command runs what would be raised after it, for the arrays that it cannot change."""
    scope.unpack([each for each in unpackings if each.reads.isdisjoint({"@result", *parsed})])


def listed(problems: list[str]) -> str:
    left_out = len(problems) - _MOST_LISTED
    return "; ".join(problems[:_MOST_LISTED]) + (f"; and {left_out} more" if left_out > 0 else "")


def misses(expectations: Iterable[Expect], result: CommandResult, scope: Scope) -> Iterator[str]:
    """Yields each comparison that does not hold, with the value seen and the value wanted."""
    for expect in expectations:
        for each in scope.unpack(expect.unpackings):
            seen = result.select(expect.filter, each, for_all=expect.op.startswith("*"))
            wanted = expect.value.render(each)
            if not holds(seen, expect.op, wanted):
                subject = "the result" if expect.filter.source == "@" else expect.filter.source
                miss = f"{subject} is {brief(seen)}, wanted {expect.op} {brief(wanted)}"
                yield f"{expect.message.text(each)} ({miss})" if expect.message else miss


def false_values(condition: Condition, result: CommandResult) -> Iterator[str]:
    """Yields a miss for each value of a `const` that is false as in JMESPath, or is text that reads as false."""
    # `const: []` makes no calls, and is as empty as a variable that holds [].
    for value in result.of_each_call if condition.entries.items else [result.value]:
        if value is False or value in (None, "", [], {}) or (isinstance(value, str) and read_boolean(value) is False):
            yield f"the value is {brief(value)}"


def parse_changes(
    entries: Iterable[Parse], result: CommandResult, scope: Scope, declared: Mapping[str, Variable]
) -> list[Change]:
    """Returns the changes that the entries make to variables. Each entry sees the ones before it."""
    changes: list[Change] = []
    added: dict[str, list[Json]] = {}  # joined to their variables only when read, since that copies the array

    def seeing(inputs: set[str]) -> Scope:
        nonlocal scope
        if names := [name for name in added if name in inputs or EVERY_VARIABLE in inputs]:
            scope = scope.having({name: scope.variables.get(name, []) + added.pop(name) for name in names})
        return scope

    for entry in entries:
        wanted = declared.get(entry.var) or Variable(type=BUILT_IN_VARIABLES[entry.var])
        values = []
        for each in seeing(entry.filter.inputs).unpack(entry.filter.unpackings):
            selected = result.select(entry.filter, each)
            try:
                values.append(_convert(entry, selected, wanted, scope.variables.get(entry.var, [])))
            except ValueError as error:
                raise Failure(ErrorType.PARSE, str(error)) from None
        if values and entry.op == "store":
            changes += [Change(entry.var, True, value) for value in (values if wanted.is_secret else values[-1:])]
            added.pop(entry.var, None)
            scope = scope.having({entry.var: values[-1]})
        elif values:
            changes.append(Change(entry.var, False, list(chain.from_iterable(values))))
            added.setdefault(entry.var, []).extend(changes[-1].value)
    return changes


def apply_changes(changes: list[Change], declared: Mapping[str, Variable], state: RunState) -> None:
    for name, is_whole, value in changes:
        state.learn_secrets(lines_of_secrets(declared, {name: value}))
        (state.assign if is_whole else state.extend)(name, value)


def _convert(entry: Parse, selected: Json, wanted: Variable, current: Json) -> Json:
    """Returns the value to store, or the items to append. Raises ValueError."""
    if entry.op != "store" and not isinstance(current, list):
        raise ValueError(f"'{entry.op}' needs an array, but variable '{entry.var}' holds {brief(current)}")
    if entry.op == "extend" and wanted.type == ANY:
        wanted = _ARRAY
    try:
        value = wanted.convert([selected] if entry.op == "push" else selected, entry.var)
    except ValueError as error:
        is_single = entry.op == "extend" and not isinstance(selected, list)
        raise ValueError(f"{error}; use 'push' to add one value" if is_single else error) from None
    if entry.var == "@deps" and not all(isinstance(item.get("task_uuid"), str) for item in value):
        raise ValueError(f'@deps holds task ids, {{"task_uuid": "…"}}, and cannot hold {brief(selected)}')
    return value
