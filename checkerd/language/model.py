"""Defines the parts of a procedure. Each field that is a key of the file carries the shape that reads it."""

from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, get_args

import msgspec
from yaml import Node, SequenceNode

from checkerd.base.errors import suggestion
from checkerd.language.comparison import OPERATORS
from checkerd.language.config import Config
from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scanner import scan_filter
from checkerd.language.expressions.template import (
    CheckedTemplate,
    DataTemplate,
    Renderable,
    Template,
    unpackings_of,
    variables_read,
)
from checkerd.language.failures import ErrorType
from checkerd.language.gauge import Gauge
from checkerd.language.http_request import WebCall
from checkerd.language.reader import (
    Reader,
    checked_template,
    data_template,
    environment,
    jmespath_filter,
    script,
    single_template,
    template,
    words,
)
from checkerd.language.scalars import read_duration
from checkerd.language.ssh_target import read_ssh_target
from checkerd.language.variables import Variable
from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.forms import DURATION, TEXT, Choice, Number, takes
from checkerd.language.yaml_file.shapes import NULL_IS_A_VALUE, Section, list_of, one_of


class Kind(StrEnum):
    """Names the kinds of command. Each is a field of `Command`, and has its definition in `checkerd.commands`."""

    APICALL = "apicall"
    SHELL = "shell"
    HTTP = "http"
    CONST = "const"
    SLEEP = "sleep"
    METRIC = "metric"


_PROGRAM_KEYS = ("stdin", "exit-codes", "ssh")
_PROCESS_KEYS = (*_PROGRAM_KEYS, "marker", "timeout", "env", "workdir", "user", "output")
# Keys that would be passed over in silence, when they look as if they guard or redirect the command.
_KEYS_NOT_FOR = {
    Kind.HTTP: (*_PROGRAM_KEYS, "workdir", "user"),
    Kind.CONST: (*_PROGRAM_KEYS, "marker"),
    Kind.SLEEP: _PROCESS_KEYS,
    Kind.METRIC: _PROCESS_KEYS,
}
_LONGEST_PAUSE = 365 * 86400.0
ControlFlow = Literal["terminate", "exit", "continue", "repeat"]
OutputFormat = Literal["json", "jsonl", "yaml", "lines", "text"]
ParseOp = Literal["store", "push", "extend"]
_WHOLE_RESULT = scan_filter("@", ())
_error_types = list_of(one_of("error type", (*ErrorType, "*")))
_factor = shapes.number("a factor", "a number from 1 up, such as 2", Number(least=1), lambda n: n >= 1)


class Attempts(Section, frozen=True, kw_only=True):
    max: Annotated[int | None, shapes.count] = None
    """Give up at this many misses or failures. Without it a condition waits for ever, and an action runs once."""
    min: Annotated[int | None, shapes.count] = None
    """How many passes in a row a condition needs."""
    interval: Annotated[float, shapes.duration] = 1.0
    """The pause between attempts. The default is 1s."""
    backoff: Annotated[float, _factor] = 1.0
    """Each pause is this many times the one before."""
    max_interval: Annotated[float, shapes.duration] = _LONGEST_PAUSE
    """The longest that backoff makes a pause."""

    def pause_after(self, failures: int) -> float:
        try:
            return min(self.interval * float(self.backoff) ** (failures - 1), self.max_interval)
        except OverflowError:
            return self.max_interval


@takes(Choice(OPERATORS))
def _operator(reader: Reader, node: Node) -> str:
    op = reader.text(node).replace(" ", "")
    if getattr(node, "style", None) == ">":
        reader.reject(node, 'YAML reads a bare > as the start of folded text; put it in quotes: op: ">"')
    if op not in OPERATORS:
        reader.reject(node, f"unknown operator '{op}'; write one of these, in quotes: {' '.join(OPERATORS)}")
    return op


