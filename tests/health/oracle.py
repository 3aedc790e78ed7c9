"""Works out from a history and its task records when each state holds, by the rules in docs/health.md alone."""

from datetime import datetime
from itertools import pairwise
from math import inf
from typing import NamedTuple

from tests.health.random_history import DAY, EPOCH, FIRST_START, Version


class Spell(NamedTuple):
    """A state may hold from `start`, and must from `surely`, until `end`."""

    state: str
    instance: str
    start: float
    surely: float
    end: float
    why: str = ""


class Run(NamedTuple):
    """A task's record on the history's clock. What has not happened is at infinity."""

    uuid: str
    status: str
    v: str
    instance: str
    is_scheduled: bool
    tick: float
    created: float
    queued: float
    started: float
    approved: float
    ended: float
    version: Version


def _true_time(moment):
    return inf if moment is None else (moment - EPOCH) % DAY  # since the clock jumps by whole days


def _first(moments, since):
    return min((each for each in moments if each >= since), default=inf)


def _without(start, end, gaps):
    """Yields the parts of a stretch of time that are outside the gaps."""
    for gap_start, gap_end in sorted(gaps):
        if start < min(gap_start, end):
            yield start, min(gap_start, end)
        start = max(start, gap_end)
    if start < end:
        yield start, end


