"""Makes a command's calls, in turn or in parallel, each with its own attempts."""

from collections.abc import Iterator
from dataclasses import dataclass

import anyio

from checkerd.base.times import show_duration
from checkerd.commands.kind import Call, Delay, Immediate
from checkerd.engine.messages import LogMessages
from checkerd.engine.plan import Plan
from checkerd.engine.results import listed
from checkerd.engine.runtime import Runtime
from checkerd.engine.state import CallState, RunState
from checkerd.language.failures import ErrorType, Failure
from checkerd.language.model import Attempts
from checkerd.language.values import Json

_RETRYABLE = (ErrorType.COMMAND, ErrorType.TIMEOUT)


def pause_after(attempts: Attempts, failures: int, last: Failure) -> float:
    """Returns the seconds to wait before the next attempt. Raises a Failure when there is none left."""
    if attempts.max is not None and failures >= attempts.max:
        message = f"gave up after {failures} attempt{'s' * (failures > 1)}: {last.message}"
        raise Failure(ErrorType.ATTEMPTS, message, last.type)
    return attempts.pause_after(failures)


def secret_parse_error() -> Failure:
    """Returns the error to raise in place of a ParseError that would quote secret output."""
    return Failure(ErrorType.PARSE, "the output, which is secret, does not suit 'output' or 'parse'")


def _combined(failures: list[Failure], calls: int) -> Failure:
    kinds = {(failure.type, failure.also) for failure in failures}
    # Where an outcome was lost, a handler for plain failures must not go on as if nothing had been done.
    is_any_lost = any(failure.type == ErrorType.INTERRUPTED for failure in failures)
    kind, also = kinds.pop() if len(kinds) == 1 else (ErrorType.INTERRUPTED if is_any_lost else ErrorType.COMMAND, None)
    messages = listed([each.message for each in failures])
    return Failure(kind, f"{len(failures)} of {calls} calls failed: {messages}", also)


def _earlier_result(kept: list[Json], call: Call) -> Json:
    if call.needs_result and not kept:
        problem = "a call succeeded before the retry, and its output was not kept"
        raise Failure(ErrorType.PARSE, f"{problem}; to make the calls again, retry with --from-step and this step")
    return kept[0] if kept else None


@dataclass(slots=True, eq=False, repr=False)
class CallRunner:
    """Makes the calls of one command, going on from their stored progress."""

    _plan: Plan
    _attempts: Attempts
    _messages: LogMessages
    _state: RunState
    _runtime: Runtime
    _is_question: bool  # and so a failure that may mean "no" is taken for that

    async def make(self, parallel: int, keep_going: bool) -> list[Json]:
        """Returns the results in order. Unless `keep_going`, none starts after a failure; those under way finish."""
        waiting, results = enumerate(self._plan.calls), [None] * len(self._plan.calls)
        workers = min(parallel, len(results))
        if workers <= 1:
            await self._work(waiting, results, keep_going)
        else:
            async with anyio.create_task_group() as group:
                for _ in range(workers):
                    group.start_soon(self._work, waiting, results, keep_going)
        if failure := self._state.position.failed_call:
            raise Failure(*failure)
        calls = sorted(self._state.calls.items()) if keep_going else ()
        if failures := [Failure(*call.failure) for _, call in calls if call.failure]:
            raise _combined(failures, len(results))
        return results

    async def _work(self, waiting: Iterator[tuple[int, Call]], results: list[Json], keep_going: bool) -> None:
        position, calls = self._state.position, self._state.calls
        for index, call in waiting:
            progress = calls.get(index)
            if (position.failed_call and not (progress and progress.ticket)) or (progress and progress.failure):
                continue
            try:
                results[index] = await self._make_call(index, call)
            except Failure as failure:
                noted = failure.type, failure.message, failure.also
                if keep_going and index in calls:
                    calls[index].failure = noted
                    self._state.note_call(index, calls[index])
                else:
                    position.failed_call = position.failed_call or noted

    async def _make_call(self, index: int, call: Call) -> Json:
        if isinstance(call.kind, Immediate):
            self._messages.before_call(index)
            result = call.kind.result(call)
            if gauge := call.kind.gauge(call):
                self._runtime.export(self._state.set_gauge(gauge))
            self._messages.after_call(index, result)
            return result
        key, progress = self._plan.keys[index], self._state.calls.get(index)
        if progress is None:
            if self._state.position.stage == "action" and key in self._state.finished_calls:
                return _earlier_result(self._state.finished_calls[key], call)
            self._messages.before_call(index)
            progress = CallState(key)
        while not progress.done:
            if isinstance(call.kind, Delay):
                await self._sleep(index, call.kind.seconds(call), progress)
            else:
                await self._attempt(index, call, progress)
        return progress.result

    async def _sleep(self, index: int, seconds: float, progress: CallState) -> None:
        if not progress.wake_at:
            self._begin_pause(progress, seconds, f"a sleep of {show_duration(seconds)}")
            self._state.note_call(index, progress)
        await self._runtime.sleep_until(progress.wake_at)
        self._runtime.show_waiting(None)
        progress.done = progress.has_result = True
        self._state.note_call(index, progress)
        self._messages.after_call(index, None)

    async def _attempt(self, index: int, call: Call, progress: CallState) -> None:
        resumed = progress.ticket is not None
        if not resumed and progress.wake_at:
            await self._runtime.sleep_until(progress.wake_at)
            self._runtime.show_waiting(None)
        try:
            if progress.ticket is None:
                progress.ticket = await self._runtime.new_ticket(call)
                self._state.note_call(index, progress)
                await self._runtime.save()
            result = await self._runtime.perform(call, progress.ticket, resumed=resumed)
        except Failure as failure:
            progress.failed_ticket = progress.ticket.id if progress.ticket else None
            self._close_ticket(index, progress)
            quotes_secret = call.prints_secret and failure.type == ErrorType.PARSE
            self._count_failure(progress, secret_parse_error() if quotes_secret else failure)
            return
        self._close_ticket(index, progress)
        progress.streak += 1
        if progress.streak < (self._attempts.min or 1):
            self._begin_pause(progress, self._attempts.interval, f"pass {progress.streak + 1} of {self._attempts.min}")
        else:
            progress.done, progress.has_result, progress.result = True, call.needs_result, result
            self._messages.after_call(index, result)

    def _close_ticket(self, index: int, progress: CallState) -> None:
        progress.ticket = None
        self._state.note_call(index, progress)

    def _count_failure(self, progress: CallState, failure: Failure) -> None:
        if self._is_question and failure.may_mean_no:
            raise Failure(ErrorType.CONDITION, failure.message)
        if self._attempts.max is None or failure.type not in _RETRYABLE:
            raise failure
        progress.streak = 0
        progress.failures += 1
        reason = f"attempt {progress.failures + 1} of {self._attempts.max}, after: {failure.message}"
        self._begin_pause(progress, pause_after(self._attempts, progress.failures, failure), reason)

    def _begin_pause(self, progress: CallState, seconds: float, reason: str) -> None:
        progress.wake_at = self._runtime.now() + seconds
        self._runtime.show_waiting(reason)
        self._runtime.save_soon()
