import re
import uuid

import jsonschema
import openapi_spec_validator

from tests.harness import until
from tests.web.dashboard import Dashboard


def test_every_route_answers_as_its_description_says(site, dashboard):
    site.write("child", "steps: {s: {action: {apicall: echo é}}}")
    site.write(
        "p",
        """
        vars: {v: {type: number, visibility: public}}
        steps:
          child: {action: {apicall: checker procedure execute child --wait}}
          ask: {approve: "Go?"}
          work: {action: {shell: 'printf "aé\\033[31mb\\r\\n"; seq-of work FAIL ok; gate end'}}
        config: {schedule: {cron: "0 0 29 2 *", vars: {v: 1}}}
    """,
    )
    api, seen = dashboard.with_token("deploy"), set()
    description = api.get("/openapi.json").json()
    openapi_spec_validator.validate(description)

    def ask(method, template, body=None, query=None, **parts):
        answer = api.request(method, template.format(name="p", stream="stdout", **parts), json=body, params=query)
        seen.add(f"/api/v1{template}")
        content = description["paths"][f"/api/v1{template}"][method]["responses"][str(answer.status_code)]["content"]
        if schema := content[answer.headers["Content-Type"]].get("schema"):
            jsonschema.validate(answer.json(), schema | {"components": description["components"]})
        return answer.json() if schema else answer.content

    assert "variable 'v' (number) is required" in ask("post", "/procedures/{name}/run")["error"]
    assert "unknown field `var`" in ask("post", "/procedures/{name}/run", {"var": {}})["error"]
    task = str(uuid.uuid4())
    for _ in range(2):
        assert ask("post", "/procedures/{name}/run", {"vars": {"v": 1}, "task_uuid": task}) == {"task_uuid": task}
    until(lambda: ask("get", "/procedures")["jobs"][0]["states"] == ["approval", "running"])
    ask("post", "/tasks/{id}/approve", id=task)
    record = ask("get", "/tasks/{id}", query={"wait": 30}, id=task)
    assert (record["task_status"], record["requested_by"].startswith("token 'deploy' of ")) == ("ERROR", True)
    timeline = ask("get", "/tasks/{id}/timeline", id=task)
    assert [step["status"] for step in timeline["steps"]] == ["SUCCESS", "SUCCESS", "ERROR"]
    assert timeline["children"] == [site.show("child")["task_uuid"]]
    assert ask("get", "/tasks/{id}/logs/{stream}", id=task)["text"] == "aéb\n"
    assert ask("get", "/tasks/{id}/logs/{stream}/raw", id=task) == "aé\033[31mb\r\n".encode()
    assert ask("get", "/procedures/{name}")["instances"][0]["failure"]["task_uuid"] == task
    assert [state["state"] for state in ask("get", "/jobs")[0]["states"]] == ["failing"]
    assert ask("get", "/jobs/{name}")["open_failures"][0]["task_uuid"] == task
    assert ask("post", "/jobs/{name}/acknowledge", {"note": "seen"})["states"] == []
    retry = ask("post", "/tasks/{id}/retry", id=task)["task_uuid"]
    site.reach_gate("end")
    assert ask("post", "/tasks/{id}/cancel", id=retry)["task_uuid"] == retry
    assert [each["task_uuid"] for each in ask("get", "/tasks", query={"procedure": "p", "before": retry})] == [task]
    assert ask("post", "/procedures/{name}/pause", {"until": "2h"})["paused"]
    assert not ask("post", "/procedures/{name}/resume")["paused"]
    assert "approve" in ask("get", "/procedures/{name}/source")["text"]
    assert "no task has the id" in ask("get", "/tasks/{id}", id="nothing")["error"]
    assert [node["is_this_node"] for node in ask("get", "/nodes")] == [True]
    assert "nothing to give up" in ask("post", "/tasks/{id}/give-up", id=task)["error"]
    site.stop()
    assert "not running" in ask("get", "/status")["error"]
    assert seen == description["paths"].keys()


