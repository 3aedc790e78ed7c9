"""Finds the fields of a variable that a compiled expression names."""

from checkerd.language.expressions.interpreter import Node


def fields_read(tree: Node, variable: str) -> set[str]:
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
