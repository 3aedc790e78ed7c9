"""Runs the engine in this process, for what needs no real command."""

from unittest.mock import AsyncMock, Mock

import anyio
import pytest

from checkerd.engine.lifecycle import Lifecycle
from checkerd.engine.start import Start
from checkerd.engine.state import MAX_GAUGES, MAX_MESSAGE_TEXT, RunState
from checkerd.language.loader import Defaults, load_procedure
from checkerd.language.model import Attempts


def run(text, **methods):
    """Returns the `run_error`, the state and the runtime."""
    procedure = load_procedure("job.yaml", text.encode(), Defaults())
    state = Start({}).state(procedure)
    runtime = Mock(
        now=lambda: 0, regain_lock=AsyncMock(), compute=AsyncMock(side_effect=lambda work: work()), **methods
    )

    async def main():
        return await Lifecycle(procedure, state).run(runtime, 0)

    return anyio.run(main)[1], state, runtime


@pytest.mark.parametrize(
    ("action", "error"),
    [
        ("{const: 1, parse: {op: push, var: any}}", "ParseError: 'push' needs an array, but variable 'any' holds 5"),
        ("{const: 1, parse: {op: extend, var: unset}}", "use 'push' to add one value"),
        ("{const: {id: 1}, parse: {op: push, var: '@deps'}}", "ParseError: @deps holds task ids"),
        ("{http: {url: 'http://a', method: 'a {{ any }}'}}", 'TemplateError: "A 5" is not an HTTP method'),
        ("{metric: {name: a, value: 1, labels: {n: '{{* many }}'}}}", f"may set {MAX_GAUGES} gauges"),
    ],
)
def test_a_value_that_does_not_fit_fails_the_step(action, error):
    many = list(range(MAX_GAUGES + 1)) if "many" in action else []
    variables = f"vars: {{any: {{type: any, default: 5}}, unset: {{type: any}}, many: {many}}}"
    assert error in run(f"{variables}\nsteps: {{s: {{action: {action}}}}}")[0]


def test_a_fault_in_checkerd_ends_the_run_and_leaves_it_its_finally():
    text = "steps: {s: {action: {metric: {name: a, value: 1}}}}\nfinally: {f: {action: {const: 1, log: tidied}}}"
    error, state, runtime = run(text, export=Mock(side_effect=KeyError("oops")))
    assert (error, list(state.messages)) == ("InternalError: KeyError('oops')", ["tidied"])
    assert "Traceback" in runtime.trouble.call_args.args[0]


def test_the_oldest_log_lines_go_from_the_stored_state_too():
    state, entries = RunState({}), {}
    for letter in "abcd":
        state.add_message(letter * (MAX_MESSAGE_TEXT // 3))
        entries |= state.take_changes()
    restored = RunState({})
    restored.restore({key: entry for key, entry in entries.items() if entry is not None})
    assert [line[0] for line in restored.messages] == ["c", "d"]
    assert {key for key in restored.stored_keys if key.startswith("log/")} == {"log/2", "log/3"}


def test_backoff_stays_at_its_limit_however_many_failures_there_are():
    assert Attempts(backoff=2, max_interval=60).pause_after(10**9) == 60
