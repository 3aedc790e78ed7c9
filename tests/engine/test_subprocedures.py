import pytest

from tests.harness import is_alive, until

CHILD = """
    vars: {word: {type: string, visibility: public}}
    steps: {work: {action: {apicall: "seq-of {{ word }} {{ word }}", log: "did {{ @result }}"}}}
"""


@pytest.fixture(params=["checker run", "daemon"])
def run(request, site):
    def through_daemon(text):
        site.write("main", text)
        site.start()
        return site.json("procedure", "execute", "main", "--wait")

    return site.run if request.param == "checker run" else through_daemon


def test_deps_are_waited_for_and_their_records_kept(site, run):
    site.write("child", CHILD)
    site.write("slow", "steps: {nap: {action: {apicall: sleep 60}}}\nconfig: {timeout: 100ms}")
    record = run(
        """
        vars: {words: [fine, FAIL], seen: {type: array}}
        steps:
          start:
            action:
              apicall: ['checker procedure execute --json "yes" child --var word={{*words}}', checker procedure execute --name slow]
              parse: {filter: "[]", op: extend, var: "@deps"}
          between: {action: {const: 0, log: "{{ @deps }}"}}
          look: {action: {const: "{{ @deps_status }}", parse: {var: seen}}}
        """
    )
    fine, failed, slow = record["vars"]["seen"]
    assert (record["task_status"], record["task_message"]) == ("SUCCESS", "[]")
    assert [each["task_status"] for each in (fine, failed, slow)] == ["SUCCESS", "ERROR", "TIMEOUT"]
    assert "it broke" in failed["run_error"]
    wanted = {"step": "work", "run_error": None, "task_steps_total": 1, "run_on_vip": False, "run_on_node": None}
    wanted |= {"task_name": "child", "task_message": "did fine", "parent_uuid": record["task_uuid"]}
    assert wanted.items() <= fine.items()
    assert fine["worker_node"] and fine["created_at"] <= fine["updated_at"]


def test_wait_fails_unless_the_child_succeeds(site, run):
    site.write("child", CHILD)
    record = run(
        """
        steps:
          good: {action: {apicall: checker procedure execute child --wait --var word=a, log: "{{ @result.task_message }}"}}
          bad: {action: {apicall: checker procedure execute child --wait --var word=FAIL}}
        """
    )
    assert (record["step"], record["task_message"]) == ("bad", "did a")
    assert record["run_error"].startswith("CommandError") and "it broke" in record["run_error"]


def test_reschedule_gives_a_task_id_for_deps(site, run):
    site.write("child", CHILD)
    record = run(
        """
        steps:
          once: {action: {apicall: checker procedure execute child --var word=a, parse: {op: push, var: "@deps"}}}
          again:
            action:
              apicall: scheduler request reschedule --task {{ @deps_status[0].task_uuid }}
              parse: {op: push, var: "@deps"}
          look: {action: {const: 0, log: "{{ @deps_status[].[trigger, task_status] }}"}}
        """
    )
    assert (record["task_message"], site.marks) == ('[["reschedule","SUCCESS"]]', ["a", "a"])


@pytest.mark.parametrize("start", ["--wait}", ", parse: {op: push, var: '@deps'}}"])
def test_a_cancelled_parent_cancels_the_children_it_waits_for(site, start):
    site.write("child", "steps: {s: {action: {apicall: gate g}}}")
    site.write("main", f"steps: {{s: {{action: {{apicall: checker procedure execute child {start}}}}}")
    site.start()
    parent = site.execute("main")
    command = site.reach_gate("g")
    site.checker("task", "cancel", parent)
    assert site.wait(parent)["task_status"] == site.show("child")["task_status"] == "CANCELLED"
    assert not is_alive(command)


def test_waiting_on_an_ancestors_lock_is_an_error(site, run):
    site.write("child", "steps: {s: {action: {apicall: mark ran}}}\nconfig: {lock: shared}")
    record = run("steps: {s: {action: {apicall: checker procedure execute child --wait}}}\nconfig: {lock: shared}")
    assert "lock held by its ancestor 'main'" in record["run_error"]
    assert site.marks == []


def test_children_queue_for_their_lock(site, run):
    site.write("child", "steps: {s: {action: {shell: mark in; mark out}}}")
    run(
        "vars: {n: [1, 2, 3]}\nsteps: {s: {action: {apicall: checker procedure execute child --wait, env: {N: '{{*n}}'}, parallel: 3}}}"
    )
    assert site.marks == ["in", "out"] * 3


def test_a_run_may_reschedule_itself(site):
    site.write(
        "main",
        """
        steps:
          work: {action: {apicall: seq-of round 1 2 FAIL}, on-error: {handler: _exit}}
          again: {action: {apicall: "scheduler request reschedule --task {{ @run.task_uuid }}"}}
        """,
    )
    site.start()
    site.execute("main")
    until(lambda: [task["task_status"] for task in site.tasks()] == ["SUCCESS"] * 3)


def test_endless_recursion_is_stopped(site):
    record = site.run("steps: {s: {action: {apicall: checker procedure execute main --wait}}}\nconfig: {lock: false}")
    assert record["task_status"] == "ERROR" and "nested 32 deep" in record["run_error"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("execute nothing", "unknown procedure"),
        ("execute --bogus", "--bogus"),
        ("execute main --vars @/etc/hostname", "not JSON"),
    ],
)
def test_a_refused_built_in_is_a_command_error(site, words, said):
    error = site.run(f"steps: {{s: {{action: {{apicall: checker procedure {words}}}}}}}")["run_error"]
    assert error.startswith("CommandError") and said in error


def test_a_filter_sees_the_lists_in_a_built_in_s_answer(site):
    tagged = "{{ @result[?tags[0] == 'db'].name }}"
    action = f'{{apicall: checker procedure list, log: {{after: "{tagged}"}}}}'
    site.write("job", f"steps: {{s: {{action: {action}}}}}\nconfig: {{tags: [db]}}")
    site.start()
    assert site.wait(site.execute("job"))["task_message"] == '["job"]'


def test_children_that_need_each_others_parents_locks_do_not_wait_for_ever(site):
    for own, other in ("ab", "ba"):
        site.write(f"needs-{other}", f"steps: {{s: {{action: {{const: 1}}}}}}\nconfig: {{lock: {other}}}")
        calls = f"[gate {own}, checker procedure execute needs-{other} --wait]"
        site.write(own, f"steps: {{s: {{action: {{apicall: {calls}}}}}}}\nconfig: {{lock: {own}}}")
    site.start()
    for name in "ab":
        site.execute(name)
        site.reach_gate(name)
    for name in "ab":
        site.open_gate(name)
    errors = sorted(site.wait(name)["run_error"] or "" for name in "ab")
    assert errors[0] == "" and "Deadlock" in errors[1]


def test_under_checker_run_questions_about_other_tasks_go_to_the_daemon(site):
    site.write("backup", "steps: {s: {action: {apicall: gate g}}}")
    site.start()
    site.execute("backup")
    site.reach_gate("g")
    calls = "[checker task list --status running, checker task show backup]"
    record = site.run(f"steps: {{s: {{action: {{apicall: {calls}, log: '{{{{ @result[].task_name }}}}'}}}}}}")
    assert record["task_message"] == '["backup","backup"]'
