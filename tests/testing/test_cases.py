import json
import textwrap
from xml.etree import ElementTree

import pytest

from checkerd.language.loader import Defaults
from checkerd.language.yaml_file.document import LoadError
from checkerd.tools.testing.cases import load_tests
from checkerd.tools.testing.junit import junit_xml

DEPLOY = """
    vars:
      hosts: {type: "array[string]", visibility: public}
      token: {from-file: /nowhere}
      version: {type: string}
    steps:
      look: {action: {http: {url: "https://ci.example.com/latest", headers: {X-Token: "{{ token }}"}}, parse: {filter: v, var: version}}}
      ask: {when: {apicall: test -e /prod}, approve: "Deploy {{ version }}?"}
      push:
        action:
          {shell: deploy "$version", ssh: "{{*hosts}}", marker: DONE, parallel: 2, timeout: 10m,
           attempts: {max: 5, interval: 1m, backoff: 2, max-interval: 5m}}
        on-error: {error-type: Interrupted, handler: page}
      note: {action: {metric: {name: deployed_at, value: "{{ now() }}", labels: {v: "{{ version }}"}}, log: "took {{ version }}"}}
    finally: {tidy: {action: {apicall: "tidy {{ @run.task_status }}"}}}
    error-handlers: {page: {apicall: page}}
    config: {timeout: 1h}
"""
USUAL = """
    x-vars: &vars {hosts: [a, b], token: hush}
    x-commands: &commands {"GET *": {stdout: {v: "1.10"}}, "test *": {exit: 1}, "ssh *": DONE, "tidy *": ""}
"""


def check(site, tests, *words, procedure=DEPLOY):
    site.write("p", procedure)
    site.write("p.test", textwrap.dedent(USUAL) * (procedure == DEPLOY) + textwrap.dedent(tests))
    return site.checker("test", "procedures", *words)


def test_everything_that_can_be_expected(site):
    done = check(
        site,
        """
        tests:
          backs off:
            vars: *vars
            now: 1970-01-01T00:00:00Z
            approve-after: 10m
            commands:
              <<: *commands
              "test *": ""
              ssh a deploy "$version": [{exit: 1, times: 2}, no marker, {takes: 1h}, DONE]
            expect:
              steps: [look, ask, push, note, tidy]
              calls:
                - {command: GET https://ci.example.com/latest, headers: {X-Token: hush}}
                - test -e /prod
                - {command: ssh a *, env: {version: 1.10}}
                - ssh b *
                - {command: ssh a *, times: 4}
                - tidy SUCCESS
              questions: Deploy 1.10?
              vars: {version: 1.10}
              log: took *
              metrics: {name: deployed_at, value: 1920, labels: {v: 1.10}}
              takes: 32m
          times out:
            {vars: *vars, commands: {<<: *commands, "test *": ""}, approve-after: never,
             expect: {status: TIMEOUT, step: ask, takes: 1h, calls: [GET *, test *, tidy TIMEOUT]}}
          is cancelled:
            {vars: *vars, commands: {<<: *commands, "ssh *": {takes: 5m}}, cancel-after: 1m, expect: {status: CANCELLED, takes: 1m}}
          pages:
            {vars: *vars, commands: {<<: *commands, "ssh *": {lost: true}, page: ""}, expect: {status: ERROR, error: [Interrupted, on a]}}
    """,
    )
    assert (done.returncode, done.stdout.splitlines()[-2:]) == (
        0,
        ["ok   procedures/p.test.yaml: pages", "4 passed, 0 failed"],
    ), done.stdout


