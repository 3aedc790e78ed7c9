"""Compares what a daemon ran, showed and sent with what the oracle expects, in both directions."""

from collections import Counter
from math import inf

TOLERANCE = 20  # seconds of the daemon's uptime
_SHOWN_TOLERANCE = 11
_STATES = ("stuck", "failing", "overdue", "broken", "needs-approval", "paused")
_TOLD_STATES = ("stuck", "overdue", "broken")
_WORDS = {"failed", "recovered", "is waiting for approval", "did not run"}
_WORDS |= {form + state for form in ("is ", "is no longer ", "has recovered from being ") for state in _TOLD_STATES}


def faults_in(oracles, site):
    """Yields a time and a sentence for each thing that is wrong."""
    for line in site.lines:
        if line.words not in _WORDS:
            yield line.at, f"a message has no cause: {line}"
    for _, start in oracles[0].downtimes:
        lines = [line for line in site.lines if line.words == "did not run" and start <= line.at < start + 60]
        if len({line.message for line in lines}) > 1:
            yield start, "one downtime gave several messages"
        if len({line.job for line in lines}) > 1:
            oracles[0].reached.add("one message for several jobs")
    for oracle in oracles:
        for at, fault in _JobAudit(oracle, site).faults():
            yield at, f"{oracle.job.name}: {fault}"


