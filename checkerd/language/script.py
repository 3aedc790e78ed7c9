"""Defines the text of a `shell` command, which is never templated."""

import re
from collections.abc import Collection

from checkerd.language.expressions.expression import Expression
from checkerd.language.expressions.scope import Scope
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.values import Json, to_text

_MENTION = re.compile(r"\$\{?#?([A-Za-z_][A-Za-z0-9_]*)")
_TEMPLATE = re.compile(r"\{\{((?:(?!\{\{).)*?)\}\}")
# After a dot or a dollar it is a name in someone else's template, such as Docker's.
_NAME = re.compile(r"""(?<![\w.$@'"-])@?\w[\w-]*""")


class Script:
    """Holds shell text, whose variables reach it in the environment. Raises ValueError if it has a template."""

    __slots__ = ("mentioned", "text")
    expressions: tuple[Expression, ...] = ()

    def __init__(self, text: str, variables: Collection[str]) -> None:
        for name in _NAME.findall(" ".join(_TEMPLATE.findall(text))):
            if name in variables:
                way = f'write "${name}"' if name.isidentifier() and name.isascii() else "pass it through 'env'"
                raise ValueError(f"shell text is never templated, so {{{{ {name} }}}} would stay as it is; {way}")
        self.text = text
        self.mentioned = {name for name in _MENTION.findall(text) if name in variables}

    def render(self, scope: Scope) -> Json:
        return {"text": self.text, "env": {name: _text_of(name, scope) for name in self.mentioned}}


def _text_of(name: str, scope: Scope) -> str:
    if (value := scope.read(name)) is None:
        for_empty_text = f"""env: {{{name}: "{{{{ not_null({name}, '') }}}}"}}"""
        raise Failure(ErrorType.TEMPLATE, f"${name} is null; give it a value, or add {for_empty_text} for empty text")
    return to_text(value)
