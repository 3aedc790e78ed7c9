"""Warns of unquoted text that YAML turns into a number with another spelling."""

import re
from collections.abc import Iterable, Iterator, Mapping

from checkerd.language.model import Condition, Procedure
from checkerd.language.values import to_text
from checkerd.language.variables import Variable
from checkerd.tools.authoring.parts import commands_of
from checkerd.tools.authoring.survey import Finding, Place, Survey

# Such as .5 and 0.000001, which nobody means as text.
_FRACTION = re.compile(r"-?0?\.[0-9]*[1-9]")


def respelt_numbers(
    survey: Survey, variables: Mapping[str, Variable], harmless: Iterable[Place] = ()
) -> Iterator[Finding]:
    """`variables` are those that the file declares."""
    respelt = {
        node: text
        for node, number in survey.numbers.items()
        if (text := to_text(number)) != node.value and not _FRACTION.fullmatch(node.value)
    }
    if not respelt:
        return
    spared = {node for place in harmless for node in survey.scalars_at(place)}
    secret = {node for name, each in variables.items() if each.is_secret for node in survey.scalars_at(("vars", name))}
    for node in respelt.keys() - spared:
        was, now = node.value, respelt[node]
        if node in secret:
            yield Finding(node, "YAML reads this secret as a number, which changes its spelling; put it in quotes")
        else:
            yield Finding(node, f'YAML reads {was} as the number {now}; write "{was}" for text, or {now} for a number')


def ordered_values(procedure: Procedure) -> Iterator[Place]:
    """The values that face < or >, which compare them as numbers with or without quotes."""
    for place, command in commands_of(procedure):
        for number, expect in enumerate(command.expect if isinstance(command, Condition) else ()):
            if not expect.op.endswith(("==", "!=")):
                yield (*place, "expect", number, "value")
