"""A fault while a run's state is being collected for a commit."""

import pytest

from tests.harness import is_alive

# Once the file `broken` exists, the state of a run with a variable `odd` cannot be stored while it has a ticket.
FAULT = """
import os
from checkerd.engine.state import RunState

def take_changes(state, real=RunState.take_changes):
    if "odd" in state.variables and os.path.exists(os.environ["SITE"] + "/broken") and state.tickets:
        raise RuntimeError("odd")
    return real(state)

RunState.take_changes = take_changes
"""
ERROR = "InternalError: the run's state cannot be stored: odd"


@pytest.fixture(autouse=True)
def fault(site):
    (folder := site.root / "python").mkdir()
    (folder / "sitecustomize.py").write_text(FAULT)
    site.env["PYTHONPATH"] = str(folder)


@pytest.mark.parametrize("call", ["mark unstored", "checker procedure execute other"])
def test_a_run_does_not_act_on_a_ticket_that_was_not_stored_and_others_go_on(site, call):
    site.write("other", "steps: {s: {action: {apicall: mark other}}}")
    steps = f"steps: {{a: {{action: {{apicall: gate g}}}}, b: {{action: {{apicall: {call}}}}}}}"
    site.write("job", "vars: {odd: {default: 1}}\n" + steps)
    site.start()
    site.execute("job")
    site.reach_gate("g")
    (site.root / "broken").touch()
    site.open_gate("g")
    assert site.wait("job")["run_error"] == ERROR
    assert site.wait(site.execute("other"))["task_status"] == "SUCCESS"
    site.restart()
    assert (site.show("job")["run_error"], site.marks) == (ERROR, ["g", "other"])
    assert site.checker("task", "retry", "job").returncode != 0


def test_its_commands_under_way_are_ended(site):
    site.write("job", "vars: {odd: {default: 1}}\nsteps: {s: {action: {apicall: [gate a, gate b], parallel: 2}}}")
    site.start()
    site.execute("job")
    site.reach_gate("a")
    other = site.reach_gate("b")
    (site.root / "broken").touch()
    site.open_gate("a")
    assert site.wait("job")["run_error"] == ERROR and not is_alive(other)
