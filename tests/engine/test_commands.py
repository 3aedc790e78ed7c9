import json

import pytest


def result_of(site, action, **variables):
    declared = variables | {"out": {"type": "any"}}
    record = site.run(json.dumps({"vars": declared, "steps": {"s": {"action": action | {"parse": {"var": "out"}}}}}))
    return record["run_error"] or record["vars"]["out"]


@pytest.mark.parametrize(
    ("printed", "form", "result"),
    [
        (r'{"a": [1]}\n', None, {"a": [1]}),
        (r"42\n\n", None, "42"),
        (r"[INFO] fine\n", None, "[INFO] fine"),
        (r"42\n", "json", 42),
        (r"[1]\n", "text", "[1]"),
        (r"1\n\n[2]\n", "jsonl", [1, [2]]),
        (r"a\r\nb c\n", "lines", ["a", "b c"]),
        ("", "lines", []),
        (r"k: [no, 2]\n", "yaml", {"k": ["no", 2]}),
    ],
)
def test_output_forms(site, printed, form, result):
    assert result_of(site, {"apicall": f"printf '{printed}'", "output": form}) == result


def test_output_that_is_not_in_the_stated_form_is_a_parse_error_only_if_used(site):
    assert result_of(site, {"apicall": "echo oops", "output": "json"}).startswith('ParseError: the output "oops')
    assert site.run("steps: {s: {action: {apicall: echo oops, output: json}}}")["task_status"] == "SUCCESS"


def test_lists_of_commands_give_lists_of_results(site):
    assert result_of(site, {"const": ["7", "x"]}) == ["7", "x"]
    calls = ["echo a", "echo {{*two}}", "echo {{*none}}"]
    assert result_of(site, {"apicall": calls}, two=[1, 2], none=[]) == ["a", ["1", "2"], []]


def test_calls_stop_at_the_first_failure(site):
    error = result_of(site, {"apicall": ["mark a", "seq-of b FAIL", "mark c"]})
    assert error == "CommandError: seq-of b FAIL exited with status 3: it broke"
    assert site.marks == ["a", "b"]


@pytest.mark.parametrize(
    ("action", "said"),
    [
        ({"apicall": "no-such-tool"}, "cannot start no-such-tool: not found on PATH"),
        ({"apicall": "/etc/passwd"}, "Permission denied"),
        ({"apicall": "true", "workdir": "/no/such"}, "the workdir /no/such"),
        ({"apicall": "true", "user": "no-such-user"}, "no user 'no-such-user'"),
        ({"apicall": "echo a\0b"}, "NUL"),
        ({"shell": "kill -SEGV $$"}, "signal 11"),
        ({"shell": "false | cat"}, "status 1"),
    ],
)
def test_command_errors_say_why(site, action, said):
    error = result_of(site, action)
    assert error.startswith("CommandError") and said in error


def test_an_empty_user_does_not_fall_back_to_the_daemons(site):
    assert result_of(site, {"apicall": "mark ran", "user": "{{ who }}"}, who="").startswith("TemplateError")


def test_the_first_word_is_looked_up_in_order(site):
    site.configure("plugins: {checker: [mark, plugin]}\ndefault-plugin: mark default")
    site.run(f"steps: {{s: {{action: {{apicall: [checker a, {site.root}/bin/mark path, ls b]}}}}}}")
    assert site.marks == ["plugin|a", "path", "default|ls|b"]


def test_env_and_workdir(site):
    action = {"shell": 'echo "$A $B $PWD"', "env": {"A": "{{*items}}", "B": ["{{ n }}"]}, "workdir": "/usr"}
    assert result_of(site, action, items=["x", "y"], n=1) == ["x [1] /usr", "y [1] /usr"]


def test_parallel_runs_that_many_at_once_and_keeps_the_order(site):
    path = site.write(
        "main",
        """
        vars: {gates: [a, b, c]}
        steps: {s: {action: {apicall: "gate {{*gates}} {{*gates}}", parallel: 2, log: "{{ @result }}"}}}
        """,
    )
    run = site.spawn("run", path, "--json")
    site.reach_gate("a")
    site.reach_gate("b")
    assert "c" not in site.marks
    site.open_gate("b")
    site.reach_gate("c")
    site.open_gate("c")
    site.open_gate("a")
    assert json.loads(run.communicate()[0])["task_message"] == '["a","b","c"]'


def test_after_a_parallel_failure_no_more_start_and_the_others_finish(site):
    site.tool(
        "slow", 'until grep -q \'"exit_status":3\' "$SITE"/log/main/latest/events.jsonl; do sleep 0.02; done; mark slow'
    )
    record = site.run("steps: {s: {action: {apicall: [slow, seq-of bad FAIL, mark never], parallel: 2}}}")
    assert (record["task_status"], site.marks) == ("ERROR", ["bad", "slow"])


def test_parse_entries_apply_in_order(site):
    record = site.run(
        """
        vars: {names: {type: "array[string]", default: [z]}, first: {type: string}, count: {type: number}}
        steps:
          s:
            action:
              const: {ids: [1, 2], name: n}
              parse:
                - {filter: ids, op: extend, var: names}
                - {filter: name, op: push, var: names}
                - {filter: "ids[0]", op: store, var: first}
                - {filter: "length({{ names }})", var: count}
        """
    )
    assert record["vars"] == {"names": ["z", "1", "2", "n"], "first": "1", "count": 4}


def test_a_failed_parse_changes_nothing_and_the_action_is_not_run_again(site):
    record = site.run(
        """
        vars: {kept: [], n: 0}
        steps: {s: {action: {apicall: mark x, attempts: {max: 3}, parse: [{op: push, var: kept}, {var: n}]}}}
        """
    )
    assert record["run_error"] == "ParseError: variable 'n' is of type number and cannot hold \"x\""
    assert (record["vars"], site.marks) == ({"kept": [], "n": 0}, ["x"])


def test_when_log_lines_are_written(site):
    record = site.run(
        """
        vars: {seen: {type: object, default: "{}"}, two: [a, b]}
        steps:
          around:
            conditions:
              apicall: seq-of poll 1 2
              expect: {value: 2}
              attempts: {interval: 0}
              log: "polled {{ @result }} with {{ seen }}"
            action:
              const: {k: 1}
              parse: {var: seen}
              log: {before: "was {{ seen }}", after: "is {{ seen }}"}
          once: {action: {apicall: "echo {{*two}}", log: {before: "fresh {{ @result }}", after: "all {{ @result }}"}}}
          each: {action: {apicall: "echo {{*two}}!", log: {before: "to {{*two}}", after: "{{*two}} gave {{ @result }}"}}}
          whole: {action: {apicall: "echo {{*two}}?", log: "got {{*@result}}"}}
          failing: {action: {apicall: "false", log: {before: trying, after: never}}}
        """
    )
    assert record["task_message"].splitlines() == [
        *("polled 1 with {}", "polled 2 with {}", "was {}", 'is {"k":1}'),
        *("fresh null", 'all ["a","b"]'),
        *("to a", "a gave a!", "to b", "b gave b!"),
        *("got a?", "got b?", "trying"),
    ]


def test_an_action_sees_the_result_of_the_last_condition(site):
    site.run("steps: {s: {conditions: {apicall: echo found}, action: {apicall: 'mark {{ @result }}'}}}")
    assert site.marks == ["found"]


def test_the_configs_env_sees_it_too(site):
    site.run(
        "steps: {s: {conditions: {apicall: echo found}, action: {shell: mark $R}}}\nconfig: {env: {R: '{{ not_null(@result, `0`) }}'}}"
    )
    assert site.marks == ["found"]
