"""Holds a run's state as plain data, stored in small entries so that a change rewrites only itself.

It is read for storing only while the engine awaits something, so the engine can go on from any `await`.
"""

import re
from collections import deque
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from checkerd.base.ids import TASK_ID
from checkerd.base.status import Status
from checkerd.engine.runtime import Ticket
from checkerd.engine.secrets import NO_SECRETS, Secrets
from checkerd.health.failures import STAGES
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import ControlFlow
from checkerd.language.values import Json, shorten, to_json
from checkerd.metrics.series import StoredGauge

MAX_MESSAGE_TEXT = 1 << 20
MAX_GAUGES = 10_000
Stage = Literal["start", "when", "assert", "approve", "conditions", "action", "handler", "leave"]
NotedFailure = tuple[ErrorType, str, ErrorType | None]


class Position(msgspec.Struct, omit_defaults=True):
    """Holds where the run is in its current step."""

    step: int = 0
    stage: Stage = "start"
    wake_at: float = 0
    waiting_for: str | None = None
    condition: int = 0
    streak: int = 0
    misses: dict[int, int] = {}
    failed_asserts: dict[int, list[str]] = {}
    question: str | None = None
    is_approved: bool = False
    command_begun: bool = False
    is_half_done: bool = False  # the action has begun, perhaps before a repeat or retry, and `when` no longer counts
    has_acted: bool = False  # the action is over and its `parse` applied
    failed_call: NotedFailure | None = None
    failed_tickets: dict[str, str] = {}  # by the key of each of the action's calls that did not finish
    has_read_statuses: bool = False  # `@deps_status`
    raised_children: list[str] = []  # those whose failure is the step's or the run's error
    is_retrying_children: bool = False  # it waits for `failed_children` before anything else
    handler: str | None = None
    flow: ControlFlow = "continue"
    error: str | None = None  # as `run_error` has it: "Type: message"

    @property
    def error_type(self) -> str | None:
        return self.error and self.error.partition(":")[0]


class CallState(msgspec.Struct, omit_defaults=True):
    """Holds how far one call of the current command has come. `ticket` is set while an attempt may be under way."""

    key: str
    ticket: Ticket | None = None
    failures: int = 0
    streak: int = 0
    wake_at: float = 0
    done: bool = False
    has_result: bool = False
    result: Json = None
    failure: NotedFailure | None = None  # under `keep-going`
    failed_ticket: str | None = None  # the id of its last attempt that failed, which is also that of a child


class FailedChild(msgspec.Struct, array_like=True):
    """Describes a task in `@deps` that did not succeed."""

    step: str | None = None  # the one that waited for it; None if a retry found it in `@deps_status`
    ending: str = ""


class ChildCalls(msgspec.Struct):
    """Holds the results, by key, of the calls of the latest action that added to `@deps`."""

    step: str
    results: dict[str, Json]

    def renamed(self, new_ids: Mapping[str, str]) -> "ChildCalls":
        """Returns the calls with these ids replaced, wherever a program's output may have had them."""
        text = re.sub(TASK_ID, lambda found: new_ids.get(found[0], found[0]), to_json(self.results))
        return ChildCalls(self.step, msgspec.json.decode(text))

    def without(self, task_ids: Set[str]) -> dict[str, list[Json]]:
        """Returns, as finished calls, those that started none of these tasks."""
        return {
            key: [result]
            for key, result in self.results.items()
            if task_ids.isdisjoint(found[0] for found in re.finditer(TASK_ID, to_json(result)))
        }


class Verdict(msgspec.Struct, omit_defaults=True):
    """Holds how the steps before `finally` ended, and what a retry needs of them."""

    status: Status
    error: str | None = None
    position: Position = msgspec.field(default_factory=Position)
    finished_calls: dict[str, list[Json]] = {}
    deps: list[Json] = []
    deps_status: list[Json] | None = None
    failed_children: dict[str, FailedChild] = {}
    is_final_word: bool = False  # `finally` is over, and has not changed the status


