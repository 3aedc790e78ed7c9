"""Reads the variables whose value comes from a file or the environment, each time that a run starts or resumes."""

import os
from collections.abc import Callable, Mapping

from msgspec import UNSET

from checkerd.base.errors import Refused
from checkerd.language.files import read_value_file
from checkerd.language.values import Json
from checkerd.language.variables import Variable


def starting_values(
    declared: Mapping[str, Variable], given: Mapping[str, Json], on_unread: Callable[[str], None] | None = None
) -> dict[str, Json]:
    """Returns what is given, else what is read, else the default. Raises Refused, unless there is `on_unread`."""
    values = {name: variable.default for name, variable in declared.items() if variable.default is not UNSET}
    values.update(given)
    for name, variable in declared.items():
        if variable.has_source and name not in given:
            try:
                values[name] = read_value(name, variable)
            except Refused as error:
                if not on_unread:
                    raise
                values.pop(name, None)
                on_unread(str(error))
    return values


def read_value(name: str, variable: Variable) -> Json:
    """Returns the value from the variable's source, or its default if the source is absent. Raises Refused."""
    fix = ""
    try:
        if variable.from_file:
            return variable.convert(read_value_file(variable.from_file), name)
        return variable.convert(os.environb[os.fsencode(variable.from_env or "")].decode("utf-8-sig"), name)
    except (KeyError, FileNotFoundError):
        if variable.default is not UNSET:
            return variable.default
        problem = "it does not exist" if variable.from_file else "it is not set"
        fix = f"{'create it' if variable.from_file else 'set it for checkerd'}, or give the variable a default"
    except OSError as error:
        problem = str(error.strerror)
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text"
    except ValueError as error:
        problem = str(error)
    raise Refused(f"cannot read variable '{name}' from {variable.from_file or f'${variable.from_env}'}: {problem}", fix)
