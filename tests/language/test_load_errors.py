import pytest

from checkerd.config.settings import SettingsReader, read_settings
from checkerd.language.loader import Defaults, load_procedure
from checkerd.language.yaml_file.document import LoadError

STEP = "steps: {s: {action: {const: 1}}}\n"


def action(text):
    return f"steps:\n  s:\n    action:\n      {text}\n"


def expect(text):
    return (
        f"steps:\n  s:\n    conditions:\n      - const: 1\n        expect:\n          - value: 1\n            {text}\n"
    )


CASES = {
    "empty": ("", "1:1", "needs 'steps'"),
    "no steps": ("vars: {a: 1}\n", "1:1", "no steps"),
    "steps as a list": ("steps:\n  - action: {const: 1}\n", "2:3", "not a list"),
    "empty step": ("steps:\n  s:\n", "2:5", "add an 'action'"),
    "unknown key": (action("apical: ls"), "4:7", "did you mean 'apicall'"),
    "two commands": (action("{apicall: ls, const: 1}"), "4:28", "keep one"),
    "duplicate by spelling": (
        "steps:\n  s:\n    action: {const: 1}\n    on_error: []\n    On-Error: []\n",
        "5:5",
        "duplicate",
    ),
    "undeclared": ("vars: {target: a}\n" + action("apicall: ls {{ traget }}"), "5:16", "did you mean 'target'"),
    "undeclared in a function": (action("const: '{{ length(things) }}'"), "4:14", "declare it under 'vars'"),
    "unknown built-in": (action("const: '{{ @reslt }}'"), "4:14", "'@result'"),
    "unclosed template": (action("const: '{{ a'"), "4:14", "not closed"),
    "go template": (action("apicall: docker ps --format '{{json .}}'"), "4:16", "keep the braces as text"),
    "bare template": (action("const: {{ x }}"), "4:14", "in quotes"),
    "template first": (action("log: {{ x }} is done"), "4:20", "in quotes"),
    "bad jmespath": (expect("filter: 'a[?b > 2]'"), "7:21", "`2`"),
    "unknown function": (expect("filter: lenght(@)"), "7:21", "did you mean 'length'"),
    "wrong arity": (expect("filter: length(@, @)"), "7:21", "takes 1"),
    "bare >=": (expect("op: >="), "7:18", 'op: ">="'),
    "bare >": (expect("op: >"), "7:17", 'op: ">"'),
    "bare !=": (expect("op: !="), "7:17", '"!="'),
    "bare *==": (expect("op: *=="), "7:18", 'op: "*=="'),
    "bare projection": (expect("filter: [].name"), "7:23", 'filter: "[].name"'),
    "no value": ("steps: {s: {conditions: {const: 1, expect: {op: '=='}}}}", "1:44", "'value' is missing"),
    "wrong default": ("vars: {n: {type: number, default: many}}\n" + STEP, "1:35", "'n' is of type number"),
    "hex is no number": ("vars: {n: {type: number, default: 0x1}}\n" + STEP, "1:35", "0x1"),
    "null is no text": ("vars: {t: {type: string, default: null}}\n" + STEP, "1:35", "cannot hold null"),
    "unknown type": ("vars: {n: {type: int}}\n" + STEP, "1:18", "number"),
    "push on text": ("vars: {t: a}\n" + action("{const: 1, parse: {op: push, var: t}}"), "5:25", "needs an array"),
    "parse into @run": (action("{const: 1, parse: {var: '@run'}}"), "4:31", "set by checkerd"),
    "unknown handler": (action("{const: 1, on-error: {handler: continue}}"), "4:38", "'_continue'"),
    "unknown error type": (action("{const: 1, on-error: {handler: _exit, error-type: Oops}}"), "4:57", "CommandError"),
    "redirection": (action("apicall: ls 2>/dev/null"), "4:16", "'shell'"),
    "open quote": (action("apicall: echo it's"), "4:16", "unmatched '"),
    "template in shell": ("vars: {db: a}\n" + action("shell: dump {{ db }}"), "5:14", '"$db"'),
    "duration": (STEP + "config: {timeout: soon}", "2:19", "90s"),
    "backward range": (STEP + "config: {start-delay: 5m-1m}", "2:23", "1m-5m"),
    "bad cron": (STEP + "config: {schedule: '61 * * * *'}", "2:20", "minute"),
    "never fires": (STEP + "config: {schedule: '0 0 30 2 *'}", "2:20", "never fire"),
    "calendar never fires": (STEP + "config: {schedule: '*-02-30 10:00'}", "2:20", "never fire"),
    "timezone": (STEP + "config: {timezone: Europe/Moskow}", "2:20", "Europe/Moscow"),
    "schedule lacks a value": (
        "vars: {db: {visibility: public}}\n" + STEP + "config: {schedule: '@daily'}",
        "3:20",
        "'db'",
    ),
    "lone !": (action("shell: ! grep -q x y"), "4:14", '"! …"'),
    "stray &": (expect("filter: '[].[&name]'"), "7:21", "only for the argument"),
    "missing &": (expect("filter: sum_by(@, a)"), "7:21", "&name"),
    "literal that is no JSON": (expect("filter: '`NaN`'"), "7:21", "cannot hold"),
    "half a character": (expect("filter: '`\"\\ud800\"`'"), "7:21", "cannot hold"),
    "misplaced template": (expect("filter: 'a {{ @result }}'"), "7:21", "where no value can"),
    "endless index": (expect(f"filter: 'a[:{'9' * 31}]'"), "7:21", "too long for an index"),
    "our own marks": (action('apicall: "echo \\uFDD09\\uFDD2 {{ @error }}"'), "4:16", "U+FDD0"),
    "scalar for a section": (action("{const: 1, attempts: 3}"), "4:28", "max, min"),
    "object as a default": ("vars: {x: {a: 1}}\n" + STEP, "1:11", "{default:"),
    "line in a block": (action("const: |\n        one\n        two {{ nobody }}"), "6:13", "undeclared"),
    "expression in shell": ("vars: {n: []}\n" + action("shell: echo {{ length(n) }}"), "5:14", "never templated"),
    "fence": ("```yaml\n" + STEP + "```\n", "1:1", "Markdown"),
    "no-break space": (action("const:\u00a01\n      log: a"), "4:1", "no-break space"),
    "date gone by": (STEP + "config: {schedule: 2020-01-01}", "2:20", "never fire again"),
    "tab": ("steps:\n\ts: 1\n", "2:1", "spaces"),
    "two documents": (STEP + "---\n" + STEP, "2:1", "one per file"),
    "deep nesting": (action("const: " + "[" * 500 + "]" * 500), "4:109", "nested"),
    "NUL in a path": ('vars: {a: {from-file: "~\\0"}}\n' + STEP, "1:23", "NUL"),
    "alias in itself": (action("const: &a [*a]"), "4:14", "alias"),
    "control character": (action("const: \a"), "4:14", "UTF-8"),
    "unknown escape": (action('const: "\\d"'), "4:15", "double the backslash"),
    "empty template": (action("const: '{{ }}'"), "4:14", "it is empty"),
    "unfinished filter": (expect("filter: 'a['"), "7:21", "ends too early"),
    "odd character": (expect("filter: a#b"), "7:21", "double quotes"),
    "endless brackets": (expect(f"filter: '{'(' * 5000}'"), "7:21", "too large"),
    "star in a star": (action("const: '{{* [{{* @deps }}] }}'"), "4:14", "keep one of the stars"),
    "star in a message only": (expect("message: '{{* @deps }}'"), "6:13", "the comparison is not"),
    "star in a question": ("steps: {s: {approve: '{{* @deps }}'}}", "1:22", "takes one value"),
    "label's name": (action("metric: {name: a, value: 1, labels: {a-b: 1}}"), "4:44", "cannot name a label"),
    "header's name": (action("http: {url: 'http://a', headers: {a b: 1}}"), "4:41", "cannot name a header"),
    "environment's name": (action("{shell: a, env: {a=b: 1}}"), "4:24", "cannot name an environment variable"),
    "variable's name": ("vars: {a b: 1}\n" + STEP, "1:8", "cannot name a variable"),
    "two sources": ("vars: {a: {from-env: A, from-file: a}}\n" + STEP, "1:11", "keep one"),
    "secret in a lock": ("vars: {a: {secret: true}}\n" + STEP + "config: {lock: '{{ a }}'}", "3:9", "the secret 'a'"),
    "parse into nothing": (action("{const: 1, parse: {var: a}}"), "4:31", "undeclared variable 'a'"),
    "nothing to parse": (STEP + "error-handlers: {h: {parse: {var: '@deps'}}}", "2:29", "no command to parse"),
    "empty marker": (action("{shell: a, marker: ' '}"), "4:26", "one line of text"),
    "empty command": (action("apicall: ''"), "4:16", "name a program"),
    "attempts of a when": ("steps: {s: {approve: a, when: {const: 1, attempts: {max: 2}}}}", "1:31", "check once"),
    "half a count": (action("{const: 1, parallel: 1.5}"), "4:28", "a whole number from 1 up"),
    "shrinking backoff": (action("{const: 1, attempts: {backoff: 0.5}}"), "4:38", "from 1 up, such as 2"),
    "exit status": (action("{shell: a, exit-codes: 256}"), "4:30", "from 0 to 255"),
    "range": (STEP + "config: {start-delay: 1m-later}", "2:23", "1m-5m"),
    "size": (STEP + "config: {max-log-size: big}", "2:24", "100MiB"),
    "no days": (STEP + "config: {keep: {days: 0}}", "2:23", "above 0"),
}


