"""Turns a call into what a supervisor needs to know of it."""

from checkerd.commands.apicall import program_words
from checkerd.commands.shell import shell_words
from checkerd.config.settings import Settings
from checkerd.engine.world import Call
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.raw_bytes import to_surrogates
from checkerd.language.values import Json
from checkerd.process.order import Order, Remote


def describe_call(order: Order, call: Call, settings: Settings) -> None:
    """Fills in the parts of the order that depend on the kind of command."""
    if call.kind == "http":
        order["request"] = call.arguments
    elif call.kind == "shell":
        order["argv"] = shell_words(call.arguments["text"])
    elif not order["argv"]:
        order["argv"] = program_words(call.arguments, settings)
    if call.stdin is not None:
        order["stdin"] = call.stdin
    if call.marker:
        order["marker"] = call.marker
    if call.exit_codes:
        order["exit_codes"] = list(call.exit_codes)
    if call.prints_secret:
        order["hides_stdout"] = True
    if call.ssh:
        order["remote"] = Remote(destination=call.ssh[0], port=call.ssh[1], sockets=settings.places.lock_dir)
        for name in order["env"]:
            if not (name.isascii() and name.isidentifier()):
                raise Failure(
                    ErrorType.TEMPLATE, f"a remote shell cannot set '{name}'; use Latin letters, digits and _"
                )


def with_raw_bytes(order: Order) -> Order:
    """Returns the order with the bytes that are not UTF-8 written as a supervisor takes them."""
    converted: Order = _convert(order)
    return converted


def _convert(value: Json) -> Json:
    if isinstance(value, str):
        return to_surrogates(value)
    if isinstance(value, list):
        return list(map(_convert, value))
    return {key: _convert(item) for key, item in value.items()} if isinstance(value, dict) else value
