"""Where a cluster's node waits if the database is away when it starts. It says so, wherever it would be asked."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NoReturn

import anyio

from checkerd.base.users import operators_group
from checkerd.cluster.entrance import Entrance, enter, refuse_unjoined
from checkerd.config.settings import Settings
from checkerd.daemon.active_faults import Faults
from checkerd.daemon.control_socket import ControlConnection
from checkerd.daemon.database_alert import FIRST_WAIT, tell_of_failed_start
from checkerd.daemon.sd_notify import ServiceNotifier
from checkerd.daemon.socket_listener import Listener
from checkerd.metrics.files import replace_files
from checkerd.metrics.health import ClusterHealth, DaemonMetrics, Health
from checkerd.runner.runner import OperationHandler
from checkerd.store.database import Outage
from checkerd.store.postgres.database import PostgresDatabase

_INTERVAL = 1.0
_ALERT_INTERVAL = 60.0
_WAITING = "checkerd waits for it, and starts nothing"


async def wait_for_cluster(settings: Settings) -> Entrance:
    refuse_unjoined(settings)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    faults, tell_at = Faults(), time.monotonic() + FIRST_WAIT
    with _showing_life(settings, lambda: faults.current.get("database")):
        while True:
            try:
                entrance = await enter(settings)
            except Outage as error:
                faults.report("database", f"{error}; {_WAITING}")
                if time.monotonic() > tell_at:
                    tell_at = time.monotonic() + _ALERT_INTERVAL
                    threading.Thread(target=tell_of_failed_start, args=[settings, str(error)], daemon=True).start()
                await anyio.sleep(_INTERVAL)
            else:
                faults.report("database", None)
                return entrance._replace(lobby=partial(_until_resumed, settings, entrance.database))


@contextmanager
def _until_resumed(settings: Settings, database: PostgresDatabase) -> Iterator[None]:
    """The daemon has no socket yet, and would leave a signal unread."""
    faults = Faults()

    def fault() -> str | None:
        if outage := database.near.last_outage or database.outage:
            faults.report("start", f"{outage}; {_WAITING}")
        return faults.current.get("start")

    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        with _showing_life(settings, fault):
            yield
        faults.report("start", None)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
            signal.siginterrupt(number, False)


@contextmanager
def _showing_life(settings: Settings, fault: Callable[[], str | None]) -> Iterator[None]:
    """It ends without a wait, since resumed runs must not go on before what was asked of them is done."""

    def refuse(operation: str) -> OperationHandler:
        raise Outage(fault() or "checkerd is starting; try again")

    path = settings.places.control_socket
    door = Listener(path, 0o660, operators_group(), lambda: ControlConnection(refuse), lambda _: None)
    signs_of_life = asyncio.create_task(_show_life(settings, door, fault))
    try:
        yield
    finally:
        signs_of_life.cancel()
        door.close()


async def _show_life(settings: Settings, door: Listener, fault: Callable[[], str | None]) -> NoReturn:
    while not fault():
        await anyio.sleep(_INTERVAL / 10)
    places, notifier, metrics = settings.places, ServiceNotifier(), DaemonMetrics()
    await door.open()
    notifier.ready()  # or systemd would give up on it, and hold up the boot meanwhile
    while True:
        notifier.alive()
        notifier.status(fault() or "")
        with suppress(OSError):
            os.makedirs(places.textfile_dir, 0o755, exist_ok=True)
            replace_files(places.textfile_dir, {"checkerd.prom": metrics.text(Health(1, 0, ClusterHealth()))})
        await anyio.sleep(_INTERVAL)