@pytest.mark.parametrize(("text", "position", "advice"), CASES.values(), ids=CASES)
def test_names_the_place_and_the_fix(text, position, advice):
    with pytest.raises(LoadError) as caught:
        load_procedure("job.yaml", text.encode(), Defaults())
    assert any(line.startswith(f"job.yaml:{position}: ") and advice in line for line in str(caught.value).splitlines())


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("node: {name: {from-env: NEVER_SET}}", "NEVER_SET is not set"),
        ("default-plugin: []", "the program is missing"),
        ("cluster: {key: short}", "32 characters or more"),
        ("cluster: {silent-after: 2h}", "from 1s to 1h"),
    ],
)
def test_a_bad_config_names_the_fix(text, advice):
    with pytest.raises(LoadError, match=f"^checkerd.yaml:1:.*{advice}"):
        read_settings(SettingsReader("checkerd.yaml", text.encode()))


def test_all_problems_are_reported_together_and_nothing_runs(site):
    path = site.write(
        "job",
        """
        steps:
          first: {action: {apicall: mark ran}}
          second: {action: {apicall: "mark {{ nobody }}", paralel: 2}}
        vars: {n: {type: number, default: x}}
        config: {overlap: never}
        """,
    )
    done = site.checker("run", path)
    assert [line.split(":")[1] for line in done.stderr.splitlines()] == ["3", "3", "4", "5"]
    assert (done.returncode, site.marks) == (2, [])


