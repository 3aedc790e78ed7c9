"""Turns a file into a procedure, or into the list of what is wrong with it."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from yaml import MappingNode, Node

from checkerd.base.errors import Refused
from checkerd.language.calendar import Calendar
from checkerd.language.config import Config
from checkerd.language.expressions.template import variables_read
from checkerd.language.model import BUILT_IN_HANDLERS, Handler, Procedure, Step
from checkerd.language.reader import Reader
from checkerd.language.variables import Variable, declare_variables, public_values, refuse_secrets_in_schedule
from checkerd.language.yaml_file.document import Rejected
from checkerd.language.yaml_file.shapes import Section, map_of

SUFFIXES = (".yaml", ".yml")


class Defaults(msgspec.Struct, frozen=True):
    """Holds what checkerd.yaml gives every procedure."""

    config: Config = Config()
    variables: dict[str, Variable] = {}
    notifiers: tuple[str, ...] = ()
    # A stored version was right when it was written, even if a date or a notifier has gone since, or a check is new.
    is_for_stored_version: bool = False


class ProcedureFile(Section, frozen=True, kw_only=True):
    vars: Annotated[dict[str, Variable], declare_variables] = {}
    """Variables by name: a declaration, or just a default."""
    steps: Annotated[dict[str, Step], map_of(Step.read)] = {}
    """Steps by name. They run in file order."""
    finally_: Annotated[dict[str, Step], map_of(Step.read)] = {}
    """Steps that run after any outcome."""
    error_handlers: Annotated[dict[str, Handler], map_of(Handler.read)] = {}
    """Handlers by name, for on-error."""
    config: Annotated[dict[str, Any], Config.read_keys] = {}
    """The schedule, lock, timeout and other settings."""


def procedure_name(file_name: str) -> str | None:
    """Returns the name of the procedure in a folder entry, or None for hidden files, leftovers and tests."""
    stem, suffix = os.path.splitext(file_name)
    if suffix.lower() not in SUFFIXES or stem.startswith((".", "#", "~")) or stem.lower().endswith(".test"):
        return None
    return stem if stem.isprintable() else None


def load_procedure(path: str, source: bytes, defaults: Defaults) -> Procedure:
    """Returns the procedure, or raises a LoadError that lists every problem."""
    return load_with(Reader(path, source), source, defaults)


def load_with(reader: Reader, source: bytes, defaults: Defaults) -> Procedure:
    """Loads as `load_procedure` does, with a reader that the caller can question afterwards."""
    reader.variables.update({name: variable.type for name, variable in defaults.variables.items()})
    reader.notifiers, reader.is_for_stored_version = defaults.notifiers, defaults.is_for_stored_version
    with reader.raising_problems():
        return _read_procedure(reader, source, defaults)


def stored_version(procedure: Procedure) -> bytes:
    """Returns a line with the shared variables in use, then the source, so no later checkerd.yaml can break it."""
    return msgspec.json.encode(procedure.shared) + b"\n" + procedure.source


def load_version(path: str, version: bytes, defaults: Defaults) -> Procedure:
    """Returns the procedure that `stored_version` wrote. Raises LoadError."""
    shared, _, source = version.partition(b"\n")
    variables = defaults.variables | msgspec.json.decode(shared, type=dict[str, Variable])
    return load_procedure(path, source, Defaults(defaults.config, variables, is_for_stored_version=True))


def _read_procedure(reader: Reader, source: bytes, defaults: Defaults) -> Procedure:
    if reader.root is None:
        reader.reject(None, "the file is empty; a procedure needs 'steps'")
    given = ProcedureFile.nodes(reader, reader.root)
    # Names first, wherever their sections stand, since the rest refers to them.
    own: dict[str, Variable] = {}
    if "vars" in given:
        with suppress(Rejected):
            own = declare_variables(reader, given.pop("vars"))
    handlers = given.get("error-handlers")
    reader.handlers = [*(reader.pairs(handlers) if isinstance(handlers, MappingNode) else ()), *BUILT_IN_HANDLERS]
    if not (steps := given.get("steps")) or not steps.value:
        reader.note(steps or reader.root, "there are no steps; add one under 'steps'")
    for key in ("steps", "finally"):
        if key in given and given[key].value and not isinstance(given[key], MappingNode):
            reader.note(given.pop(key), "steps are a mapping of names, not a list; write 'name:' above each one")
    file = ProcedureFile(**ProcedureFile.read_nodes(reader, reader.root, given))
    config = defaults.config.overridden(file.config)
    used = {
        *reader.used,
        *variables_read(config.templates),
        *(name for entry in config.schedule for name in entry.vars),
    }
    shared = {name: variable for name, variable in defaults.variables.items() if name in used and name not in own}
    variables = shared | own
    for name in variables_read(config.names):
        if name in variables and variables[name].is_secret:
            reader.note(given.get("config"), f"'lock' and 'instance' are shown, so they cannot use the secret '{name}'")
    if not defaults.is_for_stored_version:
        _check_schedules(reader, given.get("config"), config, variables)
    return Procedure(
        name=os.path.splitext(os.path.basename(reader.path))[0],
        path=reader.path,
        source=source,
        shared=shared,
        variables=variables,
        steps=(*file.steps.values(), *file.finally_.values()),
        step_names=(*file.steps, *file.finally_),
        main_count=len(file.steps),
        handlers=BUILT_IN_HANDLERS | file.error_handlers if file.error_handlers else BUILT_IN_HANDLERS,
        config=config,
        has_credentials=any(
            not isinstance(each, str) and each.has_credentials for each in file.config.get("notify", ())
        ),
    )


def _check_schedules(reader: Reader, node: Node | None, config: Config, variables: Mapping[str, Variable]) -> None:
    for entry in config.schedule:
        try:
            Calendar.of(entry.cron, config.timezone).check_still_to_come()
            refuse_secrets_in_schedule(variables, entry.vars)
            public_values(variables, entry.vars, advice="give it a default, or write {cron: …, vars: {NAME: VALUE}}")
        except Refused as problem:
            reader.note(reader.keywords(node).get("schedule"), f"this schedule cannot start a run: {problem}")
