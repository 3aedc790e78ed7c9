"""Evaluates a JMESPath tree, with nodes for variables and templates, and guards against accidental passes."""

from collections.abc import Callable, Iterable
from typing import Any

from jmespath import visitor

from checkerd.language.expressions.functions import FUNCTIONS
from checkerd.language.expressions.marks import fill, marked_number
from checkerd.language.values import Json, PlainOutput, brief, equal, to_text

Node = dict[str, Any]
_OPTIONS = visitor.Options(custom_functions=FUNCTIONS)
_Base: Any = visitor.TreeInterpreter


class Interpreter(_Base):  # type: ignore[misc]
    """Makes one evaluation. `absent_field` is left naming a field whose absence everywhere emptied a projection."""

    COMPARATOR_FUNC = _Base.COMPARATOR_FUNC | {"eq": equal, "ne": lambda left, right: not equal(left, right)}

    def __init__(
        self, variable: Callable[[str], Json], nested: Callable[[int], Json], nested_text: Callable[[int], str]
    ) -> None:
        super().__init__(_OPTIONS)
        self._variable = variable
        self._nested = nested
        self._nested_text = nested_text
        self._missed_field: str | None = None
        self.absent_field: str | None = None

    def visit(self, node: Node, value: Json) -> Json:
        """Does what the library's method does, in half the time."""
        return _VISITS[node["type"]](self, node, value)

    def visit_variable(self, node: Node, value: Json) -> Json:
        return self._variable(node["value"])

    def visit_marked_literal(self, node: Node, value: Json) -> Json:
        return fill(node["value"], self._nested, self._nested_text)

    def visit_marked_field(self, node: Node, value: Json) -> Json:
        return self.visit_field({"value": self._key(node)}, value)

    def visit_marked_index(self, node: Node, value: Json) -> Json:
        index = self._number(node["value"])
        if type(index) is int:
            return self.visit_index({"value": index}, value)
        if node["starts_expression"]:
            return [index]
        raise ValueError(f"an index must be an integer, but got {brief(index)}")

    def visit_multi_select_dict(self, node: Node, value: Json) -> Json:
        return None if value is None else {self._key(pair): self.visit(pair, value) for pair in node["children"]}

    def visit_field(self, node: Node, value: Json) -> Json:
        try:
            return value[node["value"]]
        except (KeyError, TypeError):
            self._refuse_text(value)
            self._missed_field = self._missed_field or node["value"]
            return None

    def visit_index(self, node: Node, value: Json) -> Json:
        return super().visit_index(node, self._refuse_text(value))

    def visit_slice(self, node: Node, value: Json) -> Json:
        bounds = [self._number(bound) for bound in node["children"]]
        return super().visit_slice({"children": bounds}, self._refuse_text(value))

    def visit_flatten(self, node: Node, value: Json) -> Json:
        base = self._base(node, value)
        if not isinstance(base, list):
            return None
        return [item for element in base for item in (element if isinstance(element, list) else (element,))]

    def visit_projection(self, node: Node, value: Json) -> Json:
        base = self._base(node, value)
        return self._project(node, base) if isinstance(base, list) else None

    def visit_value_projection(self, node: Node, value: Json) -> Json:
        base = self._base(node, value)
        return self._project(node, base.values()) if isinstance(base, dict) else None

    def visit_filter_projection(self, node: Node, value: Json) -> Json:
        base = self._base(node, value)
        if not isinstance(base, list):
            return None
        absent_before, test = self.absent_field, node["children"][2]
        selected = [element for element in base if self._is_true(self.visit(test, element))]
        self.absent_field = absent_before  # a test may well ask for a field that is not there
        return self._project(node, selected)

    def _project(self, node: Node, elements: Iterable[Json]) -> list[Json]:
        selector = node["children"][1]
        collected: list[Json] = []
        misses: list[str | None] = []
        for element in elements:
            self._missed_field = None
            if (selected := self.visit(selector, element)) is None:
                misses.append(self._missed_field)
            else:
                collected.append(selected)
        if not collected and misses and all(misses):
            self.absent_field = misses[0]
        return collected

    def _base(self, node: Node, value: Json) -> Json:
        return self._refuse_text(self.visit(node["children"][0], value))

    def _refuse_text(self, value: Json) -> Json:
        if type(value) is PlainOutput:
            raise ValueError(f"the output is not JSON: {brief(value) if value else 'it is empty'}")
        return value

    def _key(self, node: Node) -> str:
        return to_text(self.visit_marked_literal(node, None))

    def _number(self, number: int | None) -> Json:
        index = marked_number(number)
        return number if index is None else self._nested(index)


_VISITS = {
    name.removeprefix("visit_"): getattr(Interpreter, name) for name in dir(Interpreter) if name.startswith("visit_")
}