class _JobAudit:
    def __init__(self, oracle, site):
        self._oracle, self._looks, self._reached = oracle, site.looks, oracle.reached
        self._lines = [line for line in site.lines if line.job == oracle.job.name]
        self._spells = {}  # by state and instance, with their times as uptime
        for each in oracle.spells:
            start, surely, end = map(self._uptime, (each.start, each.surely, each.end))
            spell = each._replace(start=start, surely=surely, end=end)
            self._spells.setdefault((each.state, each.instance), []).append(spell)

    def faults(self):
        yield from self._of_ticks()
        yield from self._of_run_messages()
        for instance in ("", "v=b"):
            for state in _STATES:
                yield from self._of_looks(state, instance)
            for state in _TOLD_STATES:
                for notifier in ("everything", "states"):
                    for at, fault in self._of_state_messages(state, instance, notifier):
                        yield at, f"'{state}' of instance '{instance}' {fault}, to the notifier '{notifier}'"

    def _uptime(self, moment):
        return moment - sum(min(moment, end) - start for start, end in self._oracle.downtimes if start < moment)

    def _may(self, state, instance, at, slack=TOLERANCE):
        at = self._uptime(at)
        return any(each.start - slack <= at <= each.end + slack for each in self._spells.get((state, instance), ()))

    def _must(self, state, instance, at, slack=TOLERANCE):
        """Returns the causes for which the state must hold."""
        at, spells = self._uptime(at), self._spells.get((state, instance), ())
        return {each.why for each in spells if each.surely + slack <= at <= each.end - slack}

    def _of_ticks(self):
        oracle = self._oracle
        taken = Counter((run.v, run.tick) for run in oracle.runs if run.tick < inf)
        for v, at in oracle.ticks():
            count, up = taken.pop((v, at), 0), oracle.next_up(at)
            is_recorded = any(run.v == v and run.is_scheduled and 0 <= run.created - up < 5 for run in oracle.runs)
            if count > (not oracle.is_paused(at)):
                yield at, f"the tick for {v} got {count} tasks"
            elif oracle.is_paused(at) or oracle.is_standby:
                self._reached.add("a tick is for another node" if oracle.is_standby else "a tick is paused")
            elif not count and not (up > at and is_recorded):
                yield at, f"the tick for {v} has left no task"
        for v, at in taken:
            yield at, f"a task for {v} has no tick"
        for run in oracle.runs:
            if oracle.is_standby and run.status not in ("skipped", "cancelled", "pending"):
                yield run.created, f"a standby has a task that is {run.status}"
            if run.status == "missed" and not any(0 <= run.created - end < 5 for _, end in oracle.downtimes):
                yield run.created, "a tick was missed with no downtime"
            if run.status == "skipped" and not oracle.is_standby and not oracle.is_behind_own_run(run):
                self._reached.add("a run is skipped for another's lock")
                is_in_line = any(
                    each.v == run.v and each.queued <= run.ended <= min(each.started, each.ended)
                    for each in oracle.runs
                )
                if oracle.job.config.get("overlap") != "skip" and not is_in_line:
                    yield run.ended, "a run was skipped, and should have queued"

    def _of_looks(self, state, instance):
        for at, shown in self._looks:
            if (self._oracle.job.name, instance, state) not in shown:
                if causes := self._must(state, instance, at, _SHOWN_TOLERANCE):
                    yield at, f"'{state}' of instance '{instance}' is not shown, in spite of {causes}"
            elif not self._may(state, instance, at, _SHOWN_TOLERANCE):
                yield at, f"'{state}' of instance '{instance}' is shown with no cause"
            else:
                self._reached |= {f"{state} {why}".strip() for why in self._must(state, instance, at)}

    def _of_run_messages(self):
        oracle, runs = self._oracle, {run.uuid: run for run in self._oracle.runs}
        due = {
            "failed": [run.uuid for run in runs.values() if run.status == "error"],
            "recovered": oracle.recoveries,
            "is waiting for approval": [run.uuid for run in runs.values() if run.version.asks and run.started < inf],
        }
        for words, tasks in due.items():
            told = Counter(line.task for line in self._lines if (line.notifier, line.words) == ("everything", words))
            self._reached |= {f"told: {words}" for _ in told}
            for task in {*told, *tasks}:
                if told[task] != (task in tasks):
                    yield runs[task].created, f"'{words}' was told {told[task]} times of {runs[task]}"

    def _of_state_messages(self, state, instance, notifier):
        """Follows what the notifier believes, and compares that with the oracle at each message and each look."""
        lines = [line for line in self._lines if line.notifier == notifier and line.instance == instance]
        silent_ends = [line.at for line in lines if line.words in ("failed", "recovered")]
        missed = []
        if state == "overdue":
            silent_ends += self._oracle.times_of("acknowledge", "pause")
            if notifier == "everything":
                missed = [
                    run.created for run in self._oracle.runs if (run.status, run.instance) == ("missed", instance)
                ]
        silent_ends = [at for at in silent_ends if not self._must(state, instance, at + 1, 0.5)]
        events = [(line.at, line.words) for line in lines] + [(at + TOLERANCE, "miss") for at in missed]
        events += [(at, "look") for at, _ in self._looks]
        # When it last heard of the state or that was seen to hold, unless it has heard of the end since.
        held_at, is_only_missed = None, False
        for at, words in sorted(events, key=lambda event: event[0]):
            may, causes = self._may(state, instance, at), self._must(state, instance, at)
            may_be_over = (
                held_at is None or is_only_missed or any(held_at - TOLERANCE < end <= at for end in silent_ends)
            )
            if words == f"is {state}":
                self._reached.add(f"told: {state}")
                if not may:
                    yield at, "is told with no cause"
                if not may_be_over or (is_only_missed and self._has_lasted(instance, held_at, at)):
                    yield at, "is told twice"
                held_at, is_only_missed = at, False
            elif words == "did not run" and state == "overdue":
                self._reached.add("told: missed")
                if not (cause := next((each for each in missed if 0 <= at - each < TOLERANCE), None)):
                    yield at, "is told as missed with no cause, or twice"
                missed = [each for each in missed if each != cause]
                held_at, is_only_missed = at, held_at is None or is_only_missed or not causes
            elif words == "miss" and at - TOLERANCE in missed and not self._may(state, instance, at - TOLERANCE):
                yield at, "is not told as missed"
            elif words in (f"has recovered from being {state}", f"is no longer {state}"):
                self._reached.add(f"told: the end of {state}")
                if held_at is None or causes:
                    yield at, "is told as over, though it still holds" if causes else "is told as over, but never began"
                held_at, is_only_missed = None, False
            elif words == "look" and causes:
                if held_at is not None:
                    held_at, is_only_missed = at, is_only_missed and "tick" not in causes
                elif self._is_explained(causes, instance, notifier, at):
                    self._reached.add("overdue is not told, since its cause is")
                else:
                    yield at, f"is not told, in spite of {causes}"
            elif words == "look" and not may and held_at is not None and not is_only_missed:
                if not may_be_over:
                    yield at, "is over, and that is not told"
                self._reached.add("an end is rightly silent")
                held_at = None

    def _has_lasted(self, instance, missed_at, at):
        """Returns whether a tick is overdue that has been owed, with no run in line, since it was told as missed."""
        oracle = self._oracle
        settled = [each for run in oracle.runs if run.instance == instance for each in (run.queued, run.started)]
        settled += [run.ended for run in oracle.runs if run.instance == instance and oracle.is_behind_own_run(run)]
        settled += oracle.times_of("acknowledge", "pause")
        is_owed = not any(missed_at - TOLERANCE <= each <= at for each in settled)
        return is_owed and self._must("overdue", instance, at + TOLERANCE) == {"tick"}

    def _is_explained(self, causes, instance, notifier, at):
        """Returns whether the job is overdue only because of something else that the notifier hears of."""
        heard = ["stuck", "needs-approval"] if notifier == "everything" else ["stuck"]
        explains = {"queue": heard, "no success": heard + ["failing"] * (notifier == "everything")}
        return all(any(self._may(state, instance, at) for state in explains.get(why, ())) for why in causes)
