"""Makes up what a supervisor would report of a call that went as its answer says."""

from collections.abc import Iterator

from checkerd.commands.kind import Call
from checkerd.engine.secrets import Secrets
from checkerd.process.marker_line import MarkerSearch
from checkerd.process.protocol import QUOTED_STDOUT, Outcome, is_wanted
from checkerd.tools.testing.cases import Answer


def misfits(call: Call, answer: Answer, *, is_built_in: bool, starts_task: bool) -> Iterator[str]:
    """Yields a complaint for each key that would have no effect, so that the test would not try what it seems to."""
    if answer.status and not call.request:
        yield "'status' is for an http call; give this one 'exit'"
    if answer.task and not starts_task:
        yield "'task' is for a call of 'checker' that starts one; give this one 'exit' or 'stdout'"
    if answer.task and (answer.exit or answer.lost):
        yield "with 'exit' or 'lost' no task is started; remove that, or 'task'"
    if starts_task and (answer.stdout or answer.stderr) and not (answer.exit or answer.lost):
        yield "a call that starts a task gives its id or its record, and prints nothing; say how it ends with 'task'"
    if answer.cannot_start and (is_built_in or call.request):
        yield "'cannot-start' is for a program; give this call 'exit'"
    if answer.cannot_start and (answer.exit or answer.stdout or answer.lost):
        yield "a program that cannot start has no 'exit', 'stdout' or 'lost'; remove that"


def outcome_of(call: Call, answer: Answer, secrets: Secrets) -> Outcome:
    if answer.cannot_start:
        return Outcome(not_started=answer.stderr.strip() or "the test says so")
    outcome = Outcome(status=answer.exit, stderr_tail=answer.stderr.strip())
    # Masked first, since a secret that has been cut in two could not be found.
    outcome["stdout_tail"] = "" if call.prints_secret else secrets.mask(answer.stdout)[-QUOTED_STDOUT:].strip()
    if answer.lost:
        outcome["stopped"] = "interrupted"
    if answer.status and not is_wanted(answer.status, call.arguments["statuses"]):
        outcome["status"], outcome["stderr_tail"] = 1, f"status {answer.status}"
    if call.marker:
        search = MarkerSearch(call.marker)
        search.feed(answer.stdout.encode())
        if not search.is_found:
            outcome["lacks_marker"] = True
    return outcome
