"""Turns a call into what a supervisor needs to know of it."""

from checkerd.commands.kind import Call, Supervised
from checkerd.config.settings import Settings
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.raw_bytes import to_surrogates
from checkerd.language.values import map_scalars
from checkerd.process.protocol import CommandSpec, Remote


def describe_call(spec: CommandSpec, call: Call, settings: Settings) -> None:
    """Fills in the parts of the spec that come from the call."""
    assert isinstance(call.kind, Supervised)
    call.kind.fill_spec(spec, call, settings)
    if call.stdin is not None:
        spec["stdin"] = call.stdin
    if call.marker:
        spec["marker"] = call.marker
    if call.exit_codes:
        spec["exit_codes"] = list(call.exit_codes)
    if call.prints_secret:
        spec["hides_stdout"] = True
    if call.ssh:
        spec["remote"] = Remote(destination=call.ssh[0], port=call.ssh[1], sockets=settings.places.lock_dir)
        for name in spec["env"]:
            if not (name.isascii() and name.isidentifier()):
                raise Failure(
                    ErrorType.TEMPLATE, f"a remote shell cannot set '{name}'; use Latin letters, digits and _"
                )


def with_raw_bytes(spec: CommandSpec) -> CommandSpec:
    """Returns the spec with the bytes that are not UTF-8 written as a supervisor takes them."""
    converted: CommandSpec = map_scalars(spec, lambda each: to_surrogates(each) if isinstance(each, str) else each)
    return converted
