"""Writes a real run as a test. The expectations come from replaying its answers, so the test passes as written."""

import math
from itertools import groupby

import yaml

from checkerd.base.status import Status
from checkerd.base.times import iso_time, show_duration
from checkerd.config.settings import Settings
from checkerd.language.values import Json, from_json, to_json
from checkerd.runner.live_run import Run
from checkerd.tools.testing.cases import Answer, Case, Child
from checkerd.tools.testing.placeholders import Placeholders
from checkerd.tools.testing.recorder import Recorder
from checkerd.tools.testing.replay import Replay
from checkerd.tools.testing.simulated_runtime import SimulatedRuntime


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        # Quoted unless it starts with a letter, since YAML 1.2 reads more spellings as numbers than the library does.
        style = "|" if "\n" in data.rstrip("\n") else None if data[:1].isalpha() and "\n" not in data else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: Json) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(Status, lambda dumper, status: dumper.represent_str(str(status)))


def recorded_test(run: Run, recorder: Recorder, settings: Settings) -> tuple[bytes, list[str]]:
    """Returns the file's text, and how the test differs from the run."""
    task, placeholders = run.task, Placeholders(run.procedure, run.state.secrets)
    case = Case(
        vars=_given_values(run, recorder.starting_values, placeholders),
        now=int(task.started or 0),
        approve_after=recorder.approval_wait if recorder.approval_wait == math.inf else round(recorder.approval_wait),
        cancel_after=round(recorder.cancelled_after, 1) if task.cancelled else math.inf,
    )
    replay = Replay(recorder.answers(placeholders))
    simulation = SimulatedRuntime(run.procedure, case, settings, replay.next_for)
    simulation.play()
    test = {
        "vars": case.vars,
        "now": iso_time(case.now),
        "approve-after": "never" if case.approve_after == math.inf else case.approve_after,
        "cancel-after": task.cancelled and f"{case.cancel_after}s",
        "commands": {line: _sequence(answers) for line, answers in replay.given.items()},
        "expect": _expectations(run, simulation),
    }
    text = yaml.dump(
        {"tests": {"recorded": _without_empty(test)}}, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30
    )
    return text.encode(), list(replay.differences(simulation, task, recorder.trace))


def _given_values(run: Run, starting: dict[str, Json], placeholders: Placeholders) -> dict[str, Json]:
    values = {}
    for name, variable in run.procedure.variables.items():
        if name in starting and variable.is_secret:
            values[name] = placeholders.for_variable(variable, starting[name])
        elif name in starting and (variable.has_source or variable.is_public):
            values[name] = run.state.secrets.mask_value(starting[name])
    return values


def _expectations(run: Run, simulation: SimulatedRuntime) -> dict[str, Json]:
    declared, variables = run.procedure.variables, simulation.state.variables
    stored = {entry.var for command in run.procedure.commands for entry in getattr(command, "parse", ())}
    calls = [(line, len(list(same))) for line, same in groupby(line for line, _ in simulation.calls)]
    return _without_empty(
        {
            "status": simulation.status,
            "error": simulation.error,
            "steps": simulation.trace.steps,
            "vars": {
                name: variables[name]
                for name, variable in declared.items()
                if name in stored and name in variables and not variable.is_secret
            },
            "log": simulation.trace.log,
            "metrics": [
                _without_empty({"name": gauge["name"], "labels": gauge["labels"]}) | {"value": gauge["value"]}
                for gauge in simulation.state.gauges.values()
            ],
        }
    ) | {"calls": [line if times == 1 else {"command": line, "times": times} for line, times in calls]}


def _sequence(answers: list[Answer]) -> Json:
    runs = [(answer, len(list(same))) for answer, same in groupby(answers)]
    written = [_answer(answer, 1 if number == len(runs) else times) for number, (answer, times) in enumerate(runs, 1)]
    return written if len(written) > 1 else written[0]


def _answer(answer: Answer, times: int) -> Json:
    child = answer.task or Child()
    keys = _without_empty(
        {
            "stdout": _as_data(answer.stdout),
            "stderr": answer.stderr,
            "exit": answer.exit,
            "task": _without_empty(
                {"status": child.status != Status.SUCCESS and child.status, "error": child.error, "vars": child.vars}
            ),
            "cannot-start": answer.cannot_start,
            "lost": answer.lost,
            "takes": answer.takes and (show_duration(answer.takes) if answer.takes >= 86400 else f"{answer.takes}s"),
            "times": times > 1 and times,
        }
    )
    return answer.stdout if keys.keys() <= {"stdout"} and isinstance(keys.get("stdout", ""), str) else keys


def _as_data(stdout: str) -> Json:
    """Returns JSON output as data, which is easier to edit as YAML, where that gives back the same text."""
    try:
        value = from_json(stdout)
    except ValueError:
        return stdout
    return value if value and isinstance(value, list | dict) and to_json(value) == stdout.rstrip("\n") else stdout


def _without_empty(keys: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in keys.items() if value}
