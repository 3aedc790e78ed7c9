"""Says how a job stands. The command line, the notifiers, the metrics and the dashboard all show this answer."""

from collections.abc import Iterator

from checkerd.base.times import iso_time, show_duration
from checkerd.health.facts import JobFacts, PauseFacts
from checkerd.health.failures import OpenFailure, count_of, latest_task
from checkerd.health.states import Finding, Lateness, State

LATE_AFTER = 300.0
_LONGEST_QUEUEING = 12 * 3600.0
_LONGEST_QUOTE = 300


def judge(facts: JobFacts) -> list[Finding]:
    """Returns the job's findings, with those that time alone would bring: the earliest of each kind and instance."""
    earliest: dict[object, Finding] = {}
    for finding in _findings(facts):
        kind = finding.state, finding.instance, finding.lateness
        if kind not in earliest or finding.since < earliest[kind].since:
            earliest[kind] = finding
    return list(earliest.values())


def _findings(facts: JobFacts) -> Iterator[Finding]:
    for instance, failures in facts.failures.items():
        if failures:
            yield _failing(instance, failures)
    if facts.started:
        yield from _of_started_runs(facts)
    yield from _of_queued_runs(facts)
    if facts.pause:
        yield Finding(State.PAUSED, facts.pause.since, _pause_reason(facts.pause))
    else:
        yield from _of_ticks(facts)
        yield from _of_expected_successes(facts)
    if facts.file_error:
        yield Finding(State.BROKEN, facts.file_error.since, one_line(facts.file_error.error))


def _failing(instance: str, failures: list[OpenFailure]) -> Finding:
    latest, count = failures[-1], count_of(failures)
    notes = [f"at step {latest['step']}"] * bool(latest["step"]) + [f"{count} open failures"] * (count > 1)
    reason = one_line(latest["error"]) + (f" ({one_line('; '.join(notes))})" if notes else "")
    since = min(each["first_at"] for each in failures)
    return Finding(State.FAILING, since, reason, instance, latest_task(latest))


def _of_started_runs(facts: JobFacts) -> Iterator[Finding]:
    for run in facts.started:
        stuck_at = run.working_since + run.stuck_after
        if run.waiting_since is None or stuck_at <= run.waiting_since:
            where = f", and is at step {one_line(run.step)}" if run.step else ""
            reason = f"a run has taken over {show_duration(run.stuck_after)}{where}"
            yield Finding(State.STUCK, stuck_at, reason, run.instance, run.task)
        if run.question is not None:
            since = run.waiting_since or run.working_since
            yield Finding(State.NEEDS_APPROVAL, since, one_line(run.question), run.instance, run.task)


def _of_queued_runs(facts: JobFacts) -> Iterator[Finding]:
    for run in facts.queued:
        allowed = facts.late_after or min(max(run.period or _LONGEST_QUEUEING, LATE_AFTER), _LONGEST_QUEUEING)
        reason = f"a run has waited since {_shown(run.since)} for {one_line(run.waiting_for)}"
        since = max(run.since, facts.acknowledged_at) + allowed
        yield Finding(State.OVERDUE, since, reason, run.work.instance, run.task, Lateness.QUEUE)


def _of_ticks(facts: JobFacts) -> Iterator[Finding]:
    for tick in facts.ticks:
        since = tick.could_start_at + (facts.late_after or LATE_AFTER)
        # A run that got in line in time stands for the tick, and is judged as one that waits.
        if not any(run.work.is_same_as(tick.work) and run.since < since for run in facts.queued):
            unrun = f"the tick due at {_shown(tick.at)} has not run"
            reason = f"{one_line(tick.cause)}, so {unrun}" if tick.cause else unrun
            lateness = Lateness.OWED_TICK if tick.is_owed else Lateness.COMING_TICK
            yield Finding(State.OVERDUE, since, reason, tick.work.instance, None, lateness, tick.at)


def _of_expected_successes(facts: JobFacts) -> Iterator[Finding]:
    if allowed := facts.expect_success:
        for instance, since in facts.expected_since.items():
            reason = f"no run has succeeded since {_shown(since)}, and one is expected every {show_duration(allowed)}"
            overdue_at = max(since, facts.acknowledged_at) + allowed
            yield Finding(State.OVERDUE, overdue_at, reason, instance, None, Lateness.NO_SUCCESS)


def _pause_reason(pause: PauseFacts) -> str:
    until = f"until {_shown(pause.until) if pause.until else 'it is resumed'}"
    terms = f"by {pause.by} {until}" if pause.by else until
    return one_line(f"{pause.reason} (paused {terms})" if pause.reason else f"paused {terms}")


def one_line(text: str) -> str:
    line = " ".join(text[: 4 * _LONGEST_QUOTE].split())
    return line if len(line) <= _LONGEST_QUOTE else line[: _LONGEST_QUOTE - 1] + "…"


def _shown(moment: float) -> str:
    return iso_time(moment)[:-5] + "Z"
