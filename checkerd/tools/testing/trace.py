"""Records the way that a run took, from the events that its engine reports."""

from collections.abc import Mapping

from checkerd.language.values import Json


class Trace:
    def __init__(self) -> None:
        self.steps: list[str] = []  # without those that `when` skipped
        self.step_numbers: list[int] = []  # of the same, from 0
        self.handlers: set[str] = set()
        self.log: list[str] = []

    def note(self, event: str, details: Mapping[str, Json]) -> None:
        if event == "step":
            self.steps.append(details["step"])
            self.step_numbers.append(details["number"] - 1)
        elif event == "skip":
            self.steps.pop()
            self.step_numbers.pop()
        elif event == "error":
            self.handlers.add(details["handler"])
        elif event == "log":
            self.log.append(details["message"])
