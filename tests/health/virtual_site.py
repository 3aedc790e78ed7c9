"""Plays a history on the real daemon, in this process and in virtual time, and records what it shows and sends."""

import asyncio
import gc
import math
import os
import random
import re
import selectors
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import anyio
import msgspec

from checkerd.api.health import Acknowledge, ListHealth
from checkerd.api.nodes import Reload
from checkerd.api.operation import Handlers
from checkerd.api.procedures import PauseProcedure, ResumeProcedure
from checkerd.api.tasks import ApproveTask, CancelTask, ExecuteProcedure
from checkerd.daemon import daemon
from checkerd.folder.trusted_files import load_trusted_settings
from checkerd.notify.sender import Sender, TryResult
from checkerd.store import store
from checkerd.store.sqlite import SqliteDatabase
from checkerd.store.task import Task
from checkerd.supervision.pool import Pool
from tests.harness import FOLDERS
from tests.health.random_history import EPOCH

_CONFIG = """
scheduler: internal
node: {name: here}
defaults: {notify: [everything, states]}
notifiers:
  everything: {url: "json://everything.invalid"}
  states: {url: "json://states.invalid", on: [stuck, overdue, broken, recovery]}
"""
_LOOK_INTERVAL = 30
# The daemon's polling would take most of the test's time. So timers fire on a coarse grid, except soon after an act.
_GRID, _EXACT_FOR = 5, 15
_LINE = re.compile(r"(\w+)(?: \((.+?)\))? (.+?) on here")


class Line(NamedTuple):
    """What one message says of one job."""

    at: float
    message: int
    notifier: str
    job: str
    instance: str
    words: str
    task: str


class _Exited(Exception):
    pass


class _Clock:
    now = jump = exact_until = 0.0

    def wall_time(self):
        self.now += 1e-6  # so that the records say in which order things happened
        return EPOCH + self.now + self.jump

    def pass_time(self, timeout):
        self.now += max(timeout, 1e-5)  # or a wait that is too short for a float would never end
        if timeout and self.now > self.exact_until:
            self.now = math.ceil((self.now - 0.01) / _GRID) * _GRID + 0.02
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self, clock):
        selector = selectors.SelectSelector()
        selector.select = clock.pass_time
        super().__init__(selector)
        self._clock_resolution = 1e-6

    def time(self):
        return time.monotonic()