class Expect(Section, frozen=True, kw_only=True):
    filter: Annotated[Expression, jmespath_filter] = _WHOLE_RESULT
    """JMESPath that picks what to compare. The default is the whole result."""
    op: Annotated[str, _operator] = "=="
    """The comparison, in quotes. With * in front, every element must pass. The default is ==."""
    value: Annotated[DataTemplate, data_template, NULL_IS_A_VALUE]
    """What to compare with."""
    message: Annotated[Template | None, template] = None
    """What to say when the comparison does not pass."""

    @property
    def unpackings(self) -> list[Expression]:
        return [*self.filter.unpackings, *unpackings_of([self.value, self.message])]

    def conflict(self, document: Reader) -> str | None:
        if self.unpackings and self.unpackings == unpackings_of([self.message]):
            return "the message is unpacked, but the comparison is not; remove the star"
        return None


@takes(TEXT)
def _parse_target(reader: Reader, node: Node) -> str:
    name = reader.text(node)
    if name not in reader.variables:
        reader.reject(node, reader.undeclared(name))
    reader.used.append(name)
    if name.startswith("@") and name != "@deps":
        reader.reject(node, f"'{name}' is set by checkerd; store into '@deps' or a variable of your own")
    return name


class Parse(Section, frozen=True, kw_only=True):
    filter: Annotated[Expression, jmespath_filter] = _WHOLE_RESULT
    """JMESPath that picks what to keep. The default is the whole result."""
    op: Annotated[ParseOp, one_of("op", get_args(ParseOp))] = "store"
    """store (the default) replaces the value, push appends to it, and extend appends each element."""
    var: Annotated[str, _parse_target]
    """The variable to keep it in, or @deps."""

    def conflict(self, document: Reader) -> str | None:
        declared = document.variables[self.var]
        if self.op == "store" or declared.kind in ("array", "any"):
            return None
        advice = "use 'store', or declare it as an array"
        return f"'{self.op}' needs an array, but '{self.var}' is of type {declared}; {advice}"


class Log(Section, frozen=True, kw_only=True):
    before: Annotated[Template | None, template] = None
    """A message for before the command."""
    after: Annotated[Template | None, template] = None
    """A message for after the command has succeeded."""


@takes(TEXT)
def _handler_name(reader: Reader, node: Node) -> str:
    name = reader.text(node)
    if name not in reader.handlers:
        reader.reject(node, f"unknown handler '{name}'{suggestion(name, reader.handlers)}")
    return name


class OnError(Section, frozen=True, kw_only=True):
    error_type: Annotated[tuple[str, ...], _error_types] = ("*",)
    """The errors that this is for. The default is *, any."""
    handler: Annotated[str, _handler_name]
    """A name from error-handlers, or _terminate, _exit, _continue or _repeat."""


class Entries(msgspec.Struct, frozen=True):
    """Holds the value of a command's kind: one entry, or a list whose results make a list."""

    items: tuple[Renderable, ...]
    is_list: bool


def _entries(shape: Callable[[Reader, Node], Renderable]) -> shapes.Shape[Entries]:
    read_items = list_of(shape)

    @takes(read_items)
    def read(reader: Reader, node: Node) -> Entries:
        return Entries(read_items(reader, node), isinstance(node, SequenceNode))

    return read


def _marker(text: str) -> str:
    if not text.strip() or "\n" in text.strip():
        raise ValueError("a marker is one line of text, and not an empty one")
    return text.strip()


