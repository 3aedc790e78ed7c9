import json

import pytest

from tests.harness import until

CHILD = """
    vars: {word: {type: string, visibility: public}}
    steps:
      first: {action: {apicall: "mark {{ word }}"}}
      work: {action: {shell: '[ "$word" = good ] || [ -e "$SITE/mended" ] || exit 3; mark "$word-done"'}}
"""
START = {"apicall": "checker procedure execute child --var word={{*words}}", "parse": {"op": "extend", "var": "@deps"}}
CHECK = {"const": "{{ @deps_status }}", "expect": {"filter": "[].task_status", "op": "*==", "value": "SUCCESS"}}
LOOK = {"action": {"const": 0, "log": "{{ @deps_status[].task_status }}"}}
SKIPPED_LOOK = LOOK | {"when": {"const": False}}
FAILS = {"action": {"apicall": "false"}}


def mark(word):
    return {"action": {"apicall": f"mark {word}"}}


def parent(site, start=None, more=None, **steps):
    site.write("child", CHILD)
    first = {"action": START} | (start or {})
    return json.dumps({"vars": {"words": ["good", "bad"]}, "steps": {"start": first, **steps}} | (more or {}))


def own_marks(site):
    return [each for each in site.marks if not each.startswith(("good", "bad"))]


def test_a_failed_child_fails_the_step_once_and_is_named_with_its_values(site):
    record = site.run(parent(site, {"attempts": {"max": 3, "interval": 0}}, after=mark("after")))
    assert (record["task_status"], record["step"]) == ("ERROR", "start")
    assert (
        record["run_error"].startswith("CommandError: 'child' with word=bad (") and "=good" not in record["run_error"]
    )
    assert sorted(site.marks) == ["bad", "good", "good-done"]


def test_a_handler_gets_the_error_and_the_statuses(site):
    handler = {"const": 0, "log": "{{ @error.type }} {{ @deps_status[].task_status }}", "control-flow": "continue"}
    text = parent(site, {"on-error": {"handler": "h"}}, {"error-handlers": {"h": handler}}, after=mark("after"))
    record = site.run(text)
    assert (record["task_status"], record["task_message"]) == ("SUCCESS", 'CommandError ["SUCCESS","ERROR"]')
    assert own_marks(site) == ["after"]


@pytest.mark.parametrize("flow", ["continue", "exit", "repeat"])
def test_a_handlers_failed_child_ends_the_run(site, flow):
    handlers = {"error-handlers": {"h": START | {"control-flow": flow}}}
    record = site.run(parent(site, FAILS | {"on-error": {"handler": "h"}}, handlers, after=mark("after")))
    assert "then the handler 'h' failed: CommandError: 'child' with word=bad" in record["run_error"]
    assert own_marks(site) == []


@pytest.mark.parametrize("where", [{"steps": {"between": mark("x"), "look": LOOK}}, {"finally": {"look": LOOK}}])
def test_a_procedure_that_reads_the_statuses_decides_for_itself(site, where):
    record = site.run(parent(site, more={"finally": where.get("finally")}, **where.get("steps", {})))
    assert (record["task_status"], record["task_message"]) == ("SUCCESS", '["SUCCESS","ERROR"]')


@pytest.mark.parametrize(
    "steps",
    [
        {"look": SKIPPED_LOOK},
        {"leave": FAILS | {"on-error": {"handler": "_exit"}}, "look": LOOK},
        {"look": {"action": {"apicall": "false", "log": "{{ @deps_status }}"}, "on-error": {"handler": "_continue"}}},
        {"other": {"when": {"const": True}, "action": START | {"apicall": ["checker procedure execute child --var word=good"]}}, "look": LOOK},
    ],
)  # fmt: skip
def test_when_the_read_does_not_happen_the_run_ends_in_error_before_it_does_more(site, steps):
    record = site.run(parent(site, more={"finally": {"tidy": mark("tidy")}}, **steps, after=mark("after")))
    assert record["run_error"].startswith("CommandError: nothing read @deps_status after 'child' with word=bad")
    assert own_marks(site) == ["tidy"]


