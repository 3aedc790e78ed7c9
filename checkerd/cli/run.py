"""Carries out `checker run`: the daemon's own runner in the foreground, with a store that lasts for one run."""

import asyncio
import signal
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

import anyio

from checkerd.api.operation import Handlers
from checkerd.api.options import Request
from checkerd.base.confirmed_clock import confirmed_time_in, days_before
from checkerd.base.errors import Refused
from checkerd.base.run_folder import prune_run_folders
from checkerd.base.status import Trigger
from checkerd.base.stop import cancelled
from checkerd.cli.approval import ask_for_approvals
from checkerd.cli.follower import Follower, follower_for
from checkerd.cli.terminal import complain, exit_status, print_json
from checkerd.cli.views import show_outcome
from checkerd.config.settings import Settings, load_settings
from checkerd.language.loader import load_procedure
from checkerd.language.model import Procedure
from checkerd.language.values import Json
from checkerd.language.yaml_file.document import read_source
from checkerd.process.inherited_secrets import inherited_secrets
from checkerd.runner.daemonless_catalog import DaemonlessCatalog
from checkerd.runner.event_topics import EventTopics
from checkerd.runner.live_run import Run
from checkerd.runner.run_driver import drive_with
from checkerd.runner.runner import Runner
from checkerd.runner.shared_resources import Resources
from checkerd.runner.task_runtime import TaskRuntime
from checkerd.service.tasks import TaskOperations
from checkerd.store.sqlite import SqliteDatabase
from checkerd.store.store import Store
from checkerd.store.vault import Vault
from checkerd.supervision.fork_server_client import ForkServerClient, prepare_process

_RUNNER = "run"
_SHOW_INTERVAL = 0.05
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_file(request: Request, path: str, values: dict[str, Json], now: bool, record: bool) -> int:
    settings = load_settings(request.config)
    procedure = load_procedure(path, read_source(path), settings.defaults)
    recording = None
    if record:
        from checkerd.cli.record import Recording

        recording = Recording(path)
    prepare_process()
    with tempfile.TemporaryDirectory(prefix="checker-run-", ignore_cleanup_errors=True) as state_dir:
        make_runtime = recording.make_runtime if recording else TaskRuntime
        run = anyio.run(_run, procedure, values, now, request, settings, state_dir, make_runtime)
        if recording:
            recording.write(run, settings)
    (print_json if request.as_json else show_outcome)(outcome := run.record())
    return exit_status(outcome)


async def _run(
    procedure: Procedure,
    values: dict[str, Json],
    now: bool,
    request: Request,
    settings: Settings,
    state_dir: str,
    make_runtime: Callable[[Handlers, Runner, Run], TaskRuntime],
) -> Run:
    database = SqliteDatabase(state_dir, durable=False)
    store = Store(database, Vault(state_dir), lambda fault: complain(fault or "", "warning"))
    make_fork_server = partial(ForkServerClient, outlives_owner=False, config=request.config)
    catalog, events = DaemonlessCatalog(procedure, settings), EventTopics()
    questions: asyncio.Queue[tuple[str, str]] = asyncio.Queue()
    events.approval_wanted.subscribe(lambda task, _, question: questions.put_nowait((task.uuid, question)))
    events.trouble.subscribe(lambda _, problem: complain(problem, "warning"))
    resources = Resources(_RUNNER, settings, state_dir, store, catalog, events, make_fork_server)
    group = anyio.create_task_group()
    handlers = Handlers()
    runner = Runner(resources, {}, group, drive_with(partial(make_runtime, handlers)), scheduled_values=lambda _: [])
    handlers.add(TaskOperations(runner, resources.history))
    run = runner.prepare(procedure, values, Trigger.RUN, delay=0 if now else None, secrets=inherited_secrets())
    resources.processes.pool.warm_up()
    with anyio.open_signal_receiver(*_STOP_SIGNALS) as signals:
        async with group:
            group.start_soon(_cancel_on_signal, signals, runner)
            group.start_soon(ask_for_approvals, questions, runner)
            runner.submit(run)
            await _show(run, follower_for(as_json=request.as_json, with_output=True))
            # Nothing else would finish what it started and did not wait for.
            while runner.live:
                await next(iter(runner.live.values())).ended.wait()
            group.cancel_scope.cancel()
    for entry in catalog.entries.values():
        keep, parent = entry.runnable().config.keeping, f"{settings.places.log_dir}/{entry.name}"
        prune_run_folders(parent, _RUNNER, keep.runs, days_before(confirmed_time_in(parent), keep.days))
    return run


async def _cancel_on_signal(signals: AsyncIterator[signal.Signals], runner: Runner) -> None:
    is_repeated = False
    async for number in signals:
        # A second Ctrl-C ends `finally` too. A closing terminal or session sends several signals by itself.
        force = is_repeated and number == signal.SIGINT
        for run in runner.live.values():
            run.cancel(cancelled(f"by {number.name}"), force=force)
        is_repeated = True


async def _show(run: Run, follower: Follower) -> None:
    def look(waiting_for: str | None, is_over: bool) -> None:
        # Trouble with the display, such as a reader that has left, is no reason to stop the run.
        with suppress(Refused, OSError):
            if not follower.is_attached and run.task.log_dir:
                follower.attach(run.task.log_dir)
            follower.show_waiting(waiting_for)
            follower.catch_up(is_over=is_over)

    is_over = False
    while not is_over:
        with anyio.move_on_after(_SHOW_INTERVAL):
            await run.ended.wait()
        is_over = run.ended.is_set()
        # In a thread, since a slow reader must not hold up the run.
        await anyio.to_thread.run_sync(look, None if run.task.log_dir else run.record()["waiting_for"], is_over)
