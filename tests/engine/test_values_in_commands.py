import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkerd.language.raw_bytes import from_bytes, to_bytes
from checkerd.language.values import to_json


def run(site, *actions, final=None, **variables):
    steps = {f"s{number}": {"action": action} for number, action in enumerate(actions)}
    declared = {name: {"default": value} for name, value in variables.items()}
    return site.run(json.dumps({"vars": declared, "steps": steps, "finally": final and {"f": {"action": final}}}))


@pytest.mark.parametrize(
    "action",
    [
        {"apicall": "mark /srv/{{ blank }}"},
        {"apicall": ["mark first", "mark {{ host.nmae }}"]},
        {"apicall": "mark {{*items}}"},
        {"apicall": "mark {{ @run.no_such_field }}"},
        {"apicall": "mark {{ @error.mesage }}"},
        {"apicall": "mark", "env": {"A": "{{ blank }}"}},
        {"apicall": "mark", "env": {"A": ["/srv/{{ blank }}"]}},
        {"apicall": "mark {{ join('/', ['/srv', '{{ blank }}']) }}"},
        {"http": {"url": "http://127.0.0.1:1/", "query": {"path": "/srv/{{ blank }}"}}},
        {"apicall": "mark", "workdir": "/srv/{{ blank }}"},
        {"apicall": "mark", "user": "{{ blank }}"},
        {"apicall": "mark", "ssh": "{{ blank }}"},
        {"shell": 'mark "/srv/$blank"'},
    ],
)
def test_null_does_not_reach_a_command(site, action):
    error = run(site, action, blank=None, host={"name": "a"}, items=["a", None])["run_error"]
    assert error.startswith("TemplateError") and "not_null(" in error
    assert site.marks == []


def test_what_the_error_suggests_gives_empty_text(site):
    actions = [
        {"apicall": "mark a{{ not_null(blank, '') }}"},
        {"apicall": "mark b{{*map(&not_null(@, ''), items)}}"},
        {"shell": 'mark "c$blank"', "env": {"blank": "{{ not_null(blank, '') }}"}},
    ]
    assert run(site, *actions, blank=None, items=[None])["task_status"] == "SUCCESS"
    assert site.marks == ["a", "b", "c"]


def test_a_null_field_of_the_run_or_the_error_is_empty_text(site):
    tidy = {"apicall": "mark {{ @run.task_status }} {{ @run.run_error }} {{ @error.message }} {{ @run | retry_of }}"}
    assert run(site, {"const": 1}, final=tidy)["task_status"] == "SUCCESS"
    assert site.marks == ["SUCCESS|||"]


@given(st.lists(st.binary(max_size=3) | st.sampled_from(["я", "\U0010dce9", "\U0010ffff"]).map(str.encode)))
def test_any_bytes_become_a_value_and_come_back(pieces):
    text = from_bytes(b"".join(pieces))
    assert to_bytes(json.loads(to_json(text))) == b"".join(pieces)


def test_bytes_that_are_not_utf8_reach_the_next_command_unchanged_after_a_restart(site):
    os.mkdir(os.fsencode(site.root) + b"/caf\xe9")
    site.write(
        "job",
        r"""
        vars: {name: ""}
        steps:
          read: {action: {apicall: printf 'caf\351', parse: {var: name}}}
          wait: {action: {apicall: gate g}}
          word: {action: {apicall: "touch {{ name }}/word"}}
          rest: {action: {shell: 'echo "$name" "$E" "$(cat)" >rest', env: {E: "{{ to_string([name]) }}"}, stdin: "{{ name }}", workdir: "{{ name }}"}}
          missing: {action: {apicall: "true", workdir: "no-{{ name }}"}}
        """,
    )
    site.start()
    site.execute("job")
    site.reach_gate("g")
    site.restart()
    site.open_gate("g")
    assert site.wait("job")["run_error"].startswith("CommandError: cannot start true: the workdir no-caf")
    folder = site.root / os.fsdecode(b"caf\xe9")
    assert (folder / "word").exists()
    assert (folder / "rest").read_bytes() == b'caf\xe9 ["caf\xe9"] caf\xe9\n'


@pytest.mark.parametrize("text", ["", "x", "longer"])
def test_a_string_in_json_is_not_taken_for_another_calls_plain_output(site, text):
    calls = [f"printf '{text}'", f"""echo '{{"a": "{text}"}}'"""]

    def parsed(filter):
        record = run(site, {"shell": calls, "parse": {"filter": filter, "var": "out"}}, out=None)
        return record["run_error"] or record["vars"]["out"]

    assert parsed("[@[1].a.b, @[0], length(@[0]), {k: to_string(@[0])}]") == [None, text, len(text), {"k": text}]
    assert "the output is not JSON" in parsed("map(&a, @)")
