"""Compares what a simulated run did with what its test expects."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from checkerd.base.times import show_duration
from checkerd.commands.kind import Call
from checkerd.language.values import Json, equal
from checkerd.metrics.exposition import label_text
from checkerd.tools.testing.cases import Expectation, ExpectedCall
from checkerd.tools.testing.patterns import matches, one_line
from checkerd.tools.testing.simulated_runtime import MAX_TURNS, SimulatedRuntime

_LONGEST_DIFF = 60


def differences(expect: Expectation, simulation: SimulatedRuntime) -> list[str]:
    found = [simulation.abort] if simulation.abort else _differences(expect, simulation)
    return list(map(simulation.mask, found))


def _differences(expect: Expectation, simulation: SimulatedRuntime) -> Iterator[str]:
    if simulation.status != expect.status:
        why = f", at step '{simulation.step}': {simulation.error}" if simulation.error else ""
        yield f"status: expected {expect.status}, got {simulation.status}{why}"
    for piece in expect.error:
        if not (simulation.error and matches(f"*{piece}*", simulation.error)):
            yield f"error: expected it to hold: {piece}\ngot: {simulation.error or 'none'}"
    if expect.step not in (None, simulation.step):
        yield f"step: expected it to end at '{expect.step}', got '{simulation.step}'"
    if expect.takes is not None and abs(expect.takes - simulation.seconds) > 0.0005:
        yield f"takes: expected {show_duration(expect.takes)}, got {show_duration(simulation.seconds)}"
    yield from _compare("steps", expect.steps, simulation.trace.steps)
    if expect.calls is not None:
        yield from _compare_calls(expect.calls, simulation.calls)
    yield from _compare_variables(expect.vars, simulation.state.variables)
    yield from _compare("log", expect.log, simulation.trace.log)
    yield from _compare("questions", expect.questions, simulation.questions)
    if expect.metrics is not None:
        wanted = [_gauge_line(each.name, each.labels, each.value) for each in expect.metrics]
        seen = [_gauge_line(each["name"], each["labels"], each["value"]) for each in simulation.state.gauges.values()]
        yield from _compare("metrics", sorted(wanted), sorted(seen))


def _compare_calls(expected: Sequence[ExpectedCall], made: list[tuple[str, Call]]) -> Iterator[str]:
    wanted = [call for call in expected for _ in range(min(call.times, 10 * MAX_TURNS))]
    if found := list(_compare("calls", [one_line(call.command) for call in wanted], [line for line, _ in made])):
        yield from found
        return
    for number, (each, (line, call)) in enumerate(zip(wanted, made, strict=True), start=1):
        headers = call.request.get("headers", {})
        details = [
            *((key, getattr(each, key), getattr(call, key)) for key in ("user", "workdir", "stdin")),
            ("body", each.body, call.request.get("body")),
            *((f"env {name}", value, call.environment.get(name)) for name, value in each.env.items()),
            *((f"header {name}", value, headers.get(name)) for name, value in each.headers.items()),
        ]
        for what, pattern, seen in details:
            if pattern is not None and (seen is None or not matches(pattern, seen)):
                yield f"call {number}, {line}\n{what}: expected {_json(pattern)}, got {_json(seen)}"


def _compare_variables(expected: Mapping[str, Json], variables: Mapping[str, Json]) -> Iterator[str]:
    for name, value in expected.items():
        if name not in variables:
            yield f"variable '{name}': expected {_json(value)}, but it has no value"
        elif not equal(value, variables[name]):
            yield _diff(f"variable '{name}'", *(_json(each, 2).splitlines() for each in (value, variables[name])))


def _compare(what: str, patterns: Sequence[str] | None, lines: Sequence[str]) -> Iterator[str]:
    if patterns is not None and not (len(patterns) == len(lines) and all(map(matches, patterns, lines))):
        # A pattern is shown as a line that it matches, so that the diff has only what really differs.
        distinct = list(dict.fromkeys(lines))
        placeholders = {
            each: next((line for line in distinct if matches(each, line)), each)
            for each in set(patterns)
            if "*" in each
        }
        wanted = [
            lines[number] if number < len(lines) and matches(each, lines[number]) else placeholders.get(each, each)
            for number, each in enumerate(patterns)
        ]
        yield _diff(what, _folded(wanted), _folded(lines))


def _folded(lines: Sequence[str]) -> list[str]:
    runs = ((line.replace("\n", "\\n"), len(list(same))) for line, same in groupby(lines))
    return [line if count == 1 else f"{line}  ({count} times)" for line, count in runs]


def _diff(what: str, wanted: list[str], seen: list[str]) -> str:
    changes = list(difflib.unified_diff(wanted, seen, lineterm="", n=2))[3:]
    lines = ["  …" if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in changes[:_LONGEST_DIFF]]
    more = [f"  … and {len(changes) - _LONGEST_DIFF} more lines"] if len(changes) > _LONGEST_DIFF else []
    return "\n".join([f"{what}: - expected, + got", *lines, *more])


def _gauge_line(name: str, labels: Mapping[str, str], value: float) -> str:
    return f"{name}{{{label_text(dict(sorted(labels.items())))}}} {value:.15g}"


def _json(value: Json, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, sort_keys=True)
