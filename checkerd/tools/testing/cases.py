"""Loads a test file, `NAME.test.yaml`."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Self

import msgspec
from msgspec import UNSET
from yaml import MappingNode, Node, ScalarNode

from checkerd.base.errors import suggestion
from checkerd.base.status import Status
from checkerd.language.loader import SUFFIXES, Defaults, load_procedure
from checkerd.language.model import Procedure
from checkerd.language.scalars import read_duration, read_number
from checkerd.language.values import Json, to_json
from checkerd.language.variables import Variable, read_typed
from checkerd.language.yaml_file import forms, shapes
from checkerd.language.yaml_file.document import Document, Rejected, is_null, keyword, read_source
from checkerd.language.yaml_file.forms import DATA, DURATION, TEXT, Choice, Either, ListOf, MapOf, Number
from checkerd.language.yaml_file.shapes import Section, list_of, map_of, section_or_key

_STATUSES = (Status.SUCCESS, Status.ERROR, Status.TIMEOUT, Status.CANCELLED)
_status = shapes.one_of("status", _STATUSES)
_texts = list_of(shapes.text)
_WHOLE_LISTS = ("steps", "calls", "log", "questions", "metrics")
_TEST_SUFFIXES = tuple(f".test{suffix}" for suffix in SUFFIXES)


class _TestReader(Document):
    procedure: Procedure


@forms.takes(DATA)
def _output(document: Document, node: Node) -> str:
    return document.text(node) if isinstance(node, ScalarNode) else to_json(document.data(node))


@forms.takes(DATA)
def _data(document: Document, node: Node) -> Json:
    return document.data(node)


@forms.takes(MapOf(DATA))
def _values(reader: _TestReader, node: Node) -> dict[str, Json]:
    declared, values = reader.procedure.variables, {}
    for name, (key, value) in reader.pairs(node).items():
        if name not in declared:
            reader.note(key, f"'{reader.procedure.name}' has no variable '{name}'{suggestion(name, declared)}")
            continue
        with suppress(Rejected):
            values[name] = read_typed(reader, value, declared[name], name)
    return values


@forms.takes(TEXT)
def _step_name(reader: _TestReader, node: Node) -> str:
    if (name := reader.text(node)) not in (names := reader.procedure.step_names):
        reader.reject(node, f"'{reader.procedure.name}' has no step '{name}'{suggestion(name, names)}")
    return name


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"'{text}' is not a time; write one like 2027-03-01T14:30:00Z") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _number(text: str) -> float:
    if (number := read_number(text)) is None:
        raise ValueError(f"'{text}' is not a number")
    return number


def _delay(text: str) -> float:
    return float("inf") if text.lower() == "never" else read_duration(text)


_delay_or_never = shapes.parsed(_delay, Either((DURATION, Choice(("never",)))))


class Child(Section, frozen=True, kw_only=True):
    """Says how a sub-procedure ends."""

    status: Annotated[Status, _status] = Status.SUCCESS
    """Its outcome. The default is SUCCESS."""
    error: Annotated[str | None, shapes.text] = None
    """Its run_error."""
    vars: Annotated[dict[str, Json], map_of(_data)] = {}
    """Its variables' final values."""


class Answer(Section, frozen=True, kw_only=True):
    stdout: Annotated[str, _output] = ""
    """Text, or a list or mapping to be printed as JSON."""
    stderr: Annotated[str, shapes.text] = ""
    """What it prints on stderr."""
    exit: Annotated[int, shapes.whole_number("an exit status", 0, 255)] = 0
    """The exit status. The default is 0."""
    status: Annotated[int | None, shapes.whole_number("an HTTP status", 100, 599)] = None
    """The HTTP status. The default is an accepted one."""
    task: Annotated[Child | None, Child.read] = None
    """How the sub-procedure that this call starts ends."""
    cannot_start: Annotated[bool, shapes.boolean] = False
    """The program cannot be started, for the reason in stderr."""
    lost: Annotated[bool, shapes.boolean] = False
    """The outcome is lost, so the call is Interrupted."""
    takes: Annotated[float, shapes.duration] = 0.0
    """How long the call runs, in virtual time."""
    times: Annotated[int, shapes.count] = 1
    """How many calls in a row get this answer."""

    @classmethod
    @forms.takes(TEXT)
    def read(cls, document: Document, node: Node) -> Self:
        return super().read(document, node) if isinstance(node, MappingNode) else cls(stdout=document.text(node))


@forms.takes(ListOf(Answer.read))
def _answers(document: Document, node: Node) -> tuple[Answer, ...]:
    if not (answers := list_of(Answer.read)(document, node)):
        document.reject(node, "there is no answer here; for the output [] write {stdout: []}")
    return answers


class ExpectedCall(Section, frozen=True, kw_only=True):
    command: Annotated[str, shapes.text]
    """The call, with * for any text."""
    times: Annotated[int, shapes.count] = 1
    """How many times in a row it is made."""
    user: Annotated[str | None, shapes.text] = None
    """The user that it runs as."""
    workdir: Annotated[str | None, shapes.text] = None
    """The folder that it runs in."""
    stdin: Annotated[str | None, _output] = None
    """Its standard input."""
    body: Annotated[str | None, _output] = None
    """The body of its request."""
    env: Annotated[dict[str, str], map_of(_output)] = {}
    """Environment variables that it must have."""
    headers: Annotated[dict[str, str], map_of(shapes.text)] = {}
    """Headers that its request must have."""


