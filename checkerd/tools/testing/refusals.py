"""Refuses in a test and a dry run what a real run refuses before anything starts."""

from collections.abc import Callable, Mapping
from typing import cast

from checkerd.api.grammar import InvalidValue, parse_quietly
from checkerd.api.options import Request
from checkerd.api.procedures import AddSchedule
from checkerd.api.tasks import ExecuteProcedure
from checkerd.base.errors import Refused
from checkerd.commands.kind import Call
from checkerd.commands.spec import describe_call
from checkerd.config.settings import Settings
from checkerd.language.expressions.template import variables_read
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.language.variables import Variable, public_values, refuse_secrets_in_schedule
from checkerd.process.protocol import CommandSpec
from checkerd.runner.daemonless_catalog import DaemonlessCatalog
from checkerd.runner.lock_and_instance_names import instance_of, lock_key


def program_of(call: Call, settings: Settings) -> str:
    """Returns the program that the call starts. Raises Failure for a call that no supervisor would be given."""
    spec = cast(CommandSpec, {"argv": [], "env": call.environment})
    describe_call(spec, call, settings)
    return "".join(spec["argv"][:1])


def check_lock_and_instance(procedure: Procedure, values: Mapping[str, Json], record: Callable[[], Json]) -> None:
    """Raises Refused for a bad lock or instance, unless they need a file or an environment variable."""
    needed = variables_read(procedure.config.names) - values.keys()
    if not any(variable.has_source for name, variable in procedure.variables.items() if name in needed):
        lock_key(procedure, values, record)
        instance_of(procedure, values, [], record)


class BuiltInCalls:
    """Checks calls of the built-in `checker`. `is_unfilled` tells text that has a template left, and is not judged."""

    def __init__(
        self, procedure: Procedure, settings: Settings, is_unfilled: Callable[[str], bool] = lambda text: False
    ) -> None:
        self._settings = settings
        self._is_unfilled = is_unfilled
        self.catalog = DaemonlessCatalog(procedure, settings)

    def checked_request(self, call: Call, record: Callable[[], Json]) -> Request | None:
        """Returns the request, or None for any other call. `record` stands for a child's `@run`. Raises Failure."""
        if (words := call.kind.built_in_words(call, self._settings)) is None:
            return None
        try:
            request = self._parse(words)
            if request and isinstance(request.action, ExecuteProcedure | AddSchedule):
                self._check_procedure(request.action, record)
        except Refused as error:
            raise Failure(ErrorType.COMMAND, f"checker: {error}") from None
        return request

    def _parse(self, words: list[str]) -> Request | None:
        try:
            return parse_quietly(words)
        except Refused as error:
            # Not every complaint about a value quotes it.
            blamed = words if isinstance(error, InvalidValue) else [str(error)]
            if any(map(self._is_unfilled, blamed)):
                return None
            raise

    def _check_procedure(self, operation: ExecuteProcedure | AddSchedule, record: Callable[[], Json]) -> None:
        name, given = operation.name, operation.values
        if self._is_unfilled(name):
            return
        child = self.catalog.find(name).runnable()
        if any(map(self._is_unfilled, given)):
            return
        taking_anything = {
            key: Variable(visibility=variable.visibility)
            for key, variable in child.variables.items()
            if self._is_unfilled(str(given.get(key)))
        }
        values = public_values(child.variables | taking_anything, given)
        if isinstance(operation, AddSchedule):
            refuse_secrets_in_schedule(child.variables, given)
        elif not taking_anything:
            check_lock_and_instance(child, values, record)
