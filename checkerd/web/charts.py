"""Draws runs as SVG, since the content security policy allows no inline style."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup, escape

from checkerd.api.jobs import RunSummary
from checkerd.base.status import Status
from checkerd.web import wording

_SLOTS, _PITCH, _BAR, _TALLEST = 30, 10, 7, 22
_ROUND_DURATIONS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30)
_TICK_STEPS = (*_ROUND_DURATIONS, *(60 * each for each in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)))


def caption(run: RunSummary) -> str:
    parts = (
        wording.label(run["task_status"]),
        run["instance"],
        run.get("worker_node"),
        wording.local(run["created_at"]),
        wording.duration(run["duration_seconds"]),
    )
    return " · ".join(filter(None, parts))


def strip(runs: Sequence[RunSummary]) -> Markup:
    """Draws a bar for each run, the newest on the right, with its duration as height and its status below."""
    runs = runs[:_SLOTS]
    longest = max((run["duration_seconds"] or 0 for run in runs), default=0) or 1
    # A run that hangs would flatten all the others.
    if ended := max((run["duration_seconds"] or 0 for run in runs if run["task_status"] != Status.RUNNING), default=0):
        longest = min(longest, 1.5 * ended)
    bars = []
    for number, run in enumerate(runs, start=1):
        x, status, seconds = (_SLOTS - number) * _PITCH + 1, escape(run["task_status"]), run["duration_seconds"]
        height = 0 if seconds is None else max(round(_TALLEST * min(seconds / longest, 1)), 2)
        bars.append(
            f'<a href="/tasks/{escape(run["task_uuid"])}" class="{status}" tabindex="-1">'
            f"<title>{escape(caption(run))}</title>"
            f'<path class="reach" d="M{x - 1} 0h{_PITCH}v34h-{_PITCH}z"/>'
            f'<rect x="{x}" y="{_TALLEST - height}" width="{_BAR}" height="{height}" rx="1.5"/>'
            f'<use href="#{status}" x="{x - 1}" y="24" width="9" height="9"/></a>'
        )
    tally = Counter(wording.label(run["task_status"]).lower() for run in runs)
    counts = ", ".join(f"{count} {name}" for name, count in tally.items())
    summary = f"Last {wording.plural(len(runs), 'run')}: {counts}"
    return Markup(
        f'<svg class="strip" viewBox="0 0 {_SLOTS * _PITCH} 34" role="img" aria-label="{escape(summary)}">'
        f'<g aria-hidden="true">{"".join(bars)}</g></svg>'
    )


class Point(NamedTuple):
    x: float  # both in percent, from the top left
    y: float
    run: RunSummary


class DurationChart(NamedTuple):
    points: list[Point]
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]
    median: tuple[float, float] | None  # its place, and its seconds


def duration_chart(runs: Sequence[RunSummary]) -> DurationChart | None:
    """Returns the chart of the runs that have ended, or None if there are none."""
    timed = [
        (wording.moment(run["created_at"]), run["duration_seconds"], run)
        for run in reversed(runs)
        if run["duration_seconds"] is not None and run["task_status"] != Status.RUNNING
    ]
    if not timed:
        return None
    moments = [at for at, _, _ in timed]
    first, last, longest = min(moments), max(moments), max(seconds for _, seconds, _ in timed)
    step = next((each for each in _TICK_STEPS if longest <= 4 * each), longest / 4)
    count = max(int(-(-longest // step)), 1)

    def y_of(seconds: float) -> float:
        return round(100 - 100 * seconds / (step * count), 2)

    def x_of(at: float) -> float:
        return round(2 + 96 * (at - first) / (last - first), 2) if last > first else 50

    pattern = "%H:%M:%S" if last - first < 600 else "%b %d %H:%M" if last - first < 5 * 86400 else "%b %d"
    successes = [seconds for _, seconds, run in timed if run["task_status"] == Status.SUCCESS]
    median = statistics.median(successes) if successes else None
    return DurationChart(
        [Point(x_of(at), y_of(seconds), run) for at, seconds, run in timed],
        [(y_of(step * level), wording.duration(step * level) if level else "0") for level in range(count + 1)],
        [(x_of(at), wording.local(at, pattern)) for at in dict.fromkeys((first, (first + last) / 2, last))],
        None if median is None else (y_of(median), median),
    )


class Span(NamedTuple):
    """Holds the time that a timeline covers."""

    start: float
    end: float

    def bar(self, start: float, end: float | None) -> Markup:
        """Returns the attributes that place a rectangle, which is never too narrow to see."""
        whole = (self.end - self.start) or 1
        width = min(max(100 * ((end or self.end) - start) / whole, 0.6), 100)
        return Markup(f'x="{max(min(100 * (start - self.start) / whole, 100 - width), 0):.2f}%" width="{width:.2f}%"')
