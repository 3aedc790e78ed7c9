"""What an import has to tell the admin."""

from checkerd.base.errors import Refused


class Findings:
    """Problems are collected so that one try shows them all. Any of them stops the whole import."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.warnings: list[str] = []

    def refuse_if_any_problem(self) -> None:
        if self.problems:
            raise Refused("\n".join([*dict.fromkeys(self.problems), "nothing was written"]))