def test_a_read_after_other_children_does_not_excuse_these(site):
    record = site.run(parent(site, other={"action": START}, look=LOOK))
    assert (record["task_status"], record["step"], site.marks.count("bad")) == ("ERROR", "start", 1)


def test_a_read_that_finally_skips_costs_none_of_the_tidying_up(site):
    record = site.run(parent(site, more={"finally": {"look": SKIPPED_LOOK, "tidy": mark("tidy")}}))
    assert (record["task_status"], own_marks(site)) == ("ERROR", ["tidy"])


def test_an_unread_failure_outlasts_a_restart(site):
    site.write("job", parent(site, wait={"action": {"apicall": "gate g"}}, look=SKIPPED_LOOK))
    site.start()
    site.execute("job")
    site.reach_gate("g")
    site.restart()
    site.open_gate("g")
    assert "nothing read @deps_status" in site.wait("job")["run_error"]


FORMS = {
    "unchecked": {},
    "checked": {"between": mark("between"), "check": {"assert": CHECK}},
    "skipped": {"between": mark("between"), "look": SKIPPED_LOOK},
}


def fail_parent(site, form):
    site.write(
        "job", parent(site, more={"finally": {"tidy": {"action": {"const": 0}}}}, **FORMS[form], end=mark("end"))
    )
    site.start()
    assert site.wait(site.execute("job"))["task_status"] == "ERROR"


def retry(site, *words):
    return site.json("task", "retry", *words, "--wait")["task_status"]


def failed_child(site):
    return site.tasks("--procedure", "child", "--status", "error")[0]["task_uuid"]


@pytest.mark.also_in_a_cluster
@pytest.mark.parametrize("form", FORMS)
def test_a_retry_retries_only_the_failed_children(site, form):
    fail_parent(site, form)
    assert retry(site, "job") == "ERROR"
    assert len(site.tasks("--procedure", "child")) == 3
    (site.root / "mended").touch()
    assert retry(site, "job") == "SUCCESS"
    between = ["between"] * (form != "unchecked")
    assert sorted(site.marks) == ["bad", "bad-done", *between, "end", "good", "good-done"]


@pytest.mark.parametrize(("form", "words"), [("unchecked", []), ("checked", []), ("checked", ["--from-step", "start"])])
def test_a_retry_takes_in_a_child_that_was_retried_by_hand(site, form, words):
    fail_parent(site, form)
    (site.root / "mended").touch()
    assert retry(site, failed_child(site)) == retry(site, "job", *words) == "SUCCESS"
    assert len(site.tasks("--procedure", "child")) == 3


@pytest.mark.parametrize("form", ["unchecked", "checked"])
def test_going_on_from_the_step_that_started_them_leaves_out_the_good_ones(site, form):
    fail_parent(site, form)
    (site.root / "mended").touch()
    assert retry(site, "job", "--from-step", "start") == "SUCCESS"
    assert (site.marks.count("good"), site.marks.count("bad-done")) == (1, 1)


def test_a_retry_leaves_alone_a_failure_that_the_procedure_has_dealt_with(site):
    undo = {
        "when": {"const": "{{ @deps_status[?task_status != 'SUCCESS'] }}"},
        "action": {"apicall": "seq-of undo FAIL ok"},
    }
    site.write("job", parent(site, undo=undo))
    site.start()
    site.wait(site.execute("job"))
    assert retry(site, "job") == "SUCCESS"
    assert len(site.tasks("--procedure", "child")) == 2


def test_a_call_with_wait_takes_in_a_child_that_was_retried_by_hand(site):
    site.write("job", parent(site, {"action": {"apicall": START["apicall"] + " --wait"}}))
    site.start()
    assert "'child' with word=bad" in site.wait(site.execute("job"))["run_error"]
    (site.root / "mended").touch()
    assert retry(site, failed_child(site)) == retry(site, "job") == "SUCCESS"
    assert site.marks == ["good", "good-done", "bad", "bad-done"]


