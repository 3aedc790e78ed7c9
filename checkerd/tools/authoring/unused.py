"""Warns of variables, handlers and keys that have no effect."""

import re
from collections.abc import Collection, Iterator

from checkerd.config.settings import Settings
from checkerd.language.expressions.expression import EVERY_VARIABLE, Expression
from checkerd.language.model import Kind, Procedure
from checkerd.tools.authoring.lint_reader import LintReader, LintWarning
from checkerd.tools.authoring.traversal import commands_of, expressions_in, own_handlers

_RUN_FIELDS = re.compile(r'@run"?(?:\s*[.|]\s*"?(?P<field>\w+)"?(?:\s*[.|]\s*"?(?P<name>[\w-]++)(?!\())?)?')
# Not load errors, since files that have them must go on running.
_UNUSED_BY_CONST = ("user", "env", "workdir", "timeout", "output")


def unused_variables(procedure: Procedure, reader: LintReader, settings: Settings) -> Iterator[LintWarning]:
    """Warns of each. One that is only stored into counts as used, since the task record shows it."""
    config = procedure.config
    unused = procedure.variables.keys() - procedure.shared.keys() - set(reader.used)
    unused -= {name for entry in config.schedule for name in entry.vars}
    if not unused:
        return
    notifiers = [settings.notifiers[each] for each in config.notify if isinstance(each, str)]
    for expression in expressions_in([procedure.steps, procedure.handlers, config, notifiers]):
        unused -= set(_variables_reached(expression, unused))
    for name in unused:
        yield LintWarning(("vars", name), f"the variable '{name}' is never used; use it, or remove it")


def _variables_reached(expression: Expression, names: Collection[str]) -> Iterator[str]:
    yield from names if EVERY_VARIABLE in expression.inputs else expression.reads
    for path in _RUN_FIELDS.finditer(expression.source):
        if path["field"] in (None, "vars"):
            yield from [path["name"]] if path["name"] else names


def unused_handlers(procedure: Procedure) -> Iterator[LintWarning]:
    used = {"_terminate", *(rule.handler for step in procedure.steps for rule in step.error_rules)}
    for name, handler in own_handlers(procedure).items():
        if name not in used and not handler.error_type_default:
            yield LintWarning(
                ("error-handlers", name),
                f"the handler '{name}' is never used; name it in an 'on-error', give it 'error-type-default', "
                "or remove it",
            )


def unused_keys(procedure: Procedure) -> Iterator[LintWarning]:
    for key_path, command in commands_of(procedure):
        for key in _UNUSED_BY_CONST if command.kind == Kind.CONST else ():
            if getattr(command, key):
                yield LintWarning(
                    (*key_path, key), f"'{key}' does nothing for 'const', which runs no program; remove it"
                )
