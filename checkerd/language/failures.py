"""Defines the errors that a procedure can handle."""

from enum import StrEnum


class ErrorType(StrEnum):
    ATTEMPTS = "AttemptsLimitReached"
    CONDITION = "ConditionFailed"
    COMMAND = "CommandError"
    TIMEOUT = "CommandTimeout"
    PARSE = "ParseError"
    TEMPLATE = "TemplateError"
    INTERRUPTED = "Interrupted"


class Failure(Exception):
    """Reports an error in a step. A handler for the type `also` matches it too."""

    def __init__(
        self, type: ErrorType, message: str, also: ErrorType | None = None, *, may_mean_no: bool = False
    ) -> None:
        super().__init__(f"{type}: {message}")
        self.type = type
        self.message = message
        self.also = also
        self.may_mean_no = may_mean_no