def test_cancelling_a_retry_cancels_the_children_that_it_retries(site):
    site.write("job", parent(site))
    site.write("child", CHILD.replace("exit 3", "{ seq-of try FAIL ok && gate g; } || exit 3"))
    site.start()
    site.wait(site.execute("job"))
    site.checker("task", "retry", "job")
    site.reach_gate("g")
    site.checker("task", "cancel", "job")
    until(lambda: site.show("child")["task_status"] == "CANCELLED")
    site.wait("job")
    site.open_gate("g")
    assert (retry(site, "job"), site.marks.count("bad")) == ("SUCCESS", 1)


def test_a_default_handler_that_reads_the_statuses_gets_the_failure_at_once(site):
    handlers = {"error-handlers": {"page": LOOK["action"] | {"error-type-default": "*"}}}
    record = site.run(parent(site, more=handlers, after=mark("after")))
    assert (record["step"], record["task_message"], own_marks(site)) == ("start", '["SUCCESS","ERROR"]', [])


def test_a_repeat_starts_only_the_failed_children_again(site):
    handlers = {"error-handlers": {"h": {"shell": 'touch "$SITE/mended"', "control-flow": "repeat"}}}
    record = site.run(parent(site, {"on-error": {"handler": "h"}, "attempts": {"interval": 0}}, handlers))
    assert (record["task_status"], site.marks.count("good"), site.marks.count("bad")) == ("SUCCESS", 1, 2)


def test_going_on_from_another_step_drops_an_unread_failure_only_by_passing_over_its_error(site):
    fail_parent(site, "skipped")
    assert retry(site, "job", "--from-step", "between") == "ERROR"
    assert retry(site, "job", "--from-step", "end") == "SUCCESS"


def test_a_retry_whose_child_fails_again_does_not_go_on_with_the_failure_unread(site):
    site.write("job", parent(site, between=FAILS, look=LOOK))
    site.start()
    assert site.wait(site.execute("job"))["step"] == "between"
    site.write("job", parent(site, between=mark("between")))
    assert "nothing read @deps_status" in site.json("task", "retry", "job", "--wait")["run_error"]
    assert own_marks(site) == []


def test_a_child_that_two_parents_wait_for_is_retried_once(site):
    push = {"op": "push", "var": "@deps"}
    site.write("child", CHILD)
    watch = {"const": {"task_uuid": "{{ id }}"}, "parse": push}
    site.write("watcher", json.dumps({"vars": {"id": {"visibility": "public"}}, "steps": {"s": {"action": watch}}}))
    both = {"apicall": ["checker task show {{ id }}", "checker procedure execute watcher --var id={{ id }}"]}
    steps = {
        "a": {
            "apicall": "checker procedure execute child --var word=bad",
            "parse": {"filter": "task_uuid", "var": "id"},
        },
        "b": both | {"parse": {"var": "@deps"}},
    }
    site.write(
        "job", json.dumps({"vars": {"id": ""}, "steps": {name: {"action": each} for name, each in steps.items()}})
    )
    site.start()
    assert site.wait(site.execute("job"))["task_status"] == "ERROR"
    (site.root / "mended").touch()
    assert (retry(site, "job"), site.marks) == ("SUCCESS", ["bad", "bad-done"])


def test_good_children_that_were_pruned_are_not_missed(site):
    site.write("job", parent(site))
    site.write("child", CHILD + "    config: {keep: {runs: 1}}")
    site.start()
    site.wait(site.execute("job"))
    site.wait(site.execute("child", "--var", "word=good"))
    until(lambda: len(site.tasks("--procedure", "child")) == 2)
    (site.root / "mended").touch()
    assert (retry(site, "job", "--from-step", "start"), site.marks.count("good")) == ("SUCCESS", 2)