def test_failures_show_what_differs_and_what_was_not_reached(site):
    site.write("other", "steps: {s: {action: {const: 1}}}")
    done = check(
        site,
        """
        tests:
          differs:
            vars: *vars
            commands: *commands
            expect: {calls: [GET *, test *, ssh a *, ssh c *, tidy *], vars: {hosts: [a]}, takes: 1s}
          "fails <unasked>": {vars: *vars, commands: {<<: *commands, "GET *": {status: 500, stdout: "hush\\e"}}}
    """,
        "--junit",
        "out.xml",
    )
    assert done.returncode == 1
    for piece in (
        '- ssh c *\n       + ssh b deploy "$version"\n',
        '+   "b"',
        "takes: expected 1s, got 0ms",
        "status: expected SUCCESS, got ERROR, at step 'look': CommandError: GET https://ci.example.com/latest failed: status 500: ***",
        "procedures/p.yaml: no test reaches step 'ask', handler 'page'\nprocedures/other.yaml: has no test\n0 passed, 2 failed",
    ):
        assert piece in done.stdout
    report = ElementTree.parse(site.root / "out.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("2", "2")
    assert [case.get("name") for case in report.iterfind("*/testcase[failure]")] == ["differs", "fails <unasked>"]


def test_an_unanswered_call_fails_whatever_the_handlers_say_and_nothing_runs(site):
    procedure = "steps: {s: {action: {apicall: mark 'a b'}, on-error: {handler: _exit}}}\nfinally: {f: {action: {shell: mark f}}}"
    done = check(site, "tests: {t: {}}", procedure=procedure)
    assert (
        done.returncode == 1
        and "no answer is given for this call; add it under 'commands':\n       mark 'a b'" in done.stdout
    )
    assert site.marks == [] and not (site.root / "log").exists()


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("{approve: 'Go?'}", "waits for ever for approval: Go?"),
        ("{conditions: {const: 1, expect: {value: 2}}}", "still waiting after"),
    ],
)
def test_an_endless_wait_fails_the_test(site, step, said):
    done = check(site, "tests: {t: {approve-after: never}}", procedure=f"steps: {{s: {step}}}")
    assert done.returncode == 1 and said in done.stdout


def test_sub_procedures_end_as_their_answers_say(site):
    procedure = """
        steps:
          start: {action: {apicall: [checker procedure execute a, checker procedure execute b], parse: {op: extend, var: "@deps"}}}
          last: {action: {apicall: checker procedure execute c --wait, log: {before: "{{ @deps_status[].task_status }}"}}}
    """
    tests = """
        tests:
          t:
            commands: {"* a": {takes: 5m}, "* b": {takes: 7m, task: {status: TIMEOUT}}, "* c *": {takes: 1m, task: {status: ERROR, error: boom}}}
            expect: {status: ERROR, error: "ended in ERROR: boom", log: '["SUCCESS","TIMEOUT"]', takes: 8m}
    """
    for name in "abc":
        site.write(name, "steps: {s: {action: {apicall: mark ran}}}")
    assert check(site, tests, procedure=procedure).stdout.endswith("1 passed, 0 failed\n")
    assert (
        "unknown variable 'v'"
        in check(site, tests, procedure=procedure.replace("execute a", "execute --var v=1 a")).stdout
    )


def test_a_sub_procedure_can_be_cancelled(site):
    site.write("kid", "steps: {s: {action: {const: 1}}}")
    procedure = "steps: {s: {action: {apicall: [checker procedure execute kid, checker task cancel kid, checker task wait kid]}}}"
    tests = "tests: {t: {commands: {'* execute *': {takes: 1h}, '*': ''}, expect: {status: ERROR, error: CANCELLED, takes: 0}}}"
    assert failures(site, procedure, tests) == {"t": ""}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "the file is empty"),
        ("tests: {}", "there are no tests"),
        ("procedure: other.yaml\ntests: {t: {}}", "there is no procedure"),
        ("tests: {t: {now: soon}}", "'soon' is not a time"),
        ("tests: {t: {commands: {ls: []}}}", "there is no answer here"),
        ("tests: {t: {expect: {metrics: {name: n, value: big}}}}", "'big' is not a number"),
    ],
)
def test_a_test_file_that_does_not_load_says_why(tmp_path, text, said):
    (tmp_path / "p.yaml").write_text("steps: {s: {action: {const: 1}}}")
    with pytest.raises(LoadError, match=said):
        load_tests(str(tmp_path / "p.test.yaml"), text.encode(), Defaults())


def test_junit_shows_a_file_that_does_not_load_as_an_error():
    report = ElementTree.fromstring(junit_xml([], {"p.test.yaml": "first\nsecond"}))
    assert (report.get("errors"), report.find("*/testcase/error").get("message")) == ("1", "first")


def test_strict_fails_on_an_answer_that_nothing_takes(site):
    tests, procedure = (
        "tests: {t: {commands: {mark *: [a, {exit: 1}], mrak *: {exit: 1}}}}",
        "steps: {s: {action: {apicall: mark a}}}",
    )
    assert check(site, tests, procedure=procedure).returncode == 0
    done = check(site, tests, "--strict", procedure=procedure)
    assert done.returncode == 1 and "no call takes the answers of 'mrak *'" in done.stdout
    assert "no call takes the answers of 'mark *' after the first 1 of 2" in done.stdout
    assert check(site, tests, "-k", "zzz", procedure=procedure).stderr.endswith("run without -k to see the names\n")


