import json

import pytest

COMPARISONS = [
    (1, "==", 1.0, True),
    (True, "==", 1, False),
    ([True], "==", [1], False),
    ("10", "==", 10, True),
    ("10", "==", "10.0", False),
    ("yes", "==", True, True),
    ("ten", "!=", 10, True),
    (None, "==", None, True),
    (None, "!=", [], True),
    ({"a": 1, "b": 2}, "==", {"b": 2, "a": 1}, True),
    ("10", ">", "9", True),
    ("b", ">=", "a", True),
    (3, "<", 3, False),
    (3, "<=", 3, True),
    ([1, 2], "*<", 3, True),
    ([1, 3], "*<", 3, False),
    ([], "*==", 1, True),
    ([1], "!=", 2, "ParseError"),
    ("a", "*==", "a", "ParseError"),
    (None, "*!=", 1, "ParseError"),
    (None, "<", 1, "ParseError"),
    ("ten", ">", 1, "ParseError"),
    (True, ">", 0, "ParseError"),
]


def test_operators(site):
    steps = {
        str(number): {
            "conditions": {
                "const": {"seen": seen},
                "expect": {"filter": "seen", "op": op, "value": wanted},
                "attempts": {"min": 1},
            },
            "action": {"const": 0, "log": "True"},
        }
        for number, (seen, op, wanted, _) in enumerate(COMPARISONS)
    }
    handlers = {"note": {"error-type-default": "*", "log": "{{ @error.type }}", "control-flow": "continue"}}
    lines = site.run(json.dumps({"steps": steps, "error-handlers": handlers}))["task_message"].splitlines()
    assert [line.replace("ConditionFailed", "False") for line in lines] == [str(case[3]) for case in COMPARISONS]


@pytest.fixture
def fleet(site):
    hosts = [{"name": "ant", "state": "drained"}, {"name": "bee", "state": "up"}, {"name": "cat", "state": "up"}]
    site.tool("fleetctl", f"""[ "$2" = list ] && echo '{json.dumps(hosts)}' || echo "{{\\"state\\": \\"up\\"}}" """)
    site.configure("plugins: {fleet: [fleetctl, hosts]}")
    return site


def test_conditions_over_a_plugins_json(fleet):
    fleet.run(
        """
        vars: {away: [ant], asked: [bee, cat]}
        steps:
          s:
            attempts: {max: 1}
            conditions:
              - apicall: fleet list
                expect:
                  - {filter: "[?state=='up'] | length(@)", op: ">=", value: 2}
                  - {filter: "[?!contains({{away}}, @.name)].state", op: "*==", value: up}
                  - {filter: "[?state=='up'].name", op: "*!=", value: "{{*away}}"}
                  - {filter: "[?name=='{{*asked}}'] | [0].state", value: up}
              - apicall: fleet show --host {{*asked}}
                expect: {filter: "[].state", op: "*==", value: up}
            action: {apicall: mark ran}
        """
    )
    assert fleet.marks == ["ran"]


@pytest.mark.parametrize(
    ("filter", "error"),
    [
        ("[].sate", "no selected element has the field 'sate'"),
        ("[?state=='up'].sate.deep", "'sate'"),
        ("sort([].sate)", "'sate'"),
        ("[?state=='gone'].sate", None),
        ("[?tags[].x].state", None),
    ],
)
def test_a_for_all_does_not_pass_on_a_misspelt_field(fleet, filter, error):
    condition = {"apicall": "fleet list", "expect": {"filter": filter, "op": "*==", "value": "up"}}
    record = fleet.run(json.dumps({"steps": {"s": {"conditions": condition}}}))
    assert error in record["run_error"] if error else record["task_status"] == "SUCCESS"


@pytest.mark.parametrize(
    ("apicall", "filter", "quoted"),
    [
        ("echo Access denied", "state", "Access denied"),
        ("echo Access denied", "[0]", "Access denied"),
        ("echo Access denied", "[].state", "Access denied"),
        ("true", "state", "empty"),
        (["echo {}", "echo Access denied"], "[?state=='failed'] | length(@)", "Access denied"),
    ],
)
def test_text_output_cannot_pass_a_check_of_its_fields(site, apicall, filter, quoted):
    condition = {"apicall": apicall, "expect": {"filter": filter, "op": "!=", "value": "failed"}}
    error = site.run(json.dumps({"steps": {"s": {"conditions": condition}}}))["run_error"]
    assert error.startswith("ParseError") and quoted in error


def test_an_unpacked_message_names_the_element_that_failed(site):
    expect = "{value: '{{*names}}', message: 'not {{*names}}'}"
    record = site.run(
        f"vars: {{names: [a, b]}}\nsteps: {{s: {{conditions: {{const: a, expect: {expect}, attempts: {{max: 1}}}}}}}}"
    )
    assert 'attempt: not b (the result is "a", wanted == "b")' in record["run_error"]


def test_text_output_stays_guarded_through_a_const(site):
    second = "{const: '{{ @result }}', expect: {filter: state, op: '!=', value: failed}}"
    assert "ParseError" in site.run(f"steps: {{s: {{conditions: [{{apicall: echo Denied}}, {second}]}}}}")["run_error"]


def test_output_that_is_nested_too_deep_is_a_parse_error(site):
    (site.root / "deep").write_text("[" * 700 + "]" * 700)
    record = site.run("steps: {s: {conditions: {apicall: cat deep, output: json, expect: {op: '!=', value: null}}}}")
    assert record["run_error"].startswith("ParseError") and "nested over 100 deep" in record["run_error"]