def test_what_needs_attention_comes_first_and_filters_narrow_it(site):
    site.use_fake_clock()
    site.set_clock("2027-03-01T12:01:00")
    for name, step in {
        "a-fine": "action: {const: 1}",
        "b-asking": "approve: x",
        "c-failing": "action: {apicall: 'false'}",
        "d-stuck": "action: {sleep: 9d}",
    }.items():
        config = f"tags: [{name[0]}, all], description: About {name[2:]}, stuck-after: 2s"
        site.write(name, f"steps: {{s: {{{step}}}}}\nconfig: {{{config}}}")
    site.write("e-broken", "steps: 1")
    site.start()
    for name in ("a-fine", "b-asking", "c-failing", "d-stuck"):
        site.execute(name)
    site.wrap("--name", "f-overdue", "--schedule", "0 * * * *", "true")
    site.restart(how=15)
    site.set_clock("2027-03-01T21:00:00")
    dashboard = Dashboard(site)
    api = dashboard.with_token()

    def names(**query):
        return [job["name"] for job in api.get("/procedures", params=query).json()["jobs"]]

    until(lambda: names() == ["d-stuck", "c-failing", "f-overdue", "e-broken", "b-asking", "a-fine"])
    assert names(offset=1, limit=2) == ["c-failing", "f-overdue"]
    assert (names(state="running"), names(tag="c"), names(kind="wrapped")) == (
        ["d-stuck", "b-asking"],
        ["c-failing"],
        ["f-overdue"],
    )
    assert (names(q="about FINE"), len(names(state="attention"))) == (["a-fine"], 5)
    page = dashboard.with_session().get("/").text
    assert "5 jobs need attention" in page
    assert "has not run" in dashboard.with_session().get(re.search('"(/procedures/f-overdue[^"]*)"', page)[1]).text
    (textfile,) = (site.root / "prom").glob("checkerd-wrap-*")
    textfile.unlink()
    assert names(kind="wrapped") == []


def test_schedules_are_put_in_words_and_pages_are_in_the_url(site, dashboard):
    site.write(
        "p",
        """
        steps: {s: {action: {const: 1}}}
        config:
          timezone: Europe/Moscow
          schedule: ["30 2 29 2 *", "Sat,Sun *-02-* 04:15", "Mon,Wed,Fri,Sun *-02-* 01:00", "2190-01-01", "@reboot"]
    """,
    )
    for number in range(60):
        site.write(f"q{number:02}", "steps: {s: {action: {const: 1}}}")
    site.checker("reload")
    browser = dashboard.with_session()
    page = browser.get("/procedures/p").text
    for words in (
        "At 02:30 on February 29, Europe/Moscow time",
        "At 04:15 on Saturday and Sunday in February",
        "on Monday, Wednesday, Friday, and Sunday",
        "On 2190-01-01",
        "after each boot",
    ):
        assert words in page
    assert 'href="/?page=2&amp;q=q"' in browser.get("/?q=q&utm_source=mail").text
    assert re.findall('class="name".*>(.*)</a>', browser.get("/?q=q&page=2").text) == [
        f"q{number}" for number in range(50, 60)
    ]
    assert browser.get("/?state=odd").status_code == 400


def test_an_id_of_some_other_task_is_refused_and_not_passed_off_as_a_start(site, dashboard):
    for name in ("build", "deploy"):
        site.write(name, f"steps: {{s: {{action: {{apicall: seq-of {name} FAIL}}}}}}")
    api, first, second = dashboard.with_token(), str(uuid.uuid4()), str(uuid.uuid4())
    assert api.post("/procedures/build/run", json={"task_uuid": first}).status_code == 202
    site.wait(first)
    for path in ("/procedures/deploy/run", f"/tasks/{first}/retry"):
        assert "another task" in api.post(path, json={"task_uuid": first}).json()["error"]
    for reference in (first, first, "build"):
        assert api.post(f"/tasks/{reference}/retry", json={"task_uuid": second}).json() == {"task_uuid": second}
    site.wait(second)
    assert site.marks == ["build", "build"]