def test_a_bad_test_file_or_none_is_refused(site):
    assert "there are no tests in procedures" in site.checker("test", "procedures").stderr
    assert "p.yaml --record'" in site.checker("test", site.write("p", DEPLOY)).stderr
    done = check(
        site, "tests:\n  a: {vars: {host: x}}\n  b: {vars: *vars, expect: {steps: lok, stats: ERROR, calls: }}"
    )
    assert done.returncode == 2
    for said in (
        "no variable 'host'; did you mean 'hosts'?",
        "variable 'token' needs a value",
        "no step 'lok'",
        "unknown key 'stats'",
        "'calls' has no value, so it checks nothing; write []",
    ):
        assert said in done.stderr
    site.start()
    assert list(site.listed()) == ["p"]


def failures(site, procedure, tests):
    """Of each test, as one text."""
    report = json.loads(check(site, tests, "--json", procedure=procedure).stdout)
    return {test["name"]: "\n".join(test["failures"]) for test in report["tests"]}


def test_what_a_real_run_would_not_do_does_not_pass(site):
    site.write("kid", "vars: {count: 0}\nsteps: {s: {action: {const: 1}}}")
    procedure = """
        vars: {n: {default: 1, type: any}, id: ""}
        steps:
          run: {action: {apicall: deploy, exit-codes: [0, 127]}}
          get: {action: {http: "http://localhost/"}}
          start: {action: {apicall: checker procedure execute kid, parse: {filter: task_uuid, var: id}}}
          look: {action: {apicall: "checker task show {{ id }}", log: "{{ @result.task_status }}"}}
          wait: {action: {apicall: "checker task wait {{ id }}"}}
        config: {instance: "{{ abs(n) }}"}
    """
    wanted = {
        "commands: {deploy: {status: 500}}": "'status' is for an http call",
        "commands: {deploy: {task: {status: SUCCESS}}}": "'task' is for a call of 'checker'",
        "commands: {deploy: {cannot-start: true}, '*': ''}": "cannot start deploy",
        "commands: {GET *: {takes: 301s}, '*': ''}": "failed: timed out",
        "commands: {'* kid': text, '*': ''}": "prints nothing",
        "commands: {'* kid': {task: {vars: {cuont: 1}}}, '*': ''}": "'kid' has no variable 'cuont'",
        "commands: {'* kid': {task: {vars: {count: many}}}, '*': ''}": "cannot hold",
        "commands: {'* kid': {task: {status: ERROR, error: boom}}, '*': ''}": "at step 'wait'",
        "commands: {'*': ''}, vars: {n: text}": "cannot work out the instance",
        "commands: {'*': ''}, expect: {error: '*'}": "got: none",
        "commands: {'*': ''}, expect: {step: run}": "expected it to end at 'run', got 'wait'",
        "commands: {'*': ''}, expect: {calls: [{command: deploy, user: ann}, {command: '*', times: 4}]}": "user: expected",
        "commands: {'* kid': {task: {status: ERROR}, exit: 1}, '*': ''}": "no task is started",
        "commands: {GET *: {cannot-start: true}, '*': ''}": "'cannot-start' is for a program",
        "commands: {deploy: {cannot-start: true, exit: 1}}": "has no 'exit'",
    }
    sound = "commands: {'* kid': {takes: 1h}, GET *: {takes: 5m}, deploy: ''}, expect: {takes: 65m, log: RUNNING}"
    found = failures(site, procedure, "tests:" + "".join(f'\n  "{each}": {{{each}}}' for each in (*wanted, sound)))
    assert found.pop(sound) == ""
    assert {name: text for name, text in found.items() if wanted[name] not in text} == {}


def test_a_failure_shows_no_secret_that_was_reflowed_or_cut(site):
    procedure = """
        vars: {pw: {secret: true, default: "hush  \\thush"}}
        steps: {s: {action: {apicall: "login {{ pw }}", marker: DONE}}}
    """
    tests = f'tests: {{unanswered: {{}}, cut: {{commands: {{login *: "hush  \\thush{"x" * 495}"}}}}}}'
    found = failures(site, procedure, tests)
    assert "login '***'" in found["unanswered"] and "***xxx" in found["cut"] and "hush" not in str(found)