class Command(Section, frozen=True, kw_only=True):
    apicall: Annotated[Entries | None, _entries(words)] = None
    """A command line, run with no shell. Each template stays inside its one argument."""
    shell: Annotated[Entries | None, _entries(script)] = None
    """Text for bash -euo pipefail. It reads variables as $name, and has no templates."""
    http: Annotated[Entries | None, _entries(shapes.section_or_key(WebCall, "url"))] = None
    """A web request: a URL, or its parts."""
    const: Annotated[Entries | None, _entries(data_template), NULL_IS_A_VALUE] = None
    """A value to give as the result, with nothing run."""
    sleep: Annotated[Entries | None, _entries(checked_template(read_duration, DURATION))] = None
    """How long to wait."""
    metric: Annotated[Entries | None, _entries(Gauge.read)] = None
    """A gauge to publish for Prometheus."""
    output: Annotated[OutputFormat | None, one_of("output", get_args(OutputFormat))] = None
    """How to read stdout. Left out: a JSON object or array if it is one, else text."""
    parallel: Annotated[int, shapes.count] = 1
    """How many calls to make at a time. The default is 1."""
    keep_going: Annotated[bool, shapes.boolean] = False
    """Make every call, and only then fail for those that failed."""
    timeout: Annotated[float | None, shapes.time_limit] = None
    """The limit on each call."""
    env: Annotated[dict[str, Template | DataTemplate], environment] = {}
    """Environment variables to add."""
    workdir: Annotated[Template | None, template] = None
    """The folder to run in."""
    user: Annotated[Template | None, template] = None
    """The user to run as."""
    ssh: Annotated[CheckedTemplate | None, checked_template(read_ssh_target)] = None
    """Run it on this host: [user@]host[:port]."""
    stdin: Annotated[Template | None, template] = None
    """Text for its standard input."""
    exit_codes: Annotated[tuple[int, ...], list_of(shapes.whole_number("an exit status", 0, 255))] = ()
    """The exit statuses that mean success. The default is 0."""
    marker: Annotated[CheckedTemplate | None, checked_template(_marker)] = None
    """A line that stdout must have."""
    log: Annotated[Log, shapes.section_or_key(Log, "after")] = Log()
    """A message for after the command, or {before, after}."""
    attempts: Annotated[dict[str, Any], Attempts.read_keys] = {}
    """How often to try this command."""
    kind: Kind | None = None  # only a handler may have none
    reads_result: bool = False
    reads_statuses: bool = False

    @property
    def entries(self) -> Entries:
        assert self.kind
        entries: Entries = getattr(self, self.kind)
        return entries

    @classmethod
    def read(cls, document: Reader, node: Node) -> Self:
        given = cls.nodes(document, node)
        kinds = [kind for kind in Kind if kind in given]
        if len(kinds) > 1:
            document.note(given[kinds[1]], f"'{kinds[0]}' and '{kinds[1]}' cannot go together; keep one")
        elif not kinds and cls is not Handler:
            document.note(node, f"a command is missing; add one of: {', '.join(Kind)}")
        elif not kinds and "parse" in given:
            document.note(given["parse"], f"there is no command to parse; add one of: {', '.join(Kind)}")
        for key in _KEYS_NOT_FOR.get(kinds[0], ()) if kinds else ():
            if key in given:
                document.note(given[key], f"'{key}' does nothing for '{kinds[0]}'; remove it")
        used_before = len(document.used)
        keys = cls.read_nodes(document, node, given)
        used = document.used[used_before:]
        kind = kinds[0] if kinds else None
        return cls(**keys, kind=kind, reads_result="@result" in used, reads_statuses="@deps_status" in used)


_on_error = list_of(OnError.read)
_parse = list_of(Parse.read)


class Condition(Command, frozen=True, kw_only=True):
    expect: Annotated[tuple[Expect, ...], list_of(Expect.read)] = ()
    """Comparisons that the result must pass."""
    on_error: Annotated[tuple[OnError, ...], _on_error] = ()
    """Handlers for this condition's errors."""


class Action(Command, frozen=True, kw_only=True):
    parse: Annotated[tuple[Parse, ...], _parse] = ()
    """Parts of the result to keep in variables."""
    on_error: Annotated[tuple[OnError, ...], _on_error] = ()
    """Handlers for this action's errors."""

    @property
    def adds_deps(self) -> bool:
        return any(entry.var == "@deps" for entry in self.parse)


