import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from checkerd.language.expressions.scanner import scan_text
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Template
from checkerd.language.failures import Failure

VARIABLES = {
    "hosts": [
        {"name": "ant", "state": "up", "cores": 2},
        {"name": "bee", "state": "down", "cores": 4},
        {"name": "ёж", "state": "up", "cores": 16},
    ],
    "guest": {"usage": {"cpu": 12.5}, "disks": ["sda", "sdb"], "odd key": 7},
    "wanted": "bee",
    "key": "odd key",
    "one": 1,
    "my-list": [3, 1, 1.0, True],
    "имя": "да",
}
TEMPLATES = {
    "{{ wanted }}": "bee",
    "{{one}}": 1,
    " {{one}}": " 1",
    "{{ hosts | [?state=='up'].name }}": ["ant", "ёж"],
    "up: {{ hosts | [?state=='up'].name }}": 'up: ["ant","ёж"]',
    "{{ guest | usage.cpu }}": 12.5,
    "{{ hosts | length(@) }}": 3,
    "{{ hosts | sum_by([].cores) }}": 22,
    "{{ sum_by(hosts, &cores) }}": 22,
    "{{ hosts | [?cores > `2`].name }}": ["bee", "ёж"],
    "{{ guest.disks[0] }}": "sda",
    "{{ guest | {a: {b: disks[1]}} }}": {"a": {"b": "sdb"}},
    "{{ hosts | [?name=='{{ wanted }}'].cores }}": [4],
    "{{ hosts | [{{ one }}].name }}": "bee",
    "{{ hosts[:{{ one }}].name }}": ["ant"],
    "{{ guest | [{{ wanted }}] }}": ["bee"],
    '{{ guest."{{ key }}" }}': 7,
    '{{ `{"a": {{ one }}, "b": "{{ one }}!"}` }}': {"a": 1, "b": "1!"},
    "{{ '{{end}}' }} {{.Names}} {{ .ID }}": "{{end}} {{.Names}} {{ .ID }}",
    '{"n":{{ one }}}': '{"n":1}',
    "{{ my-list[0] }}{{ имя }}": "3да",
    "{{ [contains(`[1]`, `true`), `[1]` == `[true]`, contains(`[1]`, `1.0`)] }}": [False, False, True],
    "{{ guest.[{{ one }}] }}": [1],
    "{{ union(my-list, `[2, 3]`) }}": [3, 1, True, 2],
    "{{ intersection(my-list, `[1, 9]`) }}": [1],
    "{{ difference(my-list, `[1]`) }}": [3, True],
    "{{ guest.{{ key }} }}": 7,
    "{{ `[0, {{ one }}]` }}": [0, 1],
    "{{ [guest.usage.*, one.*, one[?a]] }}": [[12.5], None, None],
    "{{ [to_number('2'), to_number('nan')] }}": [2, None],
}


def with_variables(variables, steps):
    declared = {name: {"default": value} for name, value in variables.items()}
    return json.dumps({"vars": declared | {"out": {"type": "any"}}, "steps": steps}, ensure_ascii=False)


def test_what_templates_yield(site):
    action = {"const": list(TEMPLATES), "parse": {"var": "out"}}
    record = site.run(with_variables(VARIABLES, {"s": {"action": action}}))
    assert json.dumps(dict(zip(TEMPLATES, record["vars"]["out"], strict=True))) == json.dumps(TEMPLATES)


def test_set_functions_take_variables_in_a_filter(site):
    functions = "[union({{all}}, {{gone}}), intersection({{all}}, {{gone}}), difference({{all}}, {{gone}})]"
    action = {"const": 0, "parse": {"filter": functions, "var": "out"}}
    record = site.run(with_variables({"all": ["a", "b"], "gone": ["b", "c"]}, {"s": {"action": action}}))
    assert record["vars"]["out"] == [["a", "b", "c"], ["b"], ["a"]]


def test_a_failing_expression_is_a_template_error_and_is_not_retried(site):
    record = site.run("vars: {n: 1}\nsteps: {s: {action: {apicall: 'mark {{ length(n) }}', attempts: {max: 3}}}}")
    assert record["run_error"].startswith("TemplateError: {{ length(n) }}")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("{{ multiply(`1e308`, `10.5`) }}", "too large"),
        ("{{ sum_by(hosts, &name) }}", "adds numbers"),
        ("{{ hosts[{{ wanted }}] }}", "an index must be an integer"),
    ],
)
def test_an_expression_says_why_it_has_no_value(text, problem):
    with pytest.raises(Failure, match=f"^TemplateError: .*{problem}"):
        Template(scan_text(text, VARIABLES)).render(Scope(VARIABLES, dict))