class VirtualSite:
    """Leaves out only the daemon's threads, sockets, processes, textfiles, pruning and inotify."""

    def __init__(self, root, history, monkeypatch):
        self.looks = []  # each a time, and the set of (job, instance, state) that was shown
        self.lines = []
        self.tasks = []
        self._root, self._history, self._clock, self._is_up = root, history, _Clock(), False
        self._jobs = {job.name: job for job in history.jobs}
        (root / "procedures").mkdir()
        for folder in ("state", "run", "log"):
            (root / folder).mkdir()
        (root / "checkerd.yaml").write_text(FOLDERS + _CONFIG)
        for job in history.jobs:
            self._write(job.name, job.text(job.first))
        self._stand_in(monkeypatch.setattr)

    def play(self):
        random.seed(self._history.seed)
        acts = iter(self._history.acts)
        for start in acts:
            self._clock.now, self._clock.exact_until = start.at, start.at + _EXACT_FOR
            with asyncio.Runner(loop_factory=partial(_Loop, self._clock)) as runner:
                runner.run(self._live(acts))

    def _stand_in(self, patch):
        clock = self._clock

        async def at_once(function, *arguments, **_):
            await anyio.lowlevel.checkpoint()
            return function(*arguments)

        async def nothing(_):
            pass

        def leave(_):
            raise _Exited

        patch(time, "time", clock.wall_time)
        patch(time, "time_ns", lambda: int(time.time() * 1e9))
        patch(time, "monotonic", lambda: 1000 + clock.now)
        patch(time, "clock_gettime", lambda _: time.monotonic())
        patch(anyio.to_thread, "run_sync", at_once)
        patch(store.Store, "_write_batches", lambda _: None)
        patch(store, "SimpleQueue", lambda: SimpleNamespace(put=self._commit))
        patch(Sender, "send", lambda _, destination, notice: self._send(destination, notice))
        patch(Pool, "warm_up", lambda _: None)
        patch(daemon, "SqliteDatabase", partial(SqliteDatabase, durable=False))
        patch(daemon, "os", SimpleNamespace(getpid=os.getpid, _exit=leave))
        patch(daemon, "gc", SimpleNamespace(freeze=int, set_threshold=int, enable=gc.enable))
        patch(daemon, "Handlers", lambda: self._handlers)
        patch(daemon, "SocketListener", lambda *_: SimpleNamespace(open=int, close=int, keep_open=anyio.sleep_forever))
        patch(daemon.Daemon, "_report_to_systemd", nothing)
        patch(daemon.Textfiles, "keep_current", nothing)
        patch(daemon.HistoryPruner, "run", nothing)
        patch(daemon.Watcher, "run", nothing)
        patch(daemon.Watcher, "_watch", lambda _: None)

    def _commit(self, batch):
        if self._is_up:
            own = self._daemon._resources.store
            own.database.write(batch.changes)
            asyncio.get_running_loop().call_soon(own._end, batch, None)

    def _send(self, destination, notice):
        notifier, number = re.search(r"//(\w+)", destination["url"])[1], len(self.lines)
        for text in [line.text for line in notice.digest_lines] or [notice.subject]:
            job, instance, words = match.groups("") if (match := _LINE.match(text)) else ("", "", text)
            self.lines.append(Line(self._clock.now, number, notifier, job, instance, words, notice.run["task_uuid"]))
        (result := Future()).set_result(TryResult())
        return result

    async def _live(self, acts):
        """Runs one daemon until it is stopped or crashes. Nothing that it does after that is stored."""
        config = str(self._root / "checkerd.yaml")
        async with anyio.create_task_group() as group:
            self._handlers, self._is_up = Handlers(), True
            self._daemon = daemon.Daemon(load_trusted_settings(config), config, group)
            resources = self._daemon._resources
            await self._daemon._start()
            group.start_soon(self._keep_looking)
            for act in acts:
                await anyio.sleep(max(act.at - _GRID - self._clock.now, 0))
                self._clock.exact_until = act.at + _EXACT_FOR
                await anyio.sleep(act.at + 0.1 - self._clock.now)
                if act.kind in ("stop", "crash", "end"):
                    break
                await self._do(act)
            if act.kind != "crash":
                with suppress(_Exited):
                    await self._daemon._stop()
            self._is_up = False
            rows = resources.store.database.read_now("SELECT data FROM tasks")
            self.tasks = [msgspec.json.decode(data, type=Task) for (data,) in rows]
            group.cancel_scope.cancel()
        for lock in resources.locks._locks.values():
            if lock.file:
                os.close(lock.file.descriptor)
        resources.store.database.close()

    async def _keep_looking(self):
        while True:
            jobs = await self._handlers.ask(ListHealth())
            shown = {(job["name"], each["instance"] or "", each["state"]) for job in jobs for each in job["states"]}
            self.looks.append((self._clock.now, shown))
            await anyio.sleep(_LOOK_INTERVAL)

    async def _do(self, act):
        ask, name = self._handlers.ask, act.job
        runs = [run for run in self._daemon._runner.live.values() if run.task.name == name]
        match act.kind:
            case "edit" | "break":
                self._write(name, self._jobs[name].text(act.detail) if act.detail else "steps: [")
                await self._daemon._watcher.scan()
            case "reload":
                await ask(Reload())
            case "run":
                await ask(ExecuteProcedure(name=name, values={"v": act.detail}, who="test"))
            case "cancel" if runs:
                await ask(CancelTask(task=runs[act.detail].task.uuid, who="test"))
            case "approve":
                for run in [run for run in runs if run.question]:
                    await ask(ApproveTask(task=run.task.uuid, who="test"))
            case "pause":
                await ask(PauseProcedure(name=name, until=act.detail and EPOCH + act.detail, who="test"))
            case "resume":
                await ask(ResumeProcedure(name=name))
            case "acknowledge":
                await ask(Acknowledge(name=name, who="test"))
            case "jump":
                self._clock.jump = act.detail

    def _write(self, name, text):
        (self._root / "draft").write_text(text)
        (self._root / "draft").rename(self._root / "procedures" / f"{name}.yaml")
