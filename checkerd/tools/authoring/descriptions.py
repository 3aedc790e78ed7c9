"""The docstrings under fields, read from the source. Python drops them, so they cost the daemon nothing."""

import ast
import inspect
import sys
from functools import cache
from itertools import pairwise


def description_of(section: type, field: str) -> str:
    owner = next(each for each in section.__mro__ if field in inspect.get_annotations(each))
    if not (text := _docstrings(owner.__module__).get((owner.__name__, field))):
        raise TypeError(f"the key {owner.__name__}.{field} has no description; put a docstring under it")
    return text


@cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    found = {}
    for section in ast.parse(inspect.getsource(sys.modules[module])).body:
        for pair in pairwise(section.body if isinstance(section, ast.ClassDef) else ()):
            match section, *pair:
                case ast.ClassDef(name), ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                    found[name, field] = " ".join(text.split())
    return found
