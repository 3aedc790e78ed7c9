"""Warns of unquoted text that YAML turns into a number with another spelling."""

import re
from collections.abc import Iterable, Iterator, Mapping

from checkerd.language.model import Condition, Procedure
from checkerd.language.values import to_text
from checkerd.language.variables import Variable
from checkerd.tools.authoring.lint_reader import KeyPath, LintReader, LintWarning
from checkerd.tools.authoring.traversal import commands_of

# Such as .5 and 0.000001, which nobody means as text.
_FRACTION = re.compile(r"-?0?\.[0-9]*[1-9]")


def respelt_numbers(
    reader: LintReader, variables: Mapping[str, Variable], harmless: Iterable[KeyPath] = ()
) -> Iterator[LintWarning]:
    """Warns of each, except at the `harmless` paths. `variables` are those that the file declares."""
    respelt = {
        node: text
        for node, number in reader.numbers.items()
        if (text := to_text(number)) != node.value and not _FRACTION.fullmatch(node.value)
    }
    if not respelt:
        return
    spared = {node for key_path in harmless for node in reader.scalars_at(key_path)}
    secret = {node for name, each in variables.items() if each.is_secret for node in reader.scalars_at(("vars", name))}
    for node in respelt.keys() - spared:
        was, now = node.value, respelt[node]
        if node in secret:
            yield LintWarning(node, "YAML reads this secret as a number, which changes its spelling; put it in quotes")
        else:
            yield LintWarning(
                node, f'YAML reads {was} as the number {now}; write "{was}" for text, or {now} for a number'
            )


def ordered_values(procedure: Procedure) -> Iterator[KeyPath]:
    """Yields the paths of the values that face < or >, which compare them as numbers with or without quotes."""
    for key_path, command in commands_of(procedure):
        for number, expect in enumerate(command.expect if isinstance(command, Condition) else ()):
            if not expect.op.endswith(("==", "!=")):
                yield (*key_path, "expect", number, "value")
