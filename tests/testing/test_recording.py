import pytest


def record(site, text, *words):
    done = site.checker("run", site.write("p", text), "--record", *words)
    assert "recorded in" in done.stderr and "warning" not in done.stderr, done.stderr
    replay = site.checker("test", "procedures/p.yaml")
    assert replay.returncode == 0, replay.stdout + replay.stderr
    return (site.procedures / "p.test.yaml").read_text()


def test_a_recorded_run_passes_as_a_test_and_catches_a_change(site, web):
    (site.procedures / "token").write_text("hush-hush")
    site.write("child", "steps: {s: {action: {apicall: seq-of child FAIL}}}")
    text = f"""
        vars: {{token: {{from-file: token}}, given: {{type: string, visibility: public}}, seen: [], fetched: {{secret: true}}}}
        steps:
          wait: {{conditions: {{apicall: seq-of poll 1e3 0o7 no ready, expect: {{value: ready}}, attempts: {{interval: 0}}}}}}
          fetch: {{action: {{shell: 'echo "key-$((1 + 1))"', parse: {{var: fetched}}}}}}
          get: {{action: {{http: "http://{web.address}/{{{{ token }}}}", parse: {{op: push, var: seen}}}}}}
          tell: {{action: {{apicall: "mark --token={{{{ token }}}} {{{{ fetched }}}} {{{{ @run.task_uuid }}}} {{{{ given }}}}", log: "{{{{ @result }}}}"}}}}
          child: {{action: {{apicall: checker procedure execute child, parse: {{op: push, var: "@deps"}}}}}}
          fail: {{action: {{apicall: seq-of last FAIL, log: {{before: "{{{{ @deps_status[0].task_status }}}}"}}}}}}
    """
    written = record(site, text, "--var", "given=1.10")
    assert "hush" not in written and "key-2" not in written
    assert "status: ERROR" in written and "- ERROR" in written and "it broke" in written
    marks = site.marks
    site.write("p", text.replace("value: ready", "value: 'no'"))
    assert "seq-of poll 1e3 0o7 no ready  (3 times)" in site.checker("test", "procedures/p.yaml").stdout
    assert "already there" in site.checker("run", "procedures/p.yaml", "--record", "--var", "given=1").stderr
    assert site.marks == marks


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("steps: {s: {action: {apicall: sleep 60, timeout: 0.2}}}", "CommandTimeout"),
        ("steps: {s: {action: {apicall: sleep 60}}}\nconfig: {timeout: 0.2}", "status: TIMEOUT"),
        (
            "steps: {s: {action: {apicall: no-such-program, exit-codes: 127}}}",
            "cannot start no-such-program: not found",
        ),
        ("steps: {s: {action: {apicall: echo DONE, marker: DONE}}}", "status: SUCCESS"),
    ],
)
def test_each_kind_of_ending_is_recorded(site, text, said):
    assert said in record(site, text)


def test_no_secret_and_no_value_printed_with_one_is_recorded(site):
    for name, text in {
        "token": "hush-1",
        "login": '{"user": "hush-2", "pin": 8642, "hush3": [true]}',
        "reply": '{"key": "hush-4", "name": "hush-5", "refresh": "hush-6", "port": 86421}',
        "pairs": "key=hush-7;other=hush-8\nhush 9\n",
        "pin": "86422\n",
        "odd": "hush=10\n",
    }.items():
        (site.root / name).write_text(text)
    site.write(
        "child",
        "vars: {v: ''}\nsteps: {a: {action: {apicall: cat token, parse: {var: v}}}, b: {action: {shell: cat token >&2; false}}}",
    )
    text = """
        vars:
          token: {from-file: ../token}
          login: {from-file: ../login, type: object}
          as-text: {from-file: ../login}
          key: {secret: true, type: string}
          pin: {secret: true, type: number}
          name: ""
        steps:
          json: {action: {apicall: cat reply, parse: [{filter: key, var: key}, {filter: name, var: name}]}}
          yaml: {action: {apicall: cat reply, output: yaml, parse: {filter: port, var: pin}}}
          text: {action: {apicall: cat pairs, parse: {filter: "split(split(@, ';')[0], '=')[1]", var: key}}}
          number: {action: {apicall: cat pin, parse: {var: pin}}}
          unsuited: {action: {apicall: cat odd, parse: {var: pin}}, on-error: {handler: _continue}}
          use: {action: {apicall: "true {{ name }} {{ pin }}", stdin: "{{ [abs(login.pin), trim(from_json(as-text).user)] }}"}}
          start: {action: {apicall: checker procedure execute child, parse: {filter: task_uuid, var: name}}}
          wait: {action: {apicall: "checker task wait {{ name }}"}}
    """
    written = record(site, text)
    assert "hush" not in written and "8642" not in written
    assert 'refresh: "***"' in written and "exited with status 1: ***" in written


def test_a_recording_that_goes_another_way_is_warned_of(site):
    text = """
        vars: {token: {secret: true, default: long-hush}}
        steps:
          long: {when: {const: "{{ length(token) > `8` }}"}, action: {apicall: mark long}}
          tell: {action: {const: 1, log: "{{ split(token, '-')[1] }}"}}
    """
    warning = site.checker("run", site.write("p", text), "--record").stderr.partition("does not go as the run did")[2]
    assert "its step 1 is 'tell'; its log line 1 is 'null'; it leaves out 1 of the run's calls" in warning
    assert "hush" not in warning


def test_a_recording_that_ends_otherwise_or_makes_another_call_is_warned_of(site):
    text = """
        vars: {token: {secret: true, default: long-hush}}
        steps:
          call: {action: {apicall: "mark {{ length(token) }}"}}
          long: {assert: {const: "{{ length(token) > `8` }}"}}
    """
    warning = site.checker("run", site.write("p", text), "--record").stderr
    assert "it ends in ERROR at step 'long' with " in warning and "a call that the run did not: mark 3" in warning
