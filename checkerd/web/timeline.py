"""Gathers a run's events into its steps and their attempts."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, TypedDict

import msgspec

from checkerd.base.errors import NotFound
from checkerd.base.run_folder import EVENTS
from checkerd.base.status import Status
from checkerd.base.task_record import TaskRecord, local_log_folder
from checkerd.web.logs import open_log

_HEAD, _TAIL = 1 << 20, 3 << 20
_MOST_STEPS = 500
_MOST_ENTRIES = 60
_MOST_CHILDREN = 200
_OF_THE_OUTLINE = re.compile(rb'"event": ?"(?:step|end|skip|error)"')
Event = dict[str, Any]


class TimelineEntry(TypedDict):
    """Describes a call or another event in a step. Times are Unix seconds. What is still going on has no end."""

    kind: str
    text: str
    start: float
    end: float | None
    status: str | None
    note: str | None


class StepRun(TypedDict):
    """Describes one step of a run. Its status may also be HANDLED: a handler let the run go on after an error."""

    name: str
    is_final: bool
    status: str
    start: float
    end: float | None
    calls: int
    failed_calls: int
    entries: list[TimelineEntry]
    left_out: int


class Timeline(TypedDict):
    steps: list[StepRun]
    children: list[str]
    is_partial: bool


def timeline_of(task: TaskRecord, *, is_outline: bool = False) -> Timeline:
    return read_timeline(local_log_folder(task), task["user"], task["task_status"], task["step"], is_outline=is_outline)


def read_timeline(
    log_dir: str | None, user: str | None, status: str, last_step: str | None, *, is_outline: bool = False
) -> Timeline:
    """Returns the timeline of a task with this status and last step, or an empty one if its events cannot be read.

    An outline has just each step's status and times, and is quick however many calls there were.
    """
    try:
        with open_log(log_dir, user, EVENTS) as file:
            size = os.fstat(file.fileno()).st_size
    except NotFound:
        return Timeline(steps=[], children=[], is_partial=False)
    return _timeline(log_dir, user, size, status, last_step, is_outline)


@lru_cache(maxsize=256)
def _timeline(
    log_dir: str, user: str | None, size: int, status: str, last_step: str | None, is_outline: bool
) -> Timeline:
    builder = _TimelineBuilder()
    for event in _events(log_dir, user, size, is_outline):
        with suppress(KeyError, TypeError, ValueError):  # a wrapped job's file is its user's word
            builder.take(event)
    steps = builder.finish(status, last_step)
    is_partial = size > _HEAD + _TAIL or len(steps) > _MOST_STEPS or len(builder.children) > _MOST_CHILDREN
    return Timeline(
        steps=_ends_of(steps, _MOST_STEPS), children=builder.children[:_MOST_CHILDREN], is_partial=is_partial
    )


def _events(log_dir: str, user: str | None, size: int, is_outline: bool) -> Iterator[Event]:
    with open_log(log_dir, user, EVENTS) as file:
        is_whole = size <= _HEAD + _TAIL
        pieces = [file.read(size)] if is_whole else [file.read(_HEAD), os.pread(file.fileno(), _TAIL, size - _TAIL)]
    for piece in pieces:
        for line in _outline_lines(piece) if is_outline else piece.split(b"\n"):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # half a line
                yield msgspec.json.decode(line, type=Event)


def _outline_lines(piece: bytes) -> Iterator[bytes]:
    end = 0
    while found := _OF_THE_OUTLINE.search(piece, end):
        start, end = piece.rfind(b"\n", 0, found.start()) + 1, piece.find(b"\n", found.end()) + 1 or len(piece)
        yield piece[start:end]


class _TimelineBuilder:
    def __init__(self) -> None:
        self._steps: list[StepRun] = []
        self._open_calls: dict[str, TimelineEntry] = {}
        self._attempts: dict[str, int] = {}  # by command, since its last success
        self.children: list[str] = []

    def take(self, event: Event) -> None:
        kind, at = event["event"], datetime.fromisoformat(event["time"]).timestamp()
        if kind in ("step", "end") and self._steps:
            self._steps[-1]["end"] = at
        if kind == "step":
            self._attempts.clear()
            step = StepRun(
                name=event["step"],
                is_final="finally" in event,
                status=Status.SUCCESS,
                start=at,
                end=None,
                entries=[],
                left_out=0,
                calls=0,
                failed_calls=0,
            )
            self._steps.append(step)
        elif kind == "child":
            self.children += [event["task"]] * (event["task"] not in self.children[-_MOST_CHILDREN:])
        elif kind == "exit":
            self._end_call(event, at)
        elif self._steps and (entry := self._entry(event, at)):
            self._steps[-1]["entries"].append(entry)

    def finish(self, status: str, last_step: str | None) -> list[StepRun]:
        steps = self._steps
        if status == Status.RUNNING and steps:
            steps[-1]["status"] = Status.RUNNING
        elif status != Status.SUCCESS:
            # The main steps first, since one in `finally` may have the same name.
            named = [step for step in steps if step["name"] == last_step]
            likely = [each for each in named if each["status"] == Status.ERROR or not each["is_final"]]
            for step in (likely or named)[-1:]:
                step["status"] = status
        for step in steps:
            step["left_out"] = max(len(step["entries"]) - _MOST_ENTRIES, 0)
            step["entries"] = _most_telling(step["entries"])
        return steps

    def _entry(self, event: Event, at: float) -> TimelineEntry | None:
        step = self._steps[-1]
        entry = TimelineEntry(kind=event["event"], text="", start=at, end=at, status=None, note=None)
        match event["event"]:
            case "command":
                entry["text"], step["calls"] = event["command"], step["calls"] + 1
                if failures := self._attempts.get(entry["text"]):
                    entry["note"] = f"attempt {failures + 1}"
                if "call" in event:
                    entry["end"], entry["status"] = None, Status.RUNNING
                    self._open_calls[event["call"]] = entry
            case "log":
                entry["text"] = event["message"]
            case "waiting":
                entry["text"] = f"waiting for {event['reason']}"
            case "approved":
                entry["text"] = f"approved by {event['by']}"
            case "metric":
                entry["text"] = f"{' '.join([event['name'], *event['labels'].values()])} = {event['value']:.15g}"
            case "skip":
                entry["text"], step["status"] = f"skipped: {event['reason']}", Status.SKIPPED
            case "error":
                is_handled = event["handler"] != "_terminate"
                entry["text"], entry["status"] = f"{event['type']}: {event['message']}", Status.ERROR
                entry["note"] = f"handler {event['handler']}" if is_handled else None
                step["status"] = "HANDLED" if is_handled else Status.ERROR
            case _:
                return None
        return entry

    def _end_call(self, event: Event, at: float) -> None:
        entry, stopped = self._open_calls.pop(event["call"]), event.get("stopped")
        entry["end"] = min(at, entry["start"] + event["seconds"]) if event["seconds"] > 1 else at
        if event.get("ok", event["exit_status"] == 0 and not stopped):
            entry["status"] = Status.SUCCESS
            self._attempts.pop(entry["text"], None)
            return
        entry["status"] = {"timeout": Status.TIMEOUT, "deadline": Status.TIMEOUT, "cancelled": Status.CANCELLED}.get(
            stopped or "", Status.ERROR
        )
        ending = "not started" if "not_started" in event else None if stopped else f"exit status {event['exit_status']}"
        entry["note"] = ", ".join(filter(None, (entry["note"], ending))) or None
        self._attempts[entry["text"]] = self._attempts.get(entry["text"], 0) + 1
        self._steps[-1]["failed_calls"] += 1


def _most_telling(entries: list[TimelineEntry]) -> list[TimelineEntry]:
    """Returns as many entries as may be shown, preferring failures and then the first and the last."""
    if len(entries) <= _MOST_ENTRIES:
        return entries
    failed = [number for number, entry in enumerate(entries) if entry["status"] not in (None, Status.SUCCESS)]
    kept = set(_ends_of(failed, _MOST_ENTRIES // 2))
    others = [number for number in range(len(entries)) if number not in kept]
    return [entries[number] for number in sorted([*kept, *_ends_of(others, _MOST_ENTRIES - len(kept))])]


def _ends_of(items: list[Any], count: int) -> list[Any]:
    return items if len(items) <= count else items[: count // 3] + items[count // 3 - count :]