class Handler(Command, frozen=True, kw_only=True):
    parse: Annotated[tuple[Parse, ...], _parse] = ()
    """Parts of the result to keep in variables."""
    error_type_default: Annotated[tuple[str, ...], _error_types] = ()
    """The errors that it handles where no on-error matches."""
    control_flow: Annotated[ControlFlow, one_of("control-flow", get_args(ControlFlow))] = "terminate"
    """What follows: end in ERROR (terminate, the default) or SUCCESS (exit), the next step, or this one again."""


BUILT_IN_HANDLERS = {f"_{flow}": Handler(control_flow=flow) for flow in get_args(ControlFlow)}


@takes(Condition.read)
def _single_check(reader: Reader, node: Node) -> Condition:
    condition = Condition.read(reader, node)
    if condition.attempts:
        reader.reject(node, "'when' and 'assert' check once; remove 'attempts', or move this to 'conditions'")
    return condition


class Step(Section, frozen=True, kw_only=True):
    when: Annotated[tuple[Condition, ...], list_of(_single_check)] = ()
    """Conditions checked once. If one does not hold, the step is skipped."""
    assert_: Annotated[tuple[Condition, ...], list_of(_single_check)] = ()
    """Conditions checked once. If any does not hold, the step fails."""
    approve: Annotated[Template | None, single_template] = None
    """A question that holds the step until someone runs checker task approve."""
    conditions: Annotated[tuple[Condition, ...], list_of(Condition.read)] = ()
    """Wait until all of these hold."""
    action: Annotated[Action | None, Action.read] = None
    """The command to run once the conditions hold."""
    attempts: Annotated[dict[str, Any], Attempts.read_keys] = {}
    """The default attempts of both the conditions and the action."""
    on_error: Annotated[tuple[OnError, ...], _on_error] = ()
    """Handlers for this step's errors."""

    def conflict(self, document: Reader) -> str | None:
        does_something = self.conditions or self.action or self.assert_ or self.approve
        return None if does_something else "the step does nothing; add an 'action', 'conditions', 'assert' or 'approve'"

    @property
    def commands(self) -> tuple[Condition | Action, ...]:
        return (*self.when, *self.assert_, *self.conditions, *filter(None, [self.action]))

    @property
    def error_rules(self) -> list[OnError]:
        return [*(rule for command in self.commands for rule in command.on_error), *self.on_error]

    def attempts_of(self, command: Command) -> Attempts:
        """Returns the step's attempts overridden by the command's own. The step's `min` is for conditions only."""
        inherited = self.attempts if isinstance(command, Condition) else self.attempts | {"min": None}
        return Attempts(**inherited | command.attempts)


class Procedure(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    path: str
    source: bytes
    shared: dict[str, Variable] = {}  # those of `variables` that come from checkerd.yaml
    variables: dict[str, Variable]
    steps: tuple[Step, ...]  # those of `finally` last
    step_names: tuple[str, ...]
    main_count: int = 0  # of the steps before `finally`
    handlers: dict[str, Handler]
    config: Config = Config()
    has_credentials: bool = False  # in a notifier that is written in its source

    @property
    def has_secrets(self) -> bool:
        return any(variable.is_secret for variable in self.variables.values())

    @property
    def commands(self) -> Iterator[Command]:
        for step in self.steps:
            yield from step.commands
        yield from (handler for handler in self.handlers.values() if handler.kind)

    def step_key(self, index: int) -> str:
        """Returns the step's name, marked if it is of `finally`, since one of the others may have the same."""
        return self.step_names[index] if index < self.main_count else f"finally/{self.step_names[index]}"

    def handlers_for(self, step: Step) -> list[Handler]:
        """Returns the handlers that an error in the step may reach."""
        named = {rule.handler for rule in step.error_rules}
        return [each for name, each in self.handlers.items() if name in named or each.error_type_default]

    def reads_statuses(self, step: Step) -> bool:
        """Returns whether the step, without its handlers, mentions `@deps_status`."""
        is_in_template = "@deps_status" in variables_read([step.approve, *self.config.env.values()])
        return is_in_template or any(command.reads_statuses for command in step.commands)
