"""Provides the pieces that the command grammar is built from."""

import json
import re
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import click

from checkerd.api.operation import Operation
from checkerd.language.files import read_file
from checkerd.language.scalars import read_boolean, read_duration

_LARGEST_JSON_FILE = 16 << 20


class LocalCall(NamedTuple):
    """Names a function in `checkerd.cli` that does a command's work itself, given the request and these arguments."""

    function: str  # module.name
    arguments: dict[str, Any]
    gives_data: bool = True  # a procedure's built-in `checker` asks it for JSON


class Request(NamedTuple):
    """Holds a parsed command line: what to do, and how to present its answer."""

    action: Operation[Any] | LocalCall
    wait: bool = False
    follow: bool = False
    check: bool = False  # it fails if a job in the answer needs attention
    as_json: bool = False
    config: str | None = None


class CliCommand(click.Command):
    """Adds `--config`, `--json` and an example in `--help` to a command whose callback returns a Request."""

    def __init__(self, *args: Any, example: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.epilog = examples(example)
        self.params.append(click.Option(["--json", "as_json"], type=bool, metavar="[yes|no]", help="Print JSON."))
        self.params.append(config_option())

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for index, word in enumerate(args):
            if not word.isascii() and re.search("[\ud800-\udfff]", word):
                raise click.UsageError(f"the argument {word!a} is not UTF-8 text; convert it, or check the locale")
            # The word after a bare --json is its value only if it reads as one.
            if (
                word == "--json"
                and "--" not in args[:index]
                and read_boolean("".join(args[index + 1 : index + 2])) is None
            ):
                args[index] = "--json=yes"
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Request:
        as_json, config = ctx.params.pop("as_json", False), ctx.params.pop("config")
        if "each" in ctx.params:
            ctx.params["values"] = (ctx.params.pop("many") or {}) | dict(ctx.params.pop("each"))
        request: Request = super().invoke(ctx)
        return request._replace(as_json=bool(as_json), config=config or given_config(ctx))


def given_config(ctx: click.Context | None) -> str | None:
    """Returns the `--config` of this command, or else that of the nearest group around it."""
    return ctx.params.get("config") or given_config(ctx.parent) if ctx else None


class Group(click.Group):
    command_class = CliCommand
    group_class = type

    def __init__(self, *args: Any, example: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.epilog = examples(example)


def examples(lines: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines.splitlines())


def offer(kind: str) -> Callable[[click.Context, click.Parameter, str], list[Any]]:
    """Returns a parameter's `shell_complete`, which imports nothing until a shell asks."""

    def complete(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
        from checkerd.api.completion_candidates import candidates

        return candidates(kind, ctx, typed)

    return complete


def config_option() -> click.Option:
    return click.Option(
        ["--config"],
        metavar="FILE",
        help="checkerd.yaml [default: $CHECKERD_CONFIG, or the usual one].",
        shell_complete=offer("file"),
    )


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """Reads a value with `parse`, which raises ValueError for a bad one."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def read_moment(text: str, direction: int, zone_name: str | None = None) -> float:
    """Reads a date and time, a time of day, or a duration from now: back if `direction` is -1, on if it is 1."""
    from zoneinfo import ZoneInfo

    zone = ZoneInfo(zone_name) if zone_name else None
    try:
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
            return _nearest_time_of_day(text, direction, zone)
        if re.match(r"\d{4}-", text):
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
        return time.time() + direction * read_duration(text.lstrip("+"))
    except (ValueError, OverflowError):
        raise ValueError(f"'{text}' is not a time; write '2027-03-01 14:30', 14:30, or a duration such as 2h") from None


def _nearest_time_of_day(text: str, direction: int, zone: Any) -> float:
    now = datetime.now(zone)
    hour, minute, second = [*map(int, text.split(":")), 0][:3]
    moment = now.replace(hour=hour, minute=minute, second=second, microsecond=0)
    return (moment if (moment > now) == (direction > 0) else moment + timedelta(days=direction)).timestamp()


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise ValueError(f"'{text}' sets nothing; write NAME=VALUE")
    return name, value


def _json_object(text: str) -> dict[str, Any]:
    try:
        # A procedure's values must not be able to name a file for the daemon to read.
        if text.startswith("@") and not click.get_current_context().obj:
            text = read_file(text[1:], _LARGEST_JSON_FILE).decode("utf-8-sig")
        values = json.loads(text)
        json.dumps(values, allow_nan=False, ensure_ascii=False).encode()
    except OSError as error:
        raise ValueError(f"cannot read {text[1:]}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f'it is not JSON ({error}); write \'{{"name": "value"}}\'') from None
    if not isinstance(values, dict):
        raise ValueError('it must be a JSON object; write \'{"name": "value"}\'')
    return values


def _timezone(text: str) -> str:
    from checkerd.language.zones import read_timezone

    return read_timezone(text)


DURATION = Parsed("duration", read_duration)
PAST_TIME = Parsed("time", lambda text: read_moment(text, -1))
TIMEZONE = Parsed("timezone", _timezone)
now_option = click.option("--now", is_flag=True, help="Skip the start delay.")
procedure_option = partial(click.option, "--procedure", metavar="NAME", shell_complete=offer("procedure"))


def future_time(zone: str | None) -> Parsed:
    return Parsed("time", lambda text: read_moment(text, 1, zone))


def variable_options(command: Callable[..., Request]) -> Callable[..., Request]:
    """Adds `--var` and `--vars`, which reach the command together as `values`."""
    many = click.option(
        "--vars",
        "many",
        type=Parsed("json|@file", _json_object),
        help="Set several at once.",
        shell_complete=offer("@file"),
    )
    one = click.option(
        "--var",
        "each",
        type=Parsed("name=value", _assignment),
        multiple=True,
        help="Set a public variable.",
        shell_complete=offer("variable"),
    )
    return one(many(command))


def name_argument(command: Callable[..., Request]) -> Callable[..., Request]:
    """Lets a command take its procedure as NAME or as `--name NAME`."""

    def merge(ctx: click.Context, param: click.Parameter, value: str | None) -> str:
        name = value or ctx.meta.get("name")
        if not name or (value and ctx.meta.get("name") not in (None, value)):
            raise click.UsageError("give one procedure, as NAME or --name NAME", ctx)
        return name

    def remember(ctx: click.Context, param: click.Parameter, value: str | None) -> None:
        ctx.meta["name"] = value

    names = offer("procedure")
    option = click.option(
        "--name",
        "named",
        is_eager=True,
        expose_value=False,
        callback=remember,
        help="The same as NAME.",
        shell_complete=names,
    )
    return click.argument("name", required=False, callback=merge, metavar="NAME", shell_complete=names)(option(command))
