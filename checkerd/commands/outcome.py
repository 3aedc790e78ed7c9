"""Turns what a supervisor saw into the error that a procedure can handle."""

import signal

from checkerd.base.times import show_duration
from checkerd.commands.kind import Call
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.words import join_words
from checkerd.process.protocol import Outcome, survivors_text


def failure_of(outcome: Outcome, call: Call, program: str = "") -> Failure | None:
    label = call.label
    survivors = f"; {survivors_text(outcome)}" if outcome.get("survivors") else ""
    stderr = (f": {outcome['stderr_tail']}" if outcome.get("stderr_tail") else "") + survivors
    if "not_started" in outcome:
        what = join_words([program]) if program else label
        return Failure(ErrorType.COMMAND, f"cannot start {what}: {outcome['not_started']}{stderr}")
    if outcome.get("stopped") == "timeout":
        return Failure(ErrorType.TIMEOUT, f"{label} did not end within {show_duration(call.timeout or 0)}{stderr}")
    if "out_of_reach" in outcome:
        problem = f"the connection was lost before {label} was seen to end; it may have done its work"
        return Failure(ErrorType.INTERRUPTED, problem + stderr)
    if "stopped" in outcome:
        cause = "a shutdown, a power cut, a killed supervisor or a deleted receipt"
        problem = f"the outcome of {label} was lost to {cause}; it may have done its work"
        return Failure(ErrorType.INTERRUPTED, problem + survivors)
    if (status := outcome["status"]) < 0:
        name = signal.strsignal(-status)
        return Failure(ErrorType.COMMAND, f"{label} was killed by signal {-status} ({name}){stderr}")
    stdout = outcome.get("stdout_tail")
    if status and call.request:
        return Failure(ErrorType.COMMAND, f"{label} failed{stderr}{f': {stdout}' if stdout else ''}")
    if status not in (call.exit_codes or (0,)):
        # `test` and `grep` answer no with status 1 and no message. A real error that exits 1 prints one.
        is_quiet_no = status == 1 and not stderr
        return Failure(ErrorType.COMMAND, f"{label} exited with status {status}{stderr}", may_mean_no=is_quiet_no)
    if "lacks_marker" in outcome:
        seen = "is secret" if call.prints_secret else f"ends with: {stdout}" if stdout else "was empty"
        return Failure(ErrorType.COMMAND, f"{label} did not print the line '{call.marker}'; its output {seen}")
    if "capture_error" in outcome:
        return Failure(ErrorType.PARSE, f"cannot read the output of {label}: {outcome['capture_error']}")
    return None
