"""Works out the names that a run's values give it: its lock, and the instance that its metrics go under."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import blake2b

import msgspec

from checkerd.base.errors import Refused
from checkerd.engine.secrets import NO_SECRETS
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import Template, variables_read
from checkerd.language.failures import Failure
from checkerd.language.model import Procedure
from checkerd.language.sources import starting_values
from checkerd.language.values import Json, to_text
from checkerd.language.variables import public_values
from checkerd.store.task import Task


def lock_key(procedure: Procedure, values: Mapping[str, Json], record: Callable[[], Json]) -> str | None:
    lock = procedure.config.lock
    if isinstance(lock, Template):
        return f"name:{_render('lock', lock, procedure, values, record)}"
    if not lock:
        return None
    spelling = f" {msgspec.json.encode(values, order='sorted').decode()}" if values else ""
    return f"procedure:{procedure.name}{spelling}"


def instance_of(
    procedure: Procedure,
    values: Mapping[str, Json],
    scheduled: list[dict[str, Json]],
    record: Callable[[], Json] = dict,
) -> str:
    """Returns the run's instance. `scheduled` has each schedule's values: a run with the same shares its instance."""
    values = NO_SECRETS.mask_variables(procedure.variables, values)
    if procedure.config.instance:
        return _render("instance", procedure.config.instance, procedure, values, record)
    for given in filter(None, scheduled):
        with suppress(Refused):  # a stored schedule may no longer fit the file
            if NO_SECRETS.mask_variables(procedure.variables, public_values(procedure.variables, given)) == values:
                return schedule_instance({name: values[name] for name in given})
    return ""


def schedule_instance(masked: Mapping[str, Json]) -> str:
    return ",".join(f"{name}={to_text(masked[name])}" for name in sorted(masked))


def values_key(procedure: Procedure, values: Mapping[str, Json], masked: Mapping[str, Json]) -> str:
    """Returns a digest of the masked values. It is empty for the defaults, so editing those changes no key."""
    has_own = any(value != procedure.variables[name].default for name, value in values.items())
    return _digest(masked) if has_own else ""


def identity_of(task: Task) -> str:
    """Returns a word that is the same for the runs of one procedure with the same values."""
    return _digest((task.name, task.values))


def _digest(value: object) -> str:
    return blake2b(msgspec.json.encode(value, order="sorted"), digest_size=12).hexdigest()


def _render(
    key: str, template: Template, procedure: Procedure, values: Mapping[str, Json], record: Callable[[], Json]
) -> str:
    try:
        used = {name: procedure.variables[name] for name in variables_read([template]) & procedure.variables.keys()}
        return template.text(Scope(starting_values(used, values), record))
    except Failure as failure:
        raise Refused(f"cannot work out the {key} of '{procedure.name}': {failure}") from None
