import json
import re
import sqlite3
from contextlib import closing

from tests.harness import until
from tests.web.dashboard import Dashboard

IDLE = "steps: {s: {action: {const: 1}}}"


def names_in(page):
    return re.findall('class="name".*>(.*)</a>', page.text)


def test_a_page_past_the_end_is_the_last(site, dashboard):
    names = [f"tenant-{number:02}" for number in range(1, 53)]
    for name in names:
        site.write(name, IDLE)
    site.checker("reload")
    browser = dashboard.with_session()
    assert names_in(browser.get("/")) == names[:50]
    assert names_in(browser.get("/?page=9")) == names[50:]


def test_a_first_run_shows_as_under_way_with_its_trigger_and_its_log_lines(site, dashboard):
    site.write(
        "p",
        """
        steps:
          quiet: {action: {const: 1}}
          telling: {action: {const: 1, log: 18% full}}
          slow: {action: {apicall: gate never}}
    """,
    )
    task, browser = site.execute("p"), dashboard.with_session()
    site.reach_gate("never")
    assert "under way" in browser.get("/").text and "under way" in browser.get("/procedures/p").text
    assert re.search(r"s so far</td>\s*<td[^>]*>manual, by ", browser.get("/tasks").text)
    assert re.findall('id="step-(.)" open', browser.get(f"/tasks/{task}").text) == ["2", "3"]


def test_a_stuck_run_does_not_flatten_the_strip_and_a_wrapped_one_has_no_dead_link(site):
    site.use_fake_clock()
    site.set_clock("2027-03-01T12:00:00")
    site.write(
        "p",
        "vars: {nap: {default: 0.05, visibility: public}}\nsteps: {s: {action: {sleep: '{{ nap }}'}}}\nconfig: {stuck-after: 1s}",
    )
    site.start()
    site.wait(site.execute("p"))
    stuck = site.execute("p", "--var", "nap=100000")
    until(lambda: site.show(stuck)["started_at"])
    site.tool("in-background", '"$@" >/dev/null 2>&1 &')
    site.wrap("--name", "w", "--stuck-after", "1", "gate", "never", launcher=["in-background"])
    browser = Dashboard(site).with_session()
    address = until(lambda: re.search('"(/procedures/w[^"]*)"', browser.get("/").text))[1]
    site.set_clock("2027-03-01T21:00:00")
    assert re.findall('<rect [^>]* height="([0-9]+)"', browser.get("/").text) == ["22", "15"]
    own = until(lambda: "is stuck" in (page := browser.get("/procedures/p").text) and page)
    assert f'<a href="/tasks/{stuck}">Open the run' in own and "the last 1 run;" in own
    wrapped = until(lambda: "is stuck" in (page := browser.get(address).text) and page)
    assert "Open the run" not in wrapped


def test_a_refused_form_keeps_the_delay_and_asks_for_the_secret_again(site, dashboard):
    site.write(
        "p",
        """
        vars:
          hosts: {default: [a], visibility: public}
          key: {default: old-Pw, secret: true, visibility: public}
        steps: {s: {action: {const: 1}}}
    """,
    )
    site.checker("reload")
    page = dashboard.with_session().post("/procedures/p/run", data={"var.hosts": "[", "var.key": "new-Pw"}).text
    assert "Nothing was started" in page and "-Pw" not in page
    assert "checked" not in re.search('<input type="checkbox"[^>]*>', page)[0]
    assert "required" in re.search('<input type="password"[^>]*>', page)[0]


def test_a_retry_can_start_from_a_step_of_the_mended_file(site, dashboard):
    site.write("p", "steps: {old: {action: {apicall: seq-of old FAIL}}}")
    failed, browser = site.wait(site.execute("p"))["task_uuid"], dashboard.with_session()
    path = site.write("p", "steps: {new: {action: {apicall: mark new}}}")
    assert re.findall('<option value="([^"]*)"', browser.get(f"/tasks/{failed}").text) == ["", "new"]
    retry = browser.post(f"/tasks/{failed}/retry", data={"from_step": "new"}).headers["Location"].rpartition("/")[2]
    assert (site.wait(retry)["task_status"], site.marks) == ("SUCCESS", ["old", "new"])
    path.unlink()
    assert "it broke" in browser.get(f"/tasks/{failed}").text


def test_a_daemon_that_cannot_store_is_not_said_to_be_down(site, dashboard):
    site.write("p", IDLE)
    site.checker("reload")
    browser = dashboard.with_session()
    with closing(sqlite3.connect(site.root / "state/checkerd.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        answer = browser.post("/procedures/p/run")
    assert answer.status_code == 503
    assert "Nothing was started" in answer.text and "while it is down" not in answer.text


def test_the_grid_and_the_run_agree_on_each_step(site, dashboard):
    site.write(
        "p",
        """
        steps:
          fine: {action: {apicall: echo fine, log: '"event":"error"'}}
          passed: {when: {const: false}, action: {const: 1}}
          handled: {action: {apicall: seq-of a FAIL}, on-error: {handler: _continue}}
          failed: {action: {apicall: seq-of b FAIL}}
        finally:
          tidy: {action: {const: 1}}
    """,
    )
    task = site.wait(site.execute("p"))["task_uuid"]
    steps = dashboard.with_token().get(f"/tasks/{task}/timeline").json()["steps"]
    cells = re.findall('class="cell ([A-Z]+)"', dashboard.with_session().get("/procedures/p").text)
    assert cells == [step["status"] for step in steps] == ["SUCCESS", "SKIPPED", "HANDLED", "ERROR", "SUCCESS"]


def test_numbered_jobs_are_in_order_and_a_slip_among_many_gets_the_nearest(site, dashboard):
    names = [f"tenant-{number}" for number in range(1, 300)]
    for name in names:
        site.write(name, IDLE)
    site.checker("reload")
    assert names_in(dashboard.with_session().get("/")) == names[:50]
    assert "did you mean 'tenant-287'" in dashboard.with_token().get("/procedures/tenent-287").json()["error"]


def test_a_cancel_does_not_hide_why_a_job_is_failing(site, dashboard):
    site.write("p", "steps: {s: {action: {shell: 'seq-of p FAIL ok && gate never'}}}")
    failed = site.wait(site.execute("p"))["task_uuid"]
    cancelled = site.execute("p")
    site.reach_gate("never")
    site.checker("task", "cancel", cancelled)
    site.wait(cancelled)
    job = dashboard.with_token().get("/procedures").json()["jobs"][0]
    assert (job["states"], job["last_status"], job["failure"]["task_uuid"]) == (["failing"], "CANCELLED", failed)
    assert "It is failing" in dashboard.with_session().get("/procedures/p").text


def test_a_secret_with_a_colour_code_inside_is_not_put_together_again(site, dashboard):
    steps = {"s": {"action": {"shell": 'echo "$key" | grep --color=always ter | tee /dev/stderr; false'}}}
    site.write("p", json.dumps({"vars": {"key": {"default": "hunter2-x", "secret": True}}, "steps": steps}))
    task, browser = site.wait(site.execute("p"))["task_uuid"], dashboard.with_session()
    for path in (f"/tasks/{task}", "/procedures/p", f"/api/v1/tasks/{task}/logs/stdout"):
        page = browser.get(path).text
        assert "***" in page and "2-x" not in page
