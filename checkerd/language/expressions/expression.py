"""Compiles and evaluates a JMESPath expression: the inside of a template, or a filter."""

import json
import math
from collections.abc import Sequence

import jmespath
from jmespath import exceptions

from checkerd.language.expressions import marks
from checkerd.language.expressions.functions import check_call
from checkerd.language.expressions.interpreter import Interpreter, Node
from checkerd.language.expressions.scope import Scope
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.values import MAX_NESTING, Json, is_too_deep, shorten, to_text

# Their first child sees the current value; the others see what it yields.
_CHAINS = {"subexpression", "index_expression", "pipe", "projection", "filter_projection", "value_projection"}
_MOST_COPIES = 100_000
_ERROR_FIELDS = ("type", "message", "step")
EVERY_VARIABLE = "@"
_EVALUATION_ERRORS = (ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


class Expression:
    """Compiles `marked`, which is JMESPath with marks where the `nested` templates stood. Raises ValueError."""

    __slots__ = ("_copies", "_nested", "_tells_time", "_tree", "inputs", "is_unpacked", "reads", "source", "unpackings")

    def __init__(
        self, source: str, marked: str, nested: Sequence["Expression"], *, is_filter: bool, is_unpacked: bool = False
    ) -> None:
        self.source = source
        self.is_unpacked = is_unpacked
        self._nested = nested
        self.reads: set[str] = {name for template in nested for name in template.reads}
        # What it reads, with EVERY_VARIABLE if it takes them all at once, as `@` and `*` do.
        self.inputs: set[str] = {name for template in nested for name in template.inputs}
        self.unpackings: tuple[Expression, ...] = tuple(each for template in nested for each in template.unpackings)
        self._tells_time: bool = any(template._tells_time for template in nested)
        if is_unpacked:
            if self.unpackings:
                raise ValueError(f"{source} unpacks inside an unpacking; keep one of the stars")
            self.unpackings = (self,)
        self._tree = self._adapt(_parse(source, marked), sees_variables=not is_filter, depth=0)
        self._copies: int = _copies(self._tree) * max((template._copies for template in nested), default=1)
        if self._copies > _MOST_COPIES:
            raise ValueError(f"{shorten(source)} copies a value over {_MOST_COPIES} times; select less in each stage")

    @property
    def differs_by_run(self) -> bool:
        return self._tells_time or "@run" in self.reads

    def fields_of(self, variable: str) -> set[str]:
        """Returns the fields that it reads directly from a variable, such as `step` in `@run.step`."""
        nested = {name for template in self._nested for name in template.fields_of(variable)}
        return nested | _fields_read(self._tree, variable)

    def value(self, scope: Scope) -> Json:
        """Returns its value as a template, which for an unpacking is the current element."""
        return scope.elements[self] if self.is_unpacked else self.whole(scope)

    def strict_text(self, scope: Scope) -> str:
        """Returns its text for a command. Null raises a TemplateError, but a null field of @run or @error is empty."""
        value = scope.elements[self] if self.is_unpacked else self.whole(scope, is_strict=True)
        if value is not None:
            return to_text(value)
        if self._is_built_in_field(scope):
            return ""
        inner = shorten(self.source.strip("{}").lstrip("*").strip())
        fix = f"map(&not_null(@, ''), {inner})" if self.is_unpacked else f"not_null({inner}, '')"
        problem = f"{shorten(self.source)} {'has an element that ' * self.is_unpacked}is null"
        raise Failure(ErrorType.TEMPLATE, f"{problem}; check its spelling and value, or write {fix} for empty text")

    def whole(self, scope: Scope, *, is_strict: bool = False) -> Json:
        if scope.unknown and self.inputs & scope.unknown:
            return self.source
        if self._tree["type"] == "variable":
            return scope.read(self._tree["value"])
        try:
            return self._interpreter(scope, is_strict=is_strict).visit(self._tree, dict(scope.variables))
        except _EVALUATION_ERRORS as error:
            raise Failure(ErrorType.TEMPLATE, f"{self.source}: {shorten(str(error), 400)}") from None

    def select(self, value: Json, scope: Scope, *, for_all: bool = False) -> Json:
        """Applies it as a filter. `for_all` refuses an array that is empty only because of a misspelt field."""
        if self._tree["type"] == "current":
            return value
        interpreter = self._interpreter(scope)
        try:
            selected = interpreter.visit(self._tree, value)
            if for_all and selected == [] and interpreter.absent_field:
                raise ValueError(f"no selected element has the field '{interpreter.absent_field}'")
        except _EVALUATION_ERRORS as error:
            raise Failure(ErrorType.PARSE, f"filter {self.source}: {shorten(str(error), 400)}") from None
        return selected

    def _is_built_in_field(self, scope: Scope) -> bool:
        is_chain = self._tree["type"] in ("subexpression", "pipe")
        match [(node["type"], node["value"]) for node in (self._tree["children"] if is_chain else [self._tree])]:
            case [("variable", "@run"), ("field", name)]:
                return name in scope.read("@run")
            case [("variable", "@error"), ("field", name)]:
                return name in _ERROR_FIELDS
            case [("variable", "@error")]:
                return True
        return False

    def _interpreter(self, scope: Scope, *, is_strict: bool = False) -> Interpreter:
        known: dict[int, Json] = {}

        def nested(index: int) -> Json:
            if index not in known:
                known[index] = self._nested[index].value(scope)
            return known[index]

        def nested_text(index: int) -> str:
            value = nested(index)
            return self._nested[index].strict_text(scope) if is_strict and value is None else to_text(value)

        return Interpreter(scope.read, nested, nested_text)

    def _adapt(self, node: Node, *, sees_variables: bool, depth: int, is_argument: bool = False) -> Node:
        """Returns a copy of the library's tree, which the library caches, with nodes for variables and marks."""
        kind, value = node["type"], node.get("value")
        if depth > MAX_NESTING:
            raise ValueError(f"{shorten(self.source)} is nested over {MAX_NESTING} deep; split it up")
        if kind == "slice":
            return node
        if kind in ("field", "literal", "key_val_pair") and not (isinstance(value, str) and value.isascii()):
            _check_literal(value)
        if kind == "function_expression":
            check_call(node["value"], [child["type"] == "expref" for child in node["children"]])
            self._tells_time |= value == "now"
        elif kind == "expref" and not is_argument:
            raise ValueError(f"in {shorten(self.source)}, & is only for the argument of a function such as sort_by")
        elif kind in ("field", "literal") and self._nested and marks.has_marks(value):
            kind = "marked_literal" if kind == "literal" or marks.is_value_mark(node["value"]) else "marked_field"
        elif kind == "index" and marks.marked_number(value) is not None:
            kind = "marked_index"
        elif kind == "field" and sees_variables:
            kind = "variable"
            self.reads.add(node["value"])
            self.inputs.add(node["value"])
        elif sees_variables and _takes_current_value(node):
            self.inputs.add(EVERY_VARIABLE)
        children = []
        for position, child in enumerate(node["children"]):
            sees = sees_variables and kind != "expref" and not (kind in _CHAINS and position)
            children.append(
                self._adapt(child, sees_variables=sees, depth=depth + 1, is_argument=kind == "function_expression")
            )
            if children[-1]["type"] == "marked_index":
                children[-1]["starts_expression"] = position == 1 and children[0]["type"] == "identity"
        return {"type": kind, "value": value, "children": children}


def _fields_read(tree: Node, variable: str) -> set[str]:
    """Returns the fields that `tree` reads directly from the variable, but not those with computed names."""
    found: set[str] = set()

    def visit(node: Node, is_current: bool) -> bool:
        """Returns whether the node yields the variable. `is_current` says that its input is the variable."""
        kind = node["type"]
        if kind == "field" and is_current:
            found.add(node["value"])
        if kind in ("variable", "current", "identity", "slice"):
            return node["value"] == variable if kind == "variable" else is_current and kind != "slice"
        if kind in ("subexpression", "pipe"):
            for child in node["children"]:
                is_current = visit(child, is_current)
            return is_current
        for position, child in enumerate(node["children"]):
            sees_elements = kind == "expref" or (position > 0 and kind.endswith(("projection", "index_expression")))
            visit(child, is_current and not sees_elements)
        return False

    visit(tree, False)
    return found


def _copies(node: Node) -> int:
    """Returns at most how many times its result holds its input. Copies cost nothing until they are written out."""
    if node["type"] == "slice":
        return 1
    each = [_copies(child) for child in node["children"]]
    if node["type"] in ("multi_select_list", "multi_select_dict"):
        return sum(each)
    return math.prod(each) if node["type"] in _CHAINS or node.get("value") == "map" else max(each, default=1)


def _takes_current_value(node: Node) -> bool:
    kind: str = node["type"]
    return kind == "current" or (kind == "value_projection" and node["children"][0]["type"] == "identity")


def _parse(source: str, marked: str) -> Node:
    try:
        return jmespath.compile(marked).parsed  # type: ignore[return-value]
    except exceptions.EmptyExpressionError:
        problem = "it is empty"
    except exceptions.IncompleteExpressionError:
        problem = "it ends too early"
    except exceptions.LexerError as error:
        problem = f"{error.message}; put a name that has such characters in double quotes"
    except exceptions.ParseError as error:
        problem = f"unexpected '{error.token_value}'" if error.token_value else "it ends too early"
        if marks.is_mark(error.token_value):
            problem = "a template stands where no value can; put an operator or a comma before it"
        elif error.token_type == "NUMBER":
            problem += f"; write a number in backticks: `{error.token_value}`"
    except (RecursionError, ValueError):
        problem = "it is too large; split it up"
    raise ValueError(f"bad JMESPath in {shorten(source)}: {problem}")


def _check_literal(value: Json) -> None:
    """Raises ValueError for a literal that cannot be stored, since the library's JSON parser is laxer than ours."""
    if is_too_deep(value):
        raise ValueError(f"a literal is nested over {MAX_NESTING} deep; flatten it")
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError(
            f"JSON cannot hold the literal {shorten(ascii(value))}; write a finite number or whole characters"
        ) from None