class JobOracle:
    def __init__(self, history, job, tasks):
        self.job, self.end = job, history.acts[-1].at
        self.reached = set()  # the rules that this history has put to the test
        self.acts = [act for act in history.acts if act.job in ("", job.name)]
        self.downtimes = list(zip(self.times_of("stop", "crash"), self.times_of("start")[1:], strict=True))
        self.acknowledgements, self.pauses = self.times_of("acknowledge"), list(self._pauses())
        self.is_standby = job.config.get("run-on-node") == "there"
        self.runs = [self._run(task) for task in tasks if task.name == job.name]
        self.recoveries = set()  # the tasks that mend the last open failure
        self.spells = [*self._plain_spells(), *self._failing(), *self._stuck(), *self._overdue()]

    def times_of(self, *kinds):
        return [act.at for act in self.acts if act.kind in kinds]

    def next_up(self, moment):
        return next((end for start, end in self.downtimes if start < moment < end), moment)

    def instance_of(self, v):
        return f"v={v}" if v != "a" and v in self.job.periods else ""

    def ticks(self):
        return [(v, at) for v, period in self.job.periods.items() for at in range(period, self.end, period)]

    def is_paused(self, moment):
        return any(start <= moment < end for start, end in self.pauses)

    def is_behind_own_run(self, run):
        return any(other.v == run.v and other.started <= run.ended <= other.ended for other in self.runs)

    def _run(self, task):
        v, created = task.values.get("v", "a"), _true_time(task.created)
        versions = [self.job.first, *(act.detail for act in self.acts if act.kind == "edit" and act.at < created)]
        approved = datetime.fromisoformat(task.approvals[0]["at"]).timestamp() if task.approvals else None
        times = task.scheduled_at, task.created, task.steady_queued, task.started, approved, task.finished
        status, is_scheduled = task.status.lower(), task.requested_by is None
        return Run(task.uuid, status, v, self.instance_of(v), is_scheduled, *map(_true_time, times), versions[-1])

    def _pauses(self):
        for act in self.acts:
            if act.kind == "pause":
                yield act.at, min(act.detail or inf, _first(self.times_of("pause", "resume"), act.at + 1))

    def _plain_spells(self):
        for start, end in self.pauses:
            yield Spell("paused", "", start, start, end)
        for start in self.times_of("break"):
            yield Spell("broken", "", start, start, _first(self.times_of("edit"), start))
        for run in self.runs:
            if run.version.asks and run.started < inf:
                yield Spell("needs-approval", run.instance, run.started, run.started, min(run.approved, run.ended))

    def _failing(self):
        successes = sorted((run for run in self.runs if run.status == "success"), key=lambda run: run.ended)
        spells, menders = [], []
        for failed in (run for run in self.runs if run.status == "error"):
            end = _first(self.acknowledgements, failed.ended)
            for run in successes:
                if run.instance != failed.instance or not failed.ended <= run.ended < end:
                    continue
                if run.version.work == "is-guarded":
                    self.reached.add("a guarded success mends nothing")
                elif run.v != failed.v and failed.is_scheduled:
                    self.reached.add("other values do not mend a tick")
                else:
                    end = run.ended
                    menders += [run] * (run.v == failed.v)
            spells.append(Spell("failing", failed.instance, failed.ended, failed.ended, end))
        for run in menders:
            if not any(each.instance == run.instance and each.start < run.ended < each.end for each in spells):
                self.recoveries.add(run.uuid)
        return spells

    def _stuck(self):
        for run in (run for run in self.runs if run.started < inf):
            successes = [each for each in self.runs if each.status == "success" and each.instance == run.instance]
            changes = sorted(each.ended for each in successes if run.started < each.ended < run.ended)
            for start, end in pairwise([run.started, *changes, run.ended]):
                least, most = self._stuck_after([each for each in successes if each.ended <= start])
                before, doubt = self._replaced_work(run)
                first = self._has_worked(run, max(least - before - doubt, 0))
                surely = self._has_worked(run, max(most - before + doubt + self._doubt(run), 0))
                if first < end:
                    why = "stuck-after" if "stuck-after" in self.job.config else "default"
                    yield Spell("stuck", run.instance, max(first, start), max(surely, start), end, why)

    def _replaced_work(self, run):
        """Returns how long the runs that this one replaced had worked, and by how much the daemon may be wrong."""
        found = [(0, 0)]
        for other in self.runs if self.job.config.get("overlap") == "replace" and run.queued < inf else ():
            if other.v == run.v and min(other.queued, other.started) < run.queued <= other.ended:
                before, doubt = self._replaced_work(other)
                worked = sum(end - start for start, end in self._working(other, run.queued))
                found.append((before + worked, doubt + self._doubt(other)))
        return max(found)

    def _stuck_after(self, successes):
        """Returns the least and the most that it can be. A success with unscheduled values need not count."""
        if given := self.job.config.get("stuck-after"):
            return given, given
        worked = {run: sum(end - start for start, end in self._working(run, run.ended)) for run in successes}
        counted = [run for run in successes if run.v in self.job.periods or "a" not in self.job.periods]
        shortest = max((worked[run] - self._doubt(run) for run in counted), default=min(worked.values(), default=inf))
        longest = max(worked[run] + self._doubt(run) for run in successes) if counted else inf
        return [8 * 3600 if each == inf else max(3 * each, each + 600) for each in (shortest, longest)]

    def _working(self, run, until):
        return _without(run.started, until, self.downtimes + [(run.started, run.approved)] * run.version.asks)

    def _doubt(self, run):
        """Returns by how much the daemon may be wrong about a run's working time, since it only looks now and then."""
        return 5 * run.version.asks + 20 * sum(run.started < at < run.ended for at in self.times_of("crash"))

    def _has_worked(self, run, seconds):
        for start, end in self._working(run, inf):
            if start + seconds <= end:
                return start + seconds
            seconds -= end - start
        return inf

    def _overdue(self):
        if not self.is_standby:
            for v, at in self.ticks():
                yield from self._of_tick(v, at)
            yield from self._of_expected_successes()
        for run in (run for run in self.runs if run.queued < inf):
            yield from self._of_queued_run(run)

    def _of_tick(self, v, at):
        if self.is_paused(at):
            return
        alike, config = [run for run in self.runs if run.v == v], self.job.config
        skipped = [run for run in alike if run.status == "skipped" and run.is_scheduled]
        ends = {
            "a run": _first([run.started for run in alike], at),
            "its own run": _first([run.ended for run in skipped if self.is_behind_own_run(run)], at),
            "an acknowledgement": _first(self.acknowledgements, at),
            "a pause": _first([start for start, _ in self.pauses], at),
        }
        if (end := min(ends.values())) < inf:
            self.reached.add(f"a tick is settled by {min(ends, key=ends.get)}")
        deadline = self.next_up(at) + config.get("start-delay", 0) + config.get("late-after", 300)
        in_line = [(run.queued, min(run.started, run.ended)) for run in alike if run.queued < deadline]
        for start, until in _without(deadline, end, in_line):
            yield Spell("overdue", self.instance_of(v), start, start, until, "tick")

    def _of_queued_run(self, run):
        periods = [self.job.periods[run.v]] if run.v in self.job.periods else self.job.periods.values()
        allowed = [self.job.config.get("late-after", max(period, 300)) for period in periods or [12 * 3600]]
        left = min(run.started, run.ended)
        for start, end in pairwise([run.queued, *(at for at in self.acknowledgements if run.queued < at < left), left]):
            if start + min(allowed) < end:
                yield Spell("overdue", run.instance, start + min(allowed), start + max(allowed), end, "queue")

    def _of_expected_successes(self):
        allowed = self.job.config.get("expect-success", inf)
        pauses = [(start, self.next_up(end)) for start, end in self.pauses]
        for instance in {self.instance_of(v) for v in self.job.periods} or {""}:
            successes = [run.ended for run in self.runs if run.status == "success" and run.instance == instance]
            fresh_starts = [(at, at) for at in successes + self.acknowledgements]
            for start, end in _without(FIRST_START, inf, pauses + fresh_starts):
                if start + allowed < end:
                    yield Spell("overdue", instance, start + allowed, start + allowed, end, "no success")