@dataclass(slots=True, eq=False, repr=False)  # a repr would show secrets
class RunState:
    variables: dict[str, Json]
    secrets: Secrets = NO_SECRETS
    verdict: Verdict | None = None
    gauges: dict[str, StoredGauge] = field(default_factory=dict)
    position: Position = field(default_factory=Position)
    calls: dict[int, CallState] = field(default_factory=dict)
    # The results, by key, of the calls that succeeded before this step's action failed. A retry starts with them.
    # Each is in a list, which is empty if nothing used the output.
    finished_calls: dict[str, list[Json]] = field(default_factory=dict)
    # By id, until a step or a handler has dealt with them.
    failed_children: dict[str, FailedChild] = field(default_factory=dict)
    child_calls: ChildCalls | None = None
    # By each step that did not get to its action: the stage that it got to.
    cut_short: dict[str, str] = field(default_factory=dict)
    messages: deque[str] | tuple[()] = ()
    stored_keys: set[str] = field(default_factory=set)
    _first_message: int = 0
    _message_text: int = 0
    _parts: dict[str, int] = field(default_factory=dict)
    _changed: dict[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.variables = {"@result": None, "@deps": [], "@deps_status": [], "@error": None, **self.variables}

    @property
    def tickets(self) -> list[Ticket]:
        return [call.ticket for call in self.calls.values() if call.ticket]

    def assign(self, name: str, value: Json) -> None:
        for part in range(1, self._parts.get(name, 0)):
            self._remove(f"var/{name}/{part}")
        self.variables[name] = self._changed[f"var/{name}/0"] = value
        self._parts[name] = 1

    def extend(self, name: str, items: list[Json]) -> None:
        if name not in self._parts:
            self.assign(name, self.variables.get(name, []) + items)
            return
        self.variables[name] = self.variables[name] + items
        self._changed[f"var/{name}/{self._parts[name]}"] = items
        self._parts[name] += 1

    def note_call(self, index: int, call: CallState) -> None:
        self.calls[index] = self._changed[f"call/{index}"] = call

    def end_command(self) -> None:
        for index in self.calls:
            self._remove(f"call/{index}")
        self.calls = {}
        self.position.command_begun, self.position.failed_call = False, None

    def record_finished_calls(self) -> None:
        if self.position.stage == "action":
            self.keep_finished_calls(
                {call.key: [call.result] * call.has_result for call in self.calls.values() if call.done}
            )
            for call in self.calls.values():
                if not call.done and (ticket := call.ticket.id if call.ticket else call.failed_ticket):
                    self.position.failed_tickets[call.key] = ticket

    def keep_finished_calls(self, results: dict[str, list[Json]]) -> None:
        if results:
            self.finished_calls = self._changed["finished"] = self.finished_calls | results

    def note_child_calls(self, calls: ChildCalls) -> None:
        self.child_calls = self._changed["child-calls"] = calls

    def note_reached(self, step: str, stage: Stage) -> None:
        """Notes how far the step has got, which says what the run's success would prove."""
        if stage in STAGES[:-1]:
            self.cut_short[step] = stage
        elif not self.cut_short.pop(step, None):
            return
        self._changed["cut-short"] = self.cut_short

    def note_failures(self, failed: dict[str, FailedChild]) -> None:
        if failed or self.failed_children:
            self.failed_children = self._changed["failed-children"] = failed

    def forget_failures(self, task_ids: Iterable[str]) -> None:
        gone = set(task_ids)
        self.note_failures({task: child for task, child in self.failed_children.items() if task not in gone})

    def forget_read_failures(self) -> None:
        """Leaves the children in `@deps_status` to the procedure, if it has read that."""
        if self.position.has_read_statuses and self.failed_children:
            shown = {record["task_uuid"] for record in self.variables["@deps_status"]}
            self.forget_failures(shown.difference(self.position.raised_children))
        self.position.has_read_statuses = False

    def move_to(self, position: Position) -> None:
        self.position = position
        if self.finished_calls:
            self.finished_calls = {}
            self._remove("finished")

    def begin_finally(self, status: Status, error: str | None, first_step: int) -> None:
        self.record_finished_calls()
        self.end_command()
        self.forget_read_failures()
        verdict = Verdict(status, error, self.position, self.finished_calls, self.variables["@deps"])
        if error:
            verdict.deps_status, verdict.failed_children = self.variables["@deps_status"], self.failed_children
            self.note_failures({})
        self.note_verdict(verdict)
        self.move_to(Position(first_step))
        self.assign("@deps", [])

    def rewind_to_verdict(self, verdict: Verdict) -> None:
        """Goes back to where the steps before `finally` failed, for a retry to read."""
        self.position, self.finished_calls, self.calls = verdict.position, verdict.finished_calls, {}
        self.variables["@deps"], self.failed_children = verdict.deps, verdict.failed_children
        if verdict.deps_status is not None:
            self.variables["@deps_status"] = verdict.deps_status

    def note_verdict(self, verdict: Verdict) -> None:
        self.verdict = self._changed["verdict"] = verdict

    def verdict_so_far(self) -> dict[str, Json]:
        """Returns the fields that `@run` takes from the verdict during `finally`."""
        if not (verdict := self.verdict):
            return {}
        return {"task_status": str(verdict.status), "run_error": self.secrets.mask_value(verdict.error)}

    def learn_secrets(self, lines: Iterable[str]) -> None:
        """Adds lines to mask. They are stored, so that a secret renewed before a resume or retry stays masked."""
        if (secrets := self.secrets.including(lines)) is not self.secrets:
            self.secrets, self._changed["secrets"] = secrets, secrets.lines

    def carry_over(self, earlier: "RunState") -> None:
        """Takes from an earlier run what a retry keeps besides the variables."""
        self.learn_secrets(earlier.secrets.lines)
        if earlier.child_calls:
            self.note_child_calls(earlier.child_calls)
        self.cut_short = self._changed["cut-short"] = dict(earlier.cut_short)
        for gauge in earlier.gauges.values():
            self.set_gauge(gauge)

    def set_gauge(self, given: Mapping[str, Json]) -> StoredGauge:
        """Keeps the gauge with its secrets masked, and returns it so. Raises a Failure past MAX_GAUGES."""
        name, labels = given["name"], {label: self.secrets.mask(value) for label, value in given["labels"].items()}
        key = to_json((name, labels))
        help = self.secrets.mask_value(given["help"])
        gauge = StoredGauge(name=name, value=given["value"], labels=labels, help=help, key=key)
        if key not in self.gauges and len(self.gauges) >= MAX_GAUGES:
            raise Failure(ErrorType.COMMAND, f"a run may set {MAX_GAUGES} gauges; use fewer labels")
        self.gauges[key] = self._changed[f"gauge/{key}/0"] = gauge
        return gauge

    def add_message(self, message: str) -> None:
        """Adds a log line. Past MAX_MESSAGE_TEXT the oldest go, so that a wait which logs for days stays small."""
        messages = self.messages = self.messages or deque()
        message = shorten(message, MAX_MESSAGE_TEXT // 2)
        self._changed[f"log/{self._first_message + len(messages)}"] = message
        messages.append(message)
        self._message_text += len(message) + 1
        while self._message_text > MAX_MESSAGE_TEXT:
            self._message_text -= len(messages.popleft()) + 1
            self._remove(f"log/{self._first_message}")
            self._first_message += 1

    def take_changes(self) -> dict[str, bytes | None]:
        """Returns the entries to write since the last time, with None for those to delete."""
        changed, self._changed = self._changed, {}
        changed["position"] = self.position
        entries = {
            key: None if value is msgspec.UNSET else msgspec.json.encode(value) for key, value in changed.items()
        }
        for key, entry in entries.items():
            (self.stored_keys.discard if entry is None else self.stored_keys.add)(key)
        return entries

    def restore(self, entries: Mapping[str, bytes]) -> None:
        for key in sorted(entries, key=_storing_order):
            kind, _, name = key.partition("/")
            if kind == "position":
                self.position = msgspec.json.decode(entries[key], type=Position)
            elif kind == "finished":
                self.finished_calls = msgspec.json.decode(entries[key])
            elif kind == "failed-children":
                self.failed_children = msgspec.json.decode(entries[key], type=dict[str, FailedChild])
            elif kind == "cut-short":
                self.cut_short = msgspec.json.decode(entries[key])
            elif kind == "child-calls":
                self.child_calls = msgspec.json.decode(entries[key], type=ChildCalls)
            elif kind == "verdict":
                self.verdict = msgspec.json.decode(entries[key], type=Verdict)
            elif kind == "secrets":
                self.learn_secrets(msgspec.json.decode(entries[key]))
            elif kind == "gauge":
                self.set_gauge(msgspec.json.decode(entries[key]))
            elif kind == "call":
                self.calls[int(name)] = msgspec.json.decode(entries[key], type=CallState)
            elif kind == "log":
                self._first_message = self._first_message if self.messages else int(name)
                self.add_message(msgspec.json.decode(entries[key]))
            elif kind == "var":
                variable, part = name.split("/")
                (self.assign if part == "0" else self.extend)(variable, msgspec.json.decode(entries[key]))
        self._changed = {"secrets": self.secrets.lines} if self.secrets.lines else {}
        self.stored_keys = set(entries)

    def _remove(self, key: str) -> None:
        if key in self.stored_keys:
            self._changed[key] = msgspec.UNSET
        else:
            self._changed.pop(key, None)


def _storing_order(key: str) -> tuple[str, int]:
    prefix, _, number = key.rpartition("/")
    return (prefix, int(number)) if prefix else (key, 0)
