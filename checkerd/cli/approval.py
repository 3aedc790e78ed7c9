"""Reads approvals from standard input under `checker run`, where there is no daemon to send them to."""

import asyncio
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from checkerd.base.stop import Stop, StopReason, cancelled
from checkerd.base.users import person_asking
from checkerd.cli.terminal import harmless
from checkerd.runner.runner import Runner

_TIME_TO_SHOW_THE_STEP = 0.15


async def ask_for_approvals(questions: asyncio.Queue[tuple[str, str]], runner: Runner) -> NoReturn:
    reading: asyncio.Future[bytes] | None = None
    while True:
        task_id, question = await questions.get()
        if not (run := runner.live.get(task_id)) or not (approval := run.approval):
            continue
        await asyncio.sleep(_TIME_TO_SHOW_THE_STEP)
        print(f"{harmless(run.task.name)}: {harmless(question)} [y/N] ", end="", file=sys.stderr, flush=True)
        # A line typed for a question that has since lapsed is no answer to this one.
        reading = reading if reading and not reading.done() else _next_line()
        await asyncio.wait([reading, approval], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        if not (reading.done() and reading.result() and os.isatty(0)):
            print(file=sys.stderr)
        if approval.done():
            continue
        if (answer := reading.result()).strip().lower() in (b"y", b"yes"):
            run.approve(person_asking())
        elif answer:
            run.cancel(cancelled(f"step '{run.lifecycle.step_name}' was not approved"))
        elif run.lifecycle.deadline is None:
            advice = "run it at a terminal, pipe in 'yes', or use 'checker procedure execute'"
            run.cancel(
                Stop(StopReason.UNAPPROVED, f"there is nobody to ask about step '{run.lifecycle.step_name}'; {advice}")
            )


def _next_line() -> asyncio.Future[bytes]:
    """Reads a line in a daemon thread. One of anyio's could not be abandoned, and would hold up the exit."""
    loop = asyncio.get_running_loop()
    line: asyncio.Future[bytes] = loop.create_future()

    def read() -> None:
        text = b""
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stdin:
            text = stdin.readline(1000)
        with suppress(RuntimeError):  # the run is over
            loop.call_soon_threadsafe(line.set_result, text)

    threading.Thread(target=read, daemon=True).start()
    return line
