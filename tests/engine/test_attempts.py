import pytest


def waiting(answers, attempts):
    condition = f"{{apicall: seq-of p {answers}, expect: {{value: up}}, attempts: {{{attempts}}}}}"
    return f"{{attempts: {{interval: 0}}, conditions: {condition}}}"


def acting(answers, attempts):
    return f"{{attempts: {{interval: 0}}, action: {{apicall: seq-of p {answers}, attempts: {{{attempts}}}}}}}"


CASES = {
    "a condition waits without limit": (waiting("no no no up", ""), 4, None),
    "a condition's error is raised": (waiting("no FAIL up", ""), 2, "CommandError"),
    "max counts misses and errors together": (waiting("no FAIL no up", "max: 3"), 3, "AttemptsLimitReached"),
    "min needs that many passes": (waiting("up", "min: 2"), 2, None),
    "min without max fails on a miss": (waiting("up no", "min: 2"), 2, "ConditionFailed"),
    "min without max fails on an error": (waiting("up FAIL", "min: 2"), 2, "CommandError"),
    "with max a miss restarts the streak": (waiting("up up no up up up", "min: 3, max: 2"), 6, None),
    "an action is tried once": (acting("FAIL ok", ""), 1, "CommandError"),
    "an action is tried again": (acting("FAIL FAIL ok", "max: 3"), 3, None),
    "the last failure is carried": (
        acting("FAIL", "max: 3"),
        3,
        "AttemptsLimitReached: gave up after 3 attempts: seq-of",
    ),
    "an action's own min repeats it": (acting("ok", "min: 2"), 2, None),
    "a step's min is not for its action": ("{attempts: {min: 3}, action: {apicall: seq-of p ok}}", 1, None),
    "a step's max is": ("{attempts: {max: 2, interval: 0}, action: {apicall: seq-of p FAIL}}", 2, "AttemptsLimit"),
}


@pytest.mark.parametrize(("step", "calls", "error"), CASES.values(), ids=CASES)
def test_attempts(site, step, calls, error):
    record = site.run(f"steps: {{s: {step}}}")
    assert len(site.marks) == calls
    assert record["run_error"].startswith(error) if error else record["task_status"] == "SUCCESS"


def test_the_interval_lies_between_attempts(site):
    record = site.run("steps: {s: {action: {apicall: seq-of p FAIL FAIL ok, attempts: {max: 3, interval: 300ms}}}}")
    assert record["duration_seconds"] >= 0.6


def test_a_miss_starts_over_and_max_counts_across_that(site):
    site.run(
        """
        steps:
          s:
            attempts: {interval: 0}
            conditions:
              - {apicall: seq-of a no up no, expect: {value: up}, attempts: {max: 2}}
              - {apicall: seq-of b no, expect: {value: up}}
        """
    )
    assert site.marks == ["a", "a", "b", "a"]


def test_max_counts_per_call_and_finished_calls_are_not_repeated(site):
    site.run("steps: {s: {action: {apicall: [seq-of a FAIL 1, seq-of b FAIL 2], attempts: {max: 2, interval: 0}}}}")
    assert site.marks == ["a", "a", "b", "b"]


def test_a_command_that_timed_out_is_tried_again(site):
    action = "{shell: 'if [ $(seq-of t 1 2) = 1 ]; then sleep 60; fi', timeout: 2, attempts: {max: 2, interval: 0}}"
    assert site.run(f"steps: {{s: {{action: {action}}}}}")["task_status"] == "SUCCESS"
    assert site.marks == ["t", "t"]
