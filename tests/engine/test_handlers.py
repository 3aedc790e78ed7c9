import pytest


@pytest.mark.parametrize("declared", ["", "error-handlers: {{_{0}: {{control-flow: {0}}}}}"])
@pytest.mark.parametrize(
    ("flow", "status", "marks"),
    [
        ("terminate", "ERROR", ["a"]),
        ("exit", "SUCCESS", ["a"]),
        ("continue", "SUCCESS", ["a", "next"]),
        ("repeat", "SUCCESS", ["a", "a", "next"]),
    ],
)
def test_built_in_handlers(site, declared, flow, status, marks):
    record = site.run(
        f"""
        steps:
          one: {{attempts: {{interval: 0}}, action: {{apicall: seq-of a FAIL ok}}, on-error: {{handler: _{flow}}}}}
          two: {{action: {{apicall: mark next}}}}
        {declared.format(flow)}
        """
    )
    assert (record["task_status"], site.marks) == (status, marks)
    assert (record["run_error"] is None) == (status == "SUCCESS")


def test_the_nearest_and_most_exact_handler_is_chosen(site):
    record = site.run(
        """
        x-miss: &miss {const: 1, expect: {value: 2}}
        x-outer: &outer [{error-type: AttemptsLimitReached, handler: step}]
        steps:
          condition-beats-step:
            conditions: {<<: *miss, attempts: {max: 1}, on-error: {error-type: AttemptsLimitReached, handler: own}}
            on-error: *outer
          action-beats-step:
            action: {apicall: "false", attempts: {max: 1}, on-error: {error-type: "*", handler: own}}
            on-error: *outer
          failed-min-matches-the-limit: {conditions: {<<: *miss, attempts: {min: 2}}, on-error: *outer}
          limit-matches-its-cause:
            action: {apicall: "false", attempts: {max: 1}}
            on-error: [{error-type: "*", handler: own}, {error-type: CommandError, handler: step}]
          default: {action: {apicall: "false"}, on-error: *outer}
          named-default: {action: {apicall: sleep 60, timeout: 50ms}}
        error-handlers:
          own: {log: own, control-flow: continue}
          step: {log: step, control-flow: continue}
          any: {error-type-default: "*", apicall: "mark {{ @error.step }}", log: any, control-flow: continue}
          slow: {error-type-default: CommandTimeout, log: "{{ @error.type }}", control-flow: continue}
        """
    )
    assert record["task_message"].split() == ["own", "own", "step", "step", "any", "CommandTimeout"]
    assert site.marks == ["default"]


def test_a_failing_handler_ends_the_run_with_both_messages(site):
    record = site.run(
        """
        steps: {s: {action: {apicall: seq-of a FAIL}, on-error: {handler: page}}}
        error-handlers: {page: {apicall: no-pager, control-flow: exit}}
        """
    )
    assert record["task_status"] == "ERROR"
    assert "it broke" in record["run_error"] and "no-pager" in record["run_error"]


def test_repeat_gives_fresh_attempts(site):
    step = (
        "{attempts: {max: 2, interval: 0}, action: {apicall: seq-of a FAIL FAIL FAIL ok}, on-error: {handler: _repeat}}"
    )
    assert site.run(f"steps: {{s: {step}}}")["task_status"] == "SUCCESS"
    assert len(site.marks) == 4


@pytest.mark.parametrize(
    "step", ["{action: {apicall: sleep 60}}", "{attempts: {interval: 0}, conditions: {const: 1, expect: {value: 2}}}"]
)
def test_the_runs_timeout_is_not_an_error_to_handle(site, step):
    path = site.write(
        "main",
        f"""
        steps: {{s: {step}}}
        error-handlers: {{any: {{error-type-default: "*", control-flow: exit}}}}
        config: {{timeout: 200ms}}
        """,
    )
    done = site.checker("run", path)
    assert done.returncode == 124 and "TIMEOUT at step s" in done.stdout
