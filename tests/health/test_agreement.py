"""The command line, the mail, Prometheus and the dashboard give one answer, as each state begins and ends."""

import html
import re

import pytest

from tests.cluster.nodes import doing
from tests.harness import until
from tests.health.helpers import Mailbox, await_states, tick
from tests.metrics.monitoring import Monitoring, needs_servers
from tests.web.dashboard import Dashboard

pytestmark = needs_servers
ALERTS = {
    "failing": "CheckerdJobFailed",
    "stuck": "CheckerdJobStuck",
    "overdue": "CheckerdJobOverdue",
    "broken": "CheckerdFileBroken",
    "needs-approval": "CheckerdJobNeedsApproval",
}


class Witnesses:
    """Everything that shows how the procedure `job` stands."""

    def __init__(self, site, smtp):
        self._site = site
        self._told = []
        self.mailbox = Mailbox(smtp)
        self.mailbox.watch(site)
        self._monitoring = Monitoring(site, speed=1200)

    def start(self):
        self._site.start()
        dashboard = Dashboard(self._site)
        self._browser, self._api = dashboard.with_session(), dashboard.with_token()
        self._monitoring.wait_for('checkerd_procedure_state{procedure="job"}')

    def agree_on(self, state, cause, subject=None):
        """Returns the state's record. `cause` is the part of its reason that even the job's page must have."""
        (record,) = await_states(self._site, "job", state)
        assert cause in record["reason"]
        self._check_records([record], needs_attention=state != "paused")
        assert f"{state} since " in (shown := self._site.checker("job", "show", "job").stdout)
        assert record["reason"] in shown
        (finding,) = self._doctors_findings()
        assert finding["level"] == ("warning" if state in ("paused", "needs-approval") else "fault")
        assert (cause if state == "broken" else f"{state}: {record['reason']}") in finding["message"]
        row, page = self._pages()
        style = state.removeprefix("needs-")
        assert re.findall('class="badge ([a-z]+)"', row) == re.findall('<div class="callout ([a-z]+)"', page) == [style]
        assert cause in row and cause in page
        self._await_prometheus({state})
        if subject:
            self._told.append(subject)
            self.mailbox.await_news(subject)
            assert cause in self.mailbox.mails[0].get_content()
        return record

    def agree_that_it_is_over(self, *subjects):
        await_states(self._site, "job")
        self._check_records([], needs_attention=False)
        assert re.search("state:? +ok", self._site.checker("job", "show", "job").stdout)
        assert self._doctors_findings() == []
        row, page = self._pages()
        assert not re.search('class="badge (?!ok)', row) and '<div class="callout ' not in page
        self._await_prometheus(set())
        assert self.mailbox.all_news(self._site) == [*self._told, *subjects]

    def _check_records(self, records, needs_attention):
        def essence(job):
            return [each | {"since": None} for each in job["states"]], job["needs_attention"]

        wanted = essence({"states": records, "needs_attention": needs_attention})
        state = records[0]["state"] if records else "ok"
        for rows in self._site.json("job", "list", "--state", state), self._api.get(f"/jobs?state={state}").json():
            assert [essence(row) for row in rows if row["name"] == "job"] == [wanted]
        assert essence(self._api.get("/jobs/job").json()) == wanted
        assert self._site.checker("job", "list", "--check").returncode == needs_attention

    def _doctors_findings(self):
        findings = self._site.json("doctor")
        return [each for each in findings if each["check"] in ("jobs", "procedures") and each["level"] != "ok"]

    def _pages(self):
        """The job's row in the list, and its own page."""
        row = re.search('(?s)<tr id="job-/procedures/job".*?</tr>', self._browser.get("/").text)[0]
        return html.unescape(row), html.unescape(self._browser.get("/procedures/job").text)

    def _await_prometheus(self, states):
        def labels(series, name):
            found = self._monitoring.api("query", query=series)["result"]
            return {each["metric"][name] for each in found}

        alerts = {ALERTS[state] for state in states - {"paused"}}
        until(
            lambda: (
                labels('checkerd:job_state{procedure="job"}', "state") == states
                and labels('ALERTS{procedure="job"}', "alertname") == alerts
                and labels('ALERTS{procedure="job", alertstate="firing"}', "alertname") == alerts
            )
        )


@pytest.fixture
def witnesses(site, smtp):
    return Witnesses(site, smtp)


def test_failing(site, witnesses):
    site.write("job", doing("seq-of job FAIL ok"))
    witnesses.start()
    task = site.execute("job")
    assert witnesses.agree_on("failing", "exited with status 3", "job failed on here")["task_uuid"] == task
    site.execute("job")
    witnesses.agree_that_it_is_over("job recovered on here")


def test_stuck(site, witnesses):
    site.write("job", doing("gate job", "stuck-after: 1s"))
    witnesses.start()
    task = site.execute("job")
    assert witnesses.agree_on("stuck", "a run has taken over 1s", "job is stuck on here")["task_uuid"] == task
    site.open_gate("job")
    witnesses.agree_that_it_is_over("job has recovered from being stuck on here")


def test_overdue(site, witnesses):
    site.write("holder", doing("gate holder", "lock: db"))
    site.write("job", doing("true", "lock: db, overlap: skip, late-after: 1s"))
    witnesses.start()
    holder = site.execute("holder")
    site.reach_gate("holder")
    tick(site, "job")
    witnesses.agree_on("overdue", f"the lock 'db' is held by task {holder}", "job is overdue on here")
    site.open_gate("holder")
    site.wait(holder)
    site.wait(site.execute("job"))
    witnesses.agree_that_it_is_over("job has recovered from being overdue on here")


def test_broken(site, witnesses):
    site.write("job", doing("true"))
    witnesses.start()
    site.write("job", doing("true", "no-such-key: 1"))
    witnesses.agree_on("broken", "no-such-key", "job is broken on here")
    site.write("job", doing("true"))
    witnesses.agree_that_it_is_over("job has recovered from being broken on here")


def test_needs_approval(site, witnesses):
    site.write("job", "steps: {s: {approve: Go on?, action: {apicall: 'true'}}}")
    witnesses.start()
    task = site.execute("job")
    assert witnesses.agree_on("needs-approval", "Go on?", "job is waiting for approval on here")["task_uuid"] == task
    site.json("task", "approve", task)
    site.wait(task)
    witnesses.agree_that_it_is_over()


def test_paused(site, witnesses):
    site.write("job", doing("true", "schedule: '@yearly'"))
    witnesses.start()
    site.json("procedure", "pause", "job", "--reason", "disk swap")
    witnesses.agree_on("paused", "disk swap")
    site.json("procedure", "resume", "job")
    witnesses.agree_that_it_is_over()
