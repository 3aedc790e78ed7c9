"""Makes a command's calls, in turn or in parallel, each with its own attempts."""

import anyio

from checkerd.engine.messages import Messages
from checkerd.engine.plan import Plan
from checkerd.engine.state import CallState, RunState
from checkerd.engine.world import Call, World
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Attempts
from checkerd.language.values import Json

_WORTH_ANOTHER_TRY = (ErrorType.COMMAND, ErrorType.TIMEOUT)


def limit_reached(count: int, last: Failure) -> Failure:
    return Failure(ErrorType.ATTEMPTS, f"gave up after {count} attempt{'s' * (count > 1)}: {last.message}", last.type)


def _earlier_result(kept: list[Json], call: Call) -> Json:
    if call.needs_result and not kept:
        problem = "a call succeeded before the retry, and its output was not kept"
        raise Failure(ErrorType.PARSE, f"{problem}; to make the calls again, retry with --from-step and this step")
    return kept[0] if kept else None


class Calls:
    def __init__(self, plan: Plan, attempts: Attempts, messages: Messages, state: RunState, world: World) -> None:
        self._calls = plan.calls
        self._keys = plan.keys
        self._attempts = attempts
        self._messages = messages
        self._state = state
        self._world = world
        self._waiting = iter(range(len(plan.calls)))
        self._results: list[Json] = [None] * len(plan.calls)

    async def make(self, parallel: int) -> list[Json]:
        """The results in order. After a failure no more are started, and those under way finish."""
        workers = min(parallel, len(self._calls))
        if workers <= 1:
            await self._work()
        else:
            async with anyio.create_task_group() as group:
                for _ in range(workers):
                    group.start_soon(self._work)
        if failure := self._state.position.failed_call:
            raise Failure(*failure)
        return self._results

    async def _work(self) -> None:
        position = self._state.position
        for index in self._waiting:
            progress = self._state.calls.get(index)
            if position.failed_call and not (progress and progress.ticket):
                continue
            try:
                self._results[index] = await self._make_call(index, self._calls[index])
            except Failure as failure:
                position.failed_call = position.failed_call or (failure.type, failure.message, failure.also)

    async def _make_call(self, index: int, call: Call) -> Json:
        if call.kind == "const":
            self._messages.before_call(index)
            self._messages.after_call(index, call.arguments)
            return call.arguments
        key, progress = self._keys[index], self._state.calls.get(index)
        if progress is None:
            if self._state.position.stage == "action" and key in self._state.finished_calls:
                return _earlier_result(self._state.finished_calls[key], call)
            self._messages.before_call(index)
            progress = CallState(key)
        while not progress.done:
            await self._attempt(index, call, progress)
        return progress.result

    async def _attempt(self, index: int, call: Call, progress: CallState) -> None:
        resumed = progress.ticket is not None
        if progress.ticket is None:
            if progress.wake_at:
                await self._world.sleep_until(progress.wake_at)
                self._world.show_waiting(None)
            progress.ticket = self._world.new_ticket()
            self._state.note_call(index, progress)
            await self._world.save()
        try:
            result = await self._world.perform(call, progress.ticket, resumed=resumed)
        except Failure as failure:
            self._settle(index, progress)
            self._count_failure(progress, failure)
            return
        self._settle(index, progress)
        progress.streak += 1
        if progress.streak < (self._attempts.min or 1):
            self._pause(progress, f"pass {progress.streak + 1} of {self._attempts.min}")
        else:
            progress.done, progress.has_result, progress.result = True, call.needs_result, result
            self._messages.after_call(index, result)

    def _settle(self, index: int, progress: CallState) -> None:
        progress.ticket = None
        self._state.note_call(index, progress)

    def _count_failure(self, progress: CallState, failure: Failure) -> None:
        if self._attempts.max is None or failure.type not in _WORTH_ANOTHER_TRY:
            raise failure
        progress.streak = 0
        progress.failures += 1
        if progress.failures >= self._attempts.max:
            raise limit_reached(progress.failures, failure)
        self._pause(progress, f"attempt {progress.failures + 1} of {self._attempts.max}, after: {failure.message}")

    def _pause(self, progress: CallState, reason: str) -> None:
        progress.wake_at = self._world.now() + self._attempts.interval
        self._world.show_waiting(reason)
        self._world.save_soon()
