"""Tracks what a dry run knows of the variables, and which of that it may show."""

from collections.abc import Iterable, Set

from checkerd.engine.results import CommandResult, apply_changes, parse_changes
from checkerd.engine.state import RunState
from checkerd.language.expressions.expression import EVERY_VARIABLE
from checkerd.language.expressions.scope import Scope
from checkerd.language.model import Parse, Procedure
from checkerd.language.reader import BUILT_IN_VARIABLES


class KnownValues:
    def __init__(self, procedure: Procedure, state: RunState) -> None:
        self._declared = procedure.variables
        self._state = state
        self._unknown = {*BUILT_IN_VARIABLES, EVERY_VARIABLE}
        # With those worked out from one. Masking cannot find a piece of a secret, so they are never filled in.
        self._secret = {name for name, variable in self._declared.items() if variable.is_secret}

    def scope(self, *, to_show: bool) -> Scope:
        variables = self._state.variables
        return Scope(variables, dict, unknown=self._unknown | (self._secret & variables.keys() if to_show else set()))

    def knows(self, names: Set[str]) -> bool:
        return names.isdisjoint(self._unknown)

    def is_secret(self, names: Set[str]) -> bool:
        return not names.isdisjoint(self._secret)

    def forget(self, entries: Iterable[Parse]) -> None:
        self._unknown |= {entry.var for entry in entries}

    def store(self, entries: tuple[Parse, ...], result: CommandResult, *, is_secret: bool) -> None:
        """Stores what `parse` takes from a known result. Raises Failure."""
        changes = parse_changes(entries, result, self.scope(to_show=False), self._declared)
        apply_changes(changes, self._declared, self._state)
        if is_secret:
            self._secret |= {entry.var for entry in entries}
