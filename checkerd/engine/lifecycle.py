"""Takes a started run through its steps under the timeout, then its `finally` under a limit of its own."""

import traceback
from dataclasses import dataclass, field

import anyio

from checkerd.base.status import Status
from checkerd.base.stop import Stop, StopReason
from checkerd.base.times import show_duration
from checkerd.engine.engine import Engine
from checkerd.engine.runtime import Runtime
from checkerd.engine.state import RunState
from checkerd.language.model import Procedure
from checkerd.language.values import BEFORE_SHORTENING

# The status and the `run_error`.
Ending = tuple[Status, str | None]


@dataclass(slots=True, eq=False, repr=False)
class Lifecycle:
    _procedure: Procedure
    _state: RunState
    _scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    _stop: Stop | None = None
    _is_forced: bool = False
    deadline: float | None = None  # on the event loop's clock

    @property
    def is_cancelled(self) -> bool:
        return self._scope.cancel_called

    @property
    def step_name(self) -> str | None:
        """Returns the step that the run is in, or the one that failed before `finally`."""
        verdict, names = self._state.verdict, self._procedure.step_names
        index = verdict.position.step if verdict and verdict.is_final_word else self._state.position.step
        return names[index] if names else None

    @property
    def failed_at(self) -> tuple[str | None, str]:
        """Returns the key of the step that a run which has ended badly failed in, and the stage."""
        state, procedure = self._state, self._procedure
        ended = state.verdict if state.verdict and state.verdict.is_final_word else state
        at = ended.position
        if not procedure.steps:
            return None, "action"
        # A child's failure may be raised some steps after the one that started it.
        starters = (ended.failed_children[task].step for task in at.raised_children if task in ended.failed_children)
        if (starter := next(filter(None, starters), None)) and starter != procedure.step_names[at.step]:
            return starter, "action"
        step = procedure.step_key(at.step)
        return step, state.cut_short.get(step, "action") if at.stage in ("start", "handler", "leave") else at.stage

    def cancel(self, stop: Stop, *, force: bool = False) -> bool:
        """Stops the steps that are under way, and returns whether this is what ends them.

        Only `force` lets a cancel touch `finally`, so that asking twice does not spoil the tidying up.
        """
        self._is_forced |= force
        is_spared = self._state.verdict and not self._is_forced and stop.reason == StopReason.CANCELLED
        if is_spared or self._scope.cancel_called:
            return False
        self._stop = stop
        self._scope.cancel()
        return True

    async def run(self, runtime: Runtime, steady_started: float) -> Ending:
        state, procedure = self._state, self._procedure
        BEFORE_SHORTENING.set(lambda text: state.secrets.mask(text))
        if not state.verdict:
            limit = procedure.config.timeout
            status, error = await self._run_steps(runtime, procedure.main_count, steady_started, limit)
            if procedure.main_count == len(procedure.steps) or self._is_forced:
                return status, error
            state.begin_finally(status, error, procedure.main_count)
            self._scope, self._stop = anyio.CancelScope(), None
        return await self._run_finally(runtime)

    async def _run_finally(self, runtime: Runtime) -> Ending:
        verdict, limit = self._state.verdict, self._procedure.config.finally_timeout
        assert verdict
        runtime.save_soon()
        # Counted afresh on a resume, or a slow reboot would leave no time for the tidying up.
        status, error = await self._run_steps(runtime, len(self._procedure.steps), runtime.now(), limit)
        if error and not verdict.error:
            return (Status.ERROR if status == Status.TIMEOUT else status), error
        step, verdict.is_final_word = self.step_name, True
        if error:
            return verdict.status, f"{verdict.error}; then the finally step '{step}' failed: {error}"
        return verdict.status, verdict.error

    async def _run_steps(self, runtime: Runtime, end: int, since: float, limit: float | None) -> Ending:
        self.deadline = None
        if limit:
            self.deadline = self._scope.deadline = anyio.current_time() + since + limit - runtime.now()
        ending: Ending | None = None
        try:
            with self._scope:
                # Not for a deadline that has passed: the last command may have ended in time while no daemon was up.
                if self._stop and self._stop.reason != StopReason.TIMEOUT:
                    await anyio.sleep_forever()
                await runtime.regain_lock()
                error = await Engine(self._procedure, self._state, runtime).run(end)
                ending = (Status.ERROR if error else Status.SUCCESS), error
        except Exception as fault:
            ending = ending_for_fault(fault, runtime)
        if ending is None or self._state.tickets:
            runtime.show_waiting("its commands to end")
            await runtime.stop_commands(force=self._is_forced)
            runtime.show_waiting(None)
        if ending:
            return ending
        if self._stop and self._stop.reason != StopReason.TIMEOUT:
            return self._stop.status, self._stop.error
        what = "the finally steps" if self._state.verdict else "the run"
        return Status.TIMEOUT, Stop(StopReason.TIMEOUT, f"{what} did not end within {show_duration(limit or 0)}").error


def ending_for_fault(fault: Exception, runtime: Runtime) -> Ending:
    """Returns the ending for a fault in checkerd or the system, which must end this run and no other."""
    if isinstance(fault, OSError):
        return Status.ERROR, f"SystemError: {fault}"
    runtime.trouble(traceback.format_exc())
    return Status.ERROR, Stop(StopReason.INTERNAL_ERROR, repr(fault)).error
