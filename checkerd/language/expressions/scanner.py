"""Finds `{{ … }}` in text and in JMESPath, and compiles what is inside."""

import re
from collections.abc import Collection

import msgspec

from checkerd.language.expressions import marks
from checkerd.language.expressions.expression import Expression
from checkerd.language.values import shorten, to_json

# A third brace belongs to the text before, and a leading dot to a Go template, as in `docker ps --format`.
_OPENING = re.compile(r"\{\{(?!\{|\s*\.)")
_ONE_STRING = re.compile(r"""\{\{\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")\s*\}\}""", re.DOTALL)
_STAR = re.compile(r"\s*\*")
_NAME = re.compile(r"@?\w[\w-]*")
_NAME_AS_JMESPATH_HAS_IT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9]+")
_START_OF_INDEX = re.compile(r"(?:(?<!\.)\[|:)\Z")
_END_OF_INDEX = re.compile(r"\s*[]:]")
_MAX_DEPTH = 10
_MAX_LENGTH = 20_000
AS_TEXT_ADVICE = "to keep the braces as text, write {{ '{{…}}' }}"


def scan_text(text: str, variables: Collection[str]) -> list[str | Expression]:
    """Returns the plain pieces and the templates between them. Raises ValueError."""
    parts: list[str | Expression] = []
    position = 0
    _refuse_marks(text)
    while opening := _OPENING.search(text, position):
        parts.append(text[position : opening.start()])
        template, position = _template_at(text, opening.start(), variables, depth=1)
        parts.append(template)
    parts.append(text[position:])
    return [part for part in parts if part]


def scan_filter(text: str, variables: Collection[str]) -> Expression:
    _refuse_marks(text)
    scanner = _Scanner(text, 0, variables, depth=0)
    return Expression(text, scanner.scan(), scanner.nested, is_filter=True)


def _refuse_marks(text: str) -> None:
    if _OPENING.search(text) and marks.has_marks(text):
        raise ValueError("the characters U+FDD0 to U+FDD2 cannot stand beside a template; put them in a variable")


def _template_at(text: str, start: int, variables: Collection[str], depth: int) -> tuple[Expression, int]:
    if depth > _MAX_DEPTH:
        raise ValueError(f"templates are nested over {_MAX_DEPTH} deep; store the inner value in a variable")
    if (quoted := _ONE_STRING.match(text, start)) and quoted[2] not in variables:
        quote, inside = ("'", quoted[1]) if quoted[2] is None else ('"', quoted[2])
        literal = to_json(inside.replace("\\" + quote, quote)).replace("`", "\\u0060")
        return Expression(quoted[0], f"`{literal}`", (), is_filter=False), quoted.end()
    star = _STAR.match(text, start + 2)
    scanner = _Scanner(text, star.end() if star else start + 2, variables, depth)
    marked = scanner.scan()
    if not text.startswith("}}", scanner.position):
        raise ValueError(f"the template in {shorten(text[start:], 60)} is not closed; end it with }}}}")
    end = scanner.position + 2
    try:
        return Expression(text[start:end], marked.strip(), scanner.nested, is_filter=False, is_unpacked=bool(star)), end
    except ValueError as error:
        if re.search(r"\w \.|\$", marked):
            raise ValueError(f"{error}; {AS_TEXT_ADVICE}") from None
        raise


class _Scanner(msgspec.Struct):
    """Copies JMESPath up to the end of a template (or, at depth 0, of the text), with marks for nested templates."""

    text: str
    position: int
    variables: Collection[str]
    depth: int
    nested: list[Expression] = []
    copied: list[str] = []
    quote: str = ""
    in_json_string: bool = False
    braces: int = 0

    def scan(self) -> str:
        start = self.position
        while self.position < len(self.text):
            if self.position - start > _MAX_LENGTH:
                raise ValueError(f"an expression runs on for over {_MAX_LENGTH} characters; close it, or split it up")
            if _OPENING.match(self.text, self.position):
                template, self.position = _template_at(self.text, self.position, self.variables, self.depth + 1)
                self.copied.append(self._mark(len(self.nested)))
                self.nested.append(template)
            elif self.quote:
                self._copy_quoted()
            elif self.depth and not self.braces and self.text.startswith("}}", self.position):
                break
            else:
                self._copy_code()
        return "".join(self.copied)

    def _copy_quoted(self) -> None:
        character = self.text[self.position]
        if character == self.quote:
            self.quote, self.in_json_string = "", False
        elif character == '"' and self.quote == "`":
            self.in_json_string = not self.in_json_string
        self._copy(2 if character == "\\" else 1)

    def _copy_code(self) -> None:
        if marks.LIKE_A_NUMBER_MARK.match(self.text, self.position):
            raise ValueError("a number is too long for an index; shorten it, or put it in backticks if it is a value")
        if self.depth and (name := _NAME.match(self.text, self.position)):
            self.copied.append(name[0] if _NAME_AS_JMESPATH_HAS_IT.fullmatch(name[0]) else f'"{name[0]}"')
            self.position = name.end()
            return
        character = self.text[self.position]
        if character in "'\"`":
            self.quote = character
        self.braces += (character == "{") - (character == "}")
        self._copy(1)

    def _copy(self, count: int) -> None:
        self.copied.append(self.text[self.position : self.position + count])
        self.position += count

    def _mark(self, index: int) -> str:
        code = "".join(self.copied).rstrip()
        if self.quote in ("'", '"') or self.in_json_string:
            return marks.text_mark(index)
        if not self.quote and code.endswith("."):
            return f'"{marks.text_mark(index)}"'
        if not self.quote and _START_OF_INDEX.search(code) and _END_OF_INDEX.match(self.text, self.position):
            return str(marks.number_mark(index))
        return f'"{marks.value_mark(index)}"'
