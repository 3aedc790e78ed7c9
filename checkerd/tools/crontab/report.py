"""Collects what an import has to tell the admin."""

from checkerd.base.errors import Refused


class ImportReport:
    """Collects problems and warnings, so that one try shows them all. Any problem stops the whole import."""

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.warnings: list[str] = []

    def refuse_if_any_problem(self) -> None:
        if self.problems:
            raise Refused("\n".join([*dict.fromkeys(self.problems), "nothing was written"]))
