"""Carries out `checker run --record`."""

import os

from checkerd.api.operation import Handlers
from checkerd.base.errors import Refused
from checkerd.cli.terminal import complain
from checkerd.config.settings import Settings
from checkerd.runner.live_run import Run
from checkerd.runner.runner import Runner
from checkerd.runner.task_runtime import TaskRuntime
from checkerd.tools.testing.cases import test_path_of
from checkerd.tools.testing.recorder import Recorder
from checkerd.tools.testing.recording import recorded_test


class Recording:
    """Writes a run as a test. It refuses before the run whatever would lose the recording after it."""

    def __init__(self, procedure_path: str) -> None:
        self._path = test_path_of(procedure_path)
        self._recorder: Recorder | None = None
        if os.path.lexists(self._path):
            raise Refused(f"{self._path} is already there; move it away, and copy its tests back afterwards")
        if not os.access(folder := os.path.dirname(self._path) or ".", os.W_OK):
            raise Refused(f"cannot write the test in {folder}; record a copy of the procedure somewhere else")

    def make_runtime(self, handlers: Handlers, runner: Runner, run: Run) -> TaskRuntime:
        if self._recorder:
            return TaskRuntime(handlers, runner, run)  # a sub-procedure
        self._recorder = Recorder(handlers, runner, run)
        return self._recorder

    def write(self, run: Run, settings: Settings) -> None:
        if not self._recorder or run.task.started is None:
            complain("the run never started, so there is nothing to record")
            return
        text, differences = recorded_test(run, self._recorder, settings)
        try:
            # Commands' output is in it, and their logs are not for everyone either.
            with open(self._path, "xb", opener=lambda path, flags: os.open(path, flags, 0o640)) as file:
                file.write(text)
        except OSError as error:
            complain(f"cannot write {self._path}: {error.strerror}")
            return
        complain(f"recorded in {self._path}")
        if difference := "; ".join(differences):
            complain(f"the test does not go as the run did, so mend it by hand: {difference}", "warning")
