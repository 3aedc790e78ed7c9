"""Decides what a notifier is to hear of a job's states: each once, again by `remind`, and then that it is over."""

import math
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import msgspec

from checkerd.health.states import Finding, Lateness, State, holding
from checkerd.language.notifiers import Notifier

# Failures and approvals are told as their runs get there.
TOLD_STATES = (State.STUCK, State.OVERDUE, State.BROKEN)
_RUN_EVENTS = {State.STUCK: "stuck", State.NEEDS_APPROVAL: "approval"}


class Told(msgspec.Struct, frozen=True, omit_defaults=True):
    """Records that a notifier has heard of a state."""

    state: State
    instance: str | None
    at: float  # on the steady clock
    missed_at: float | None = None  # it heard of it as `missed`
    has_held: bool = True  # a tick that is told as missed is not overdue yet
    holds_in_pause: bool = False  # so the pause is not what ends it


class News(NamedTuple):
    kind: Literal["start", "reminder", "end"]
    state: State
    instance: str | None
    finding: Finding | None  # None at the end
    told_at: float = 0  # at the end: when it was last told, on the steady clock


class Moment(NamedTuple):
    now: float  # on the findings' clock
    steady: float


class Decision(NamedTuple):
    news: list[News]
    told: list[Told]  # once the news is sent
    remind_in: float


def decide(
    notifier: Notifier,
    findings: Sequence[Finding],
    told: Sequence[Told],
    moment: Moment,
    heard_failing: Collection[str],
) -> Decision:
    """Returns what is to be said now. `heard_failing` has the instances whose open failures it has been told of."""
    held = holding(findings, moment.now)
    first = {(each.state, each.instance): each for each in reversed(held) if each.state in TOLD_STATES}
    is_paused = any(each.state == State.PAUSED for each in held)
    owed_since = {each.instance: each.tick or 0 for each in findings if each.lateness == Lateness.OWED_TICK}
    heard_held_up = {each.instance for each in held if _RUN_EVENTS.get(each.state) in notifier.events}
    news, kept, remind_in = [], [], math.inf
    for each in told:
        if finding := first.get((each.state, each.instance)):
            at, remind = each.at, notifier.remind if each.state in notifier.events else None
            if remind and abs(moment.steady - at) >= remind:
                news.append(News("reminder", each.state, each.instance, finding))
                at = moment.steady
            kept.append(msgspec.structs.replace(each, at=at, has_held=True, holds_in_pause=is_paused))
            remind_in = min(remind_in, at + (remind or math.inf) - moment.steady)
        elif not each.has_held:
            kept += [each] if owed_since.get(each.instance, math.inf) <= (each.missed_at or 0) else []
        elif notifier.is_for_people and not (is_paused and each.state == State.OVERDUE and not each.holds_in_pause):
            news += [News("end", each.state, each.instance, None, each.at)] if "recovery" in notifier.events else []
    known = {(each.state, each.instance) for each in kept}
    for finding in held:
        is_wanted = finding.state in TOLD_STATES and finding.state in notifier.events and not notifier.pushgateway
        is_new = is_wanted and (finding.state, finding.instance) not in known
        if is_new and not _has_known_cause(finding, heard_held_up, heard_failing):
            news.append(News("start", finding.state, finding.instance, finding))
            kept.append(Told(finding.state, finding.instance, moment.steady, holds_in_pause=is_paused))
            known.add((finding.state, finding.instance))
            remind_in = min(remind_in, notifier.remind or math.inf)
    return Decision(news, kept, remind_in)


def _has_known_cause(finding: Finding, heard_held_up: Collection[str | None], heard_failing: Collection[str]) -> bool:
    """Returns whether the job is overdue only because of something else that the notifier hears of."""
    if finding.lateness == Lateness.NO_SUCCESS and finding.instance in heard_failing:
        return True
    return finding.lateness in (Lateness.NO_SUCCESS, Lateness.QUEUE) and finding.instance in heard_held_up