@pytest.mark.parametrize(("encoding", "line"), [("cp1251", 2), ("utf-16", 1)])
def test_text_in_another_encoding_is_refused_by_line(site, encoding, line):
    path = site.procedures / "job.yaml"
    path.write_bytes((STEP + "# проверка\n").encode(encoding))
    assert f"job.yaml:{line}:" in (done := site.checker("lint", path)).stderr and "UTF-8" in done.stderr
    assert done.returncode == 2


def test_a_file_saved_on_windows_loads(site):
    path = site.procedures / "job.yaml"
    path.write_bytes("steps:\r\n  шаг:\r\n    action:\r\n      shell: |\r\n        mark да\r\n".encode("utf-8-sig"))
    assert site.json("run", path)["step"] == "шаг"
    assert site.marks == ["да"]


def test_yaml_conveniences(site):
    record = site.run(
        """
        x-common: &common {log: shared, timeout: "60"}
        Vars:
        STEPS:
          1: {Action: {<<: *common, APICALL: mark one}}
          true:
            conditions: {const: 1, expect: {value: 1}}
            action: {<<: *common, apicall: seq-of two FAIL, log: own}
            ON_ERROR: {Error_Type: commanderror, handler: _exit}
        config: {lock: "No", tags: one}
        """
    )
    assert (record["task_status"], record["step"], record["task_message"]) == ("SUCCESS", "true", "shared")
