"""Plays random histories on the daemon. HISTORY_SEEDS=100-400 plays those seeds, and HISTORY_SEEDS=7 that one."""

import os

import pytest
from structlog.testing import capture_logs

from tests.health.audit import faults_in
from tests.health.oracle import JobOracle
from tests.health.random_history import random_history
from tests.health.virtual_site import VirtualSite

SEEDS = range(50)
RULES = {
    *("paused", "broken", "needs-approval", "failing", "stuck default", "stuck stuck-after"),
    *("overdue tick", "overdue queue", "overdue no success"),
    *(f"a tick is settled by {what}" for what in ("a run", "its own run", "an acknowledgement", "a pause")),
    *("a tick is paused", "a tick is for another node", "a run is skipped for another's lock"),
    *("a guarded success mends nothing", "other values do not mend a tick"),
    *(f"told: {words}" for words in ("failed", "recovered", "is waiting for approval", "missed")),
    *(f"told: {edge}{state}" for edge in ("", "the end of ") for state in ("stuck", "overdue", "broken")),
    *("overdue is not told, since its cause is", "an end is rightly silent", "one message for several jobs"),
}


def play(seed, folder):
    """Returns the rules that the history has put to the test, or fails with the history up to its first fault."""
    history = random_history(seed)
    try:
        with pytest.MonkeyPatch.context() as monkeypatch, capture_logs():
            site = VirtualSite(folder, history, monkeypatch)
            site.play()
    except Exception as error:
        error.add_note("\n".join(map(str, [f"seed {seed}", *history.jobs, *history.acts])))
        raise
    oracles = [JobOracle(history, job, site.tasks) for job in history.jobs]
    if faults := list(faults_in(oracles, site)):
        at, fault = min(faults)
        events = [(act.at, f"DO {act.kind} {act.job} {act.detail or ''}") for act in history.acts]
        events += [(line.at, f"TOLD {line.notifier}: {line.job} {line.instance} {line.words}") for line in site.lines]
        events += [(run.created, f"TASK {oracle.job.name} {run}") for oracle in oracles for run in oracle.runs]
        story = [f"{moment:8.1f} {text}" for moment, text in sorted(events) if moment < at + 60]
        pytest.fail("\n".join([f"seed {seed}, at {at:.1f}: {fault}", *map(str, history.jobs), *story]), pytrace=False)
    return set().union(*(oracle.reached for oracle in oracles))


@pytest.mark.timeout(0 if "HISTORY_SEEDS" in os.environ else 300)
def test_due_work_is_done_excused_or_reported_and_nothing_else_is_reported(tmp_path_factory):
    bounds = [int(each) for each in os.environ.get("HISTORY_SEEDS", "").split("-") if each]
    seeds = range(bounds[0], bounds[-1] + 1) if bounds else SEEDS
    reached = set().union(*(play(seed, tmp_path_factory.mktemp("history")) for seed in seeds))
    assert len(seeds) < len(SEEDS) or RULES - reached == set()
