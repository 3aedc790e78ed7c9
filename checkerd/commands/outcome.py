"""Turns what a supervisor saw into the error that a procedure can handle."""

import shlex
import signal

from checkerd.language.failures import ErrorType, Failure
from checkerd.language.scalars import show_duration
from checkerd.language.values import shorten
from checkerd.process.order import Order, Outcome


def describe(argv: list[str]) -> str:
    return shorten(shlex.join(argv), 300)


def failure_of(outcome: Outcome, order: Order, label: str) -> Failure | None:
    stderr = f": {outcome['stderr_tail']}" if outcome.get("stderr_tail") else ""
    if outcome.get("survivors"):
        stderr += f" ({outcome['survivors']} of its processes could not be killed)"
    if "not_started" in outcome:
        return Failure(ErrorType.COMMAND, f"cannot start {shlex.quote(order['argv'][0])}: {outcome['not_started']}")
    if outcome.get("stopped") == "timeout":
        return Failure(ErrorType.TIMEOUT, f"{label} did not end within {show_duration(order['timeout'] or 0)}{stderr}")
    if "stopped" in outcome:
        cause = "a shutdown, a power cut or a killed supervisor"
        return Failure(ErrorType.INTERRUPTED, f"the outcome of {label} was lost to {cause}; it may have done its work")
    if (status := outcome["status"]) < 0:
        return Failure(
            ErrorType.COMMAND, f"{label} was killed by signal {-status} ({signal.strsignal(-status)}){stderr}"
        )
    if status:
        return Failure(ErrorType.COMMAND, f"{label} exited with status {status}{stderr}")
    if "capture_error" in outcome:
        return Failure(ErrorType.PARSE, f"cannot read the output of {label}: {outcome['capture_error']}")
    return None
