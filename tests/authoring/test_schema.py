import json
import re
import subprocess
from typing import Annotated

import pytest
from jsonschema import Draft7Validator

from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.document import Document
from checkerd.tools.authoring.schema import file_schema
from tests.harness import BIN, REPOSITORY

UNUSUAL = {
    "procedure": """
        x-common: &common {timeout: 90, exit_codes: 3}
        vars: {a: 1, b: [1], c: , d: {type: "array[array[number]]", secret: "no"}, e: {type: null, default: null}}
        steps:
          one:
            conditions: {<<: *common, apicall: probe, expect: {value: null}, attempts: {max: "3", interval: 1h 30M}}
            action: {sleep: ["{{ a }}", 0.5], log: {before: 1}}
            on_error: {error_type: [CommandError, "*"], handler: _exit}
          two: {action: {http: ["http://localhost/", {url: "http://localhost/", statuses: 404}]}, when: }
        finally:
        error-handlers: {quiet: }
        config: {start-delay: 0-5m, timeout: none, lock: off, tags: 1, max-log-size: 1 GiB, schedule: {cron: "@daily"}}
        """,
    "config": """
        max_commands: {from-file: count}
        notifiers: {ops: {mail: {to: {from-env: LOGNAME}}, on: failure}}
        plugins: {a: [tool, {from-file: count}], b: tool --flag}
        node:
        """,
    "test": """
        procedure: example.procedure.yaml
        tests:
          empty:
          full:
            approve_after: never
            commands: {probe: [up, {stdout: {a: 1}, takes: 5}], quiet: , other: 1}
            expect: {calls: probe, steps: one, metrics: {name: a, value: "1"}}
        """,
}
WRONG = {
    "procedure": [
        "vars: {}",
        "steps: [{action: {const: 1}}]",
        "steps: {s: {action: {apical: x}}}",
        "steps: {s: {x-note: 1, action: {const: 1}}}",
        "steps: {s: {action: {apicall: {from-file: x}}}}",
        "steps: {s: {action: {apicall: x, expect: {value: 1}}}}",
        "steps: {s: {action: {apicall: x, parallel: 0}}}",
        "steps: {s: {action: {apicall: x, keep_going: perhaps}}}",
        "steps: {s: {action: {sleep: soon}}}",
        "steps: {s: {assert: {apicall: x, expect: {op: '=', value: 1}}}}",
        "steps: {s: {assert: {apicall: x, expect: {filter: a}}}}",
        "steps: {s: {approve: x}}\nvars: {a: {type: text}}",
        "steps: {s: {approve: x}}\nconfig: {timeout: 5 minutes}",
    ],
    "config": ["scheduler: cron", "log-dir: [a]", "log-dir: {from-vault: a}", "notifiers: {a: {mail: {from-env: A}}}"],
    "test": ["tests: [a]", "tests: {a: {expect: {status: FINE}}}", "tests: {a: {commands: {b: {exit: 256}}}}"],
}


@pytest.fixture(scope="module")
def validators():
    printed = {kind: subprocess.check_output([BIN / "checker", "schema", kind], timeout=60) for kind in WRONG}
    return {kind: Draft7Validator(json.loads(text)) for kind, text in printed.items()}


def data_of(text):
    """By YAML 1.2, as editors read it. PyYAML would take the key `on` for true."""
    document = Document("example", text.encode())
    return document.root and document.data(document.root)


def kind_of(data):
    return "procedure" if "steps" in (data or ()) else "test" if "tests" in (data or ()) else "config"


def test_the_schemas_are_valid_and_help_with_completion(validators):
    for validator in validators.values():
        Draft7Validator.check_schema(validator.schema)
    overlap = validators["procedure"].schema["definitions"]["Config"]["properties"]["overlap"]
    assert "lock" in overlap["description"] and {"enum": ["skip", "queue", "replace"]} in overlap["anyOf"]


def test_every_shipped_file_and_example_is_valid(validators):
    paths = set((REPOSITORY / "etc").rglob("*.y*ml")) - set((REPOSITORY / "etc/prometheus").iterdir())
    texts = {str(path): path.read_text() for path in paths}
    texts["the config's comments"] = "\n".join(
        re.findall(r"(?m)^# ( *[\w-]+:(?: .*)?)$", (REPOSITORY / "etc/checkerd.yaml").read_text())
    )
    for page in [REPOSITORY / "README.md", *(REPOSITORY / "docs").rglob("*.md"), *(REPOSITORY / "etc").rglob("*.md")]:
        examples = re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
        texts |= {f"{page} {number}": text for number, text in enumerate(examples, start=1)}
    files = {name: data_of(text) for name, text in texts.items()}
    assert {kind_of(data) for data in files.values()} == validators.keys()
    errors = {
        name: error.message for name, data in files.items() for error in validators[kind_of(data)].iter_errors(data)
    }
    assert errors == {}


def test_it_accepts_the_spellings_that_the_loader_does(site, validators):
    site.env["LOGNAME"] = "ops"
    (site.procedures / "count").write_text("4")
    for kind, text in UNUSUAL.items():
        validators[kind].validate(data_of(site.write(f"example.{kind}", text).read_text()))
    assert [row["error"] for row in site.json("lint", site.procedures)] == [None] * len(UNUSUAL)
    # As a parser that does not apply merge keys sees them.
    validators["procedure"].validate({"steps": {"<<": [{}], "s": {"assert": {"expect": {"<<": {"value": 1}}}}}})


def test_it_rejects_wrong_files_as_the_loader_does(site, validators):
    for kind, texts in WRONG.items():
        for number, text in enumerate(texts):
            assert not validators[kind].is_valid(data_of(text)), text
            site.write(f"{number}.{kind}", text)
            site.write(number, "steps: {s: {approve: x}}")  # for the test file to test
    broken = [row for row in site.json("lint", site.procedures) if row["error"]]
    assert len(broken) == sum(map(len, WRONG.values()))


class WithBareShape(shapes.Section, frozen=True):
    key: Annotated[str, lambda document, node: ""]
    """Described."""


class WithBareKey(shapes.Section, frozen=True):
    key: Annotated[str, shapes.text]


@pytest.mark.parametrize(("section", "problem"), [(WithBareShape, "no schema"), (WithBareKey, "no description")])
def test_a_new_key_cannot_be_left_out(section, problem):
    with pytest.raises(TypeError, match=problem):
        file_schema("example", section)
