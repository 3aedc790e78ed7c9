"""Makes the state that a run starts from."""

from collections.abc import Callable, Mapping, Sequence

import msgspec

from checkerd.engine.secrets import lines_of_secrets
from checkerd.engine.state import RunState
from checkerd.language.model import Procedure
from checkerd.language.sources import starting_values
from checkerd.language.values import Json


class Start(msgspec.Struct, frozen=True):
    """Holds what a run was given: the public values, and the secrets of its parent that are in them."""

    values: Mapping[str, Json]
    secrets: Sequence[str] = ()
    procedure: str | None = None  # once sealed, so that its secrets cannot be handed to another

    def state(self, procedure: Procedure, on_unread: Callable[[str], None] | None = None) -> RunState:
        """Returns the first state. An unreadable source raises Refused, or goes to `on_unread` and gives no value."""
        variables = starting_values(procedure.variables, self.values, on_unread)
        state = RunState(variables)
        state.learn_secrets([*self.secrets, *lines_of_secrets(procedure.variables, variables)])
        return state