def test_error_is_empty_text_in_a_command_until_there_is_one():
    assert Template(scan_text("<{{ @error }}>", ["@error"])).strict_text(Scope({"@error": None}, dict)) == "<>"


def test_words_are_split_as_a_shell_would(site):
    site.run(
        r"""
        vars: {empty: "", pair: [1, 2]}
        steps:
          s:
            action:
              apicall: >-
                mark a\ b "c \"d\" \e" 'f\'g "|" \; $HOME * {{ empty }} x{{ pair }}
        """
    )
    assert site.marks == ['a b|c "d" \\e|f\\g|||;|$HOME|*||x[1,2]']


@settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(
    st.lists(st.sampled_from([*"'\"`\\ $;|&*[]{}@\n\tя", "{{", "}}", "{{ text }}", "\ufdd00\ufdd2", "\ufdd10"])).map(
        "".join
    )
)
def test_a_value_is_never_read_as_code(site, text):
    filters = '[[?k==\'{{ text }}\'].k, [?k=={{ text }}].k, [?k==`"{{ text }}"`].k, [].m."{{ text }}"]'
    steps = {
        "word": {
            "action": {"apicall": "printf %s. '{{ text }}'", "output": "text", "parse": {"op": "push", "var": "out"}}
        },
        "shell": {"action": {"shell": 'printf %s. "$text"', "output": "text", "parse": {"op": "push", "var": "out"}}},
        "filter": {
            "action": {
                "const": [{"k": "{{ text }}", "m": {"{{ text }}": 1}}],
                "parse": {"filter": filters, "op": "extend", "var": "out"},
            }
        },
    }
    procedure = {"vars": {"text": {"type": "string", "visibility": "public"}, "out": []}, "steps": steps}
    record = site.run(json.dumps(procedure), f"--var=text={text}")
    assert record["vars"]["out"] == [f"{text}.", f"{text}.", [text], [text], [text], [1]]


def test_unpacking_repeats_a_message_and_arrays_advance_together(site):
    record = site.run(
        """
        vars: {names: [ant, bee], ports: [80, 443]}
        steps:
          one: {action: {const: 0, log: "probing {{*names}}"}}
          two: {action: {const: 0, log: "{{*names}} listens on {{*ports}}"}}
        """
    )
    assert record["task_message"].splitlines() == [
        "probing ant",
        "probing bee",
        "ant listens on 80",
        "bee listens on 443",
    ]


@pytest.mark.parametrize(
    ("action", "named"),
    [
        ("{apicall: [mark first, 'mark {{*two}} {{*three}}']}", ["two", "three"]),
        ("{apicall: 'mark {{*two}}', log: '{{*three}}'}", ["two", "three"]),
        ("{apicall: mark ran, log: '{{*two}} {{*three}}'}", ["two", "three"]),
        ("{apicall: mark ran, parse: {filter: '[{{*two}}, {{*three}}]', var: word}}", ["two", "three"]),
        ("{apicall: 'mark {{*word}}'}", ["word", "needs an array"]),
    ],
)
def test_bad_unpacking_fails_before_any_call(site, action, named):
    record = site.run(f"vars: {{two: [1, 2], three: [1, 2, 3], word: a}}\nsteps: {{s: {{action: {action}}}}}")
    assert record["run_error"].startswith("TemplateError") and all(word in record["run_error"] for word in named)
    assert site.marks == []


def test_text_time_and_arithmetic_functions(site):
    expected = {
        "split('a,b,', ',')": ["a", "b", ""],
        "split('', ',')": [],
        "trim(' a b ')": "a b",
        "from_json('[1]')": [1],
        "[matches('v1.2', '[0-9]$'), matches('v', '^[0-9]')]": [True, False],
        "items({a: `1`})": [["a", 1]],
        "[to_epoch('1970-01-02T03:00:00+03:00'), to_epoch('1970-01-02')]": [86400, 86400],
        "subtract(now(), to_epoch(@run.started_at)) < `60`": True,
        "to_string([add('1', `2`), multiply(`1.5`, `2`), divide(`6`, `3`), divide(`1`, `4`)])": "[3,3,2,0.25]",
    }
    entries = json.dumps([f"{{{{ {expression} }}}}" for expression in expected])
    record = site.run(f"vars: {{all: []}}\nsteps: {{s: {{action: {{const: {entries}, parse: {{var: all}}}}}}}}")
    assert record["vars"]["all"] == list(expected.values())
    for expression in ("divide(`1`, `0`)", "add('x', `1`)", "matches('a', '(')", "to_epoch('soon')", "from_json('{')"):
        record = site.run(f'steps: {{s: {{action: {{const: "{{{{ {expression} }}}}"}}}}}}')
        assert record["run_error"].startswith("TemplateError")
