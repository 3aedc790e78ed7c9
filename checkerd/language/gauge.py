"""Defines the value of a `metric` command."""

import re
from collections.abc import Sequence
from typing import Annotated

from yaml import Node

from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scope import Scope
from checkerd.language.expressions.template import CheckedTemplate, DataTemplate, Template, expressions_of
from checkerd.language.reader import Reader, checked_template, spelt_template, template
from checkerd.language.scalars import read_boolean, read_number
from checkerd.language.values import Json, brief, to_text
from checkerd.language.yaml_file.forms import BOOLEAN, Either, Number, takes
from checkerd.language.yaml_file.shapes import Section, map_of

_NAME = re.compile("[a-zA-Z_][a-zA-Z0-9_]*")
# By owner. A second writer of a name is dropped, fails the whole scrape, or misleads the rules that read it.
_TAKEN_NAMES = {
    "checkerd's or node_exporter's own": re.compile(
        "(checkerd|node|go|promhttp)_.*|"
        "process_(cpu_seconds_total|(max|open)_fds|.*_memory_.*|start_time_seconds|network_.*_bytes_total)"
    ),
    "Prometheus's own": re.compile(
        "up|ALERTS(_FOR_STATE)?|__.*|(prometheus|pushgateway)_.*|push_(failure_)?time_seconds|"
        "scrape_((duration|timeout)_seconds|samples?_.*|series_added|body_size_bytes)"
    ),
}
_TAKEN_LABELS = re.compile("procedure|runner|procedure_instance|__.*")


def owner_of(name: str) -> str | None:
    """Returns whose name it is, if no gauge may have it."""
    return next((owner for owner, names in _TAKEN_NAMES.items() if names.fullmatch(name)), None)


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise ValueError(f"{brief(text)} cannot name a metric; use Latin letters, digits and _, like backup_size_bytes")
    if owner := owner_of(text):
        raise ValueError(f"the metric name {text} is {owner}; choose another, such as job_{text.lstrip('_')}")
    return text


@takes(checked_template(_name))
def _name_template(reader: Reader, node: Node) -> CheckedTemplate:
    # A name that has been taken since must not stop the job. Its gauge is left out of the metrics.
    is_settled = reader.is_for_stored_version and "{{" not in reader.text(node)
    return checked_template(str if is_settled else _name)(reader, node)


def _value(text: str) -> float:
    number = read_number(text)
    if number is None and (number := read_boolean(text)) is None:
        raise ValueError(f"a metric's value is a number or a boolean, and {brief(text)} is neither")
    return float(number)


def _problem_with_label(name: str) -> str | None:
    if not _NAME.fullmatch(name):
        return f"'{name}' cannot name a label; use Latin letters, digits and _"
    if _TAKEN_LABELS.fullmatch(name):
        return f"the label '{name}' is set by checkerd or Prometheus; choose another name"
    return None


class Gauge(Section, frozen=True, kw_only=True):
    name: Annotated[CheckedTemplate, _name_template]
    """The metric's name, such as backup_size_bytes."""
    value: Annotated[CheckedTemplate, checked_template(_value, Either((Number(), BOOLEAN)))]
    """A number or a boolean."""
    labels: Annotated[dict[str, Template | DataTemplate], map_of(spelt_template, _problem_with_label)] = {}
    """Label values, by name."""
    help: Annotated[Template | None, template] = None
    """The metric's help text."""

    @property
    def expressions(self) -> Sequence[Expression]:
        return expressions_of([self.name, self.value, self.help, *self.labels.values()])

    def render(self, scope: Scope) -> Json:
        labels = {name: value.render(scope) for name, value in sorted(self.labels.items())}
        return {
            "name": self.name.render(scope),
            "value": self.value.render(scope),
            # To Prometheus an empty label is an absent one.
            "labels": {name: to_text(value) for name, value in labels.items() if value not in (None, "")},
            "help": self.help.text(scope) if self.help else None,
        }