class ExpectedGauge(Section, frozen=True, kw_only=True):
    name: Annotated[str, shapes.text]
    """The metric's name."""
    value: Annotated[float, shapes.parsed(_number, Number())]
    """Its value."""
    labels: Annotated[dict[str, str], map_of(shapes.text)] = {}
    """Its label values, by name."""


class Expectation(Section, frozen=True, kw_only=True):
    status: Annotated[Status, _status] = Status.SUCCESS
    """The run's outcome. The default is SUCCESS."""
    error: Annotated[tuple[str, ...], _texts] = ()
    """Text that run_error must hold."""
    step: Annotated[str | None, _step_name] = None
    """The step that the run ends at."""
    steps: Annotated[tuple[str, ...] | None, list_of(_step_name)] = None
    """All the steps that run, in order."""
    calls: Annotated[tuple[ExpectedCall, ...] | None, list_of(section_or_key(ExpectedCall, "command"))] = None
    """All the calls that are made, in order."""
    vars: Annotated[dict[str, Json], _values] = {}
    """The final values of these variables."""
    log: Annotated[tuple[str, ...] | None, _texts] = None
    """All the log lines, in order."""
    questions: Annotated[tuple[str, ...] | None, _texts] = None
    """All that approve asks, in order."""
    metrics: Annotated[tuple[ExpectedGauge, ...] | None, list_of(ExpectedGauge.read)] = None
    """All the gauges that are set."""
    takes: Annotated[float | None, shapes.duration] = None
    """The virtual time from start to end."""

    @classmethod
    def read(cls, document: Document, node: Node) -> Self:
        # Elsewhere a key with no value is an absent one, but here it would look like a check and be none.
        for name, (key, value) in document.pairs(node).items() if isinstance(node, MappingNode) else ():
            if is_null(value):
                advice = "write [] for none" if keyword(name) in _WHOLE_LISTS else "give it one"
                document.note(key, f"'{name}' has no value, so it checks nothing; {advice}, or remove it")
        return super().read(document, node)


class Case(Section, frozen=True, kw_only=True):
    vars: Annotated[dict[str, Json], _values] = {}
    """Values for any variables, private ones too."""
    now: Annotated[float, shapes.parsed(_moment)] = _moment("2030-01-01")
    """When the run starts. The default is 2030-01-01T00:00:00Z."""
    commands: Annotated[dict[str, tuple[Answer, ...]], map_of(_answers)] = {}
    """The answers, by call, with * for any text."""
    approve_after: Annotated[float, _delay_or_never] = 0.0
    """How long each approval takes, or never. The default is 0."""
    cancel_after: Annotated[float, _delay_or_never] = float("inf")
    """When to cancel the run."""
    expect: Annotated[Expectation, Expectation.read] = Expectation()
    """What must have happened."""

    @classmethod
    def read(cls, document: _TestReader, node: Node) -> Self:
        case = super().read(document, node)
        for name, variable in document.procedure.variables.items():
            if name not in case.vars and variable.default is UNSET and (variable.is_public or variable.has_source):
                document.note(node, f"variable '{name}' needs a value; give it one under this test's 'vars'")
        return case

    def values_for(self, declared: dict[str, Variable]) -> dict[str, Json]:
        """Returns the starting values, with a default for each source: a test reads no file or environment."""
        return {name: variable.default for name, variable in declared.items() if variable.has_source} | self.vars


class TestFile(Section, frozen=True, kw_only=True):
    procedure: Annotated[str | None, shapes.text] = None
    """The file under test, if it is not the one of the same name."""
    tests: Annotated[dict[str, Case], map_of(Case.read)]
    """Tests by name."""


class Suite(msgspec.Struct, frozen=True):
    path: str
    procedure: Procedure
    cases: dict[str, Case]


def is_test_file(path: str) -> bool:
    return not os.path.basename(path).startswith((".", "#", "~")) and path.lower().endswith(_TEST_SUFFIXES)


def test_path_of(procedure_path: str) -> str:
    stem, suffix = os.path.splitext(procedure_path)
    return next(filter(os.path.exists, (stem + each for each in _TEST_SUFFIXES)), f"{stem}.test{suffix}")


def load_tests(path: str, source: bytes, defaults: Defaults) -> Suite:
    """Raises LoadError, also for the procedure under test."""
    reader = _TestReader(path, source)
    with reader.raising_problems():
        if reader.root is None:
            reader.reject(None, "the file is empty; a test file needs 'tests'")
        given = TestFile.nodes(reader, reader.root)
        tested = _procedure_path(reader, given.get("procedure"))
        reader.procedure = load_procedure(tested, read_source(tested), defaults)
        if not (cases := TestFile(**TestFile.read_nodes(reader, reader.root, given)).tests):
            reader.note(reader.root, "there are no tests; add one under 'tests'")
        return Suite(path, reader.procedure, cases)


def _procedure_path(reader: Document, named: Node | None) -> str:
    stem = os.path.splitext(os.path.splitext(reader.path)[0])[0]
    paths = [os.path.join(os.path.dirname(reader.path), reader.text(named))] if named else [stem + s for s in SUFFIXES]
    if not (found := next(filter(os.path.isfile, paths), None)):
        reader.reject(named, f"there is no procedure {paths[0]}; name the file under test with 'procedure'")
    return os.path.normpath(found)
