"""Makes a cluster's node wait if the database is away when it starts, and say so wherever it would be asked."""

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
from checkerd.daemon.active_faults import ActiveFaults
from checkerd.daemon.control_socket import ControlConnection
from checkerd.daemon.database_alert import FIRST_WAIT, tell_of_failed_start
from checkerd.daemon.sd_notify import SdNotifier
from checkerd.daemon.socket_listener import SocketListener
from checkerd.metrics.files import replace_files
from checkerd.metrics.health import ClusterHealth, Health, health_text
from checkerd.store.database import Outage
from checkerd.store.postgres.database import PostgresDatabase

_INTERVAL = 1.0
_ALERT_INTERVAL = 60.0
_WAITING = "checkerd waits for it, and starts nothing"


async def wait_for_cluster(settings: Settings) -> Entrance:
    refuse_unjoined(settings)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    faults, tell_at = ActiveFaults(), time.monotonic() + FIRST_WAIT
    with _reporting(settings, lambda: faults.current.get("database")):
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
    """Reports an outage and obeys signals while runs are resumed, when the daemon does neither yet."""
    faults = ActiveFaults()

    def fault() -> str | None:
        if outage := database.near.last_outage or database.outage:
            faults.report("start", f"{outage}; {_WAITING}")
        return faults.current.get("start")

    handlers = {number: signal.signal(number, signal.SIG_DFL) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        with _reporting(settings, fault):
            yield
        faults.report("start", None)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
            signal.siginterrupt(number, False)


@contextmanager
def _reporting(settings: Settings, fault: Callable[[], str | None]) -> Iterator[None]:
    """Reports `fault` to systemd, the control socket and Prometheus while the block runs.

    It ends without a wait, as an anyio task group could not: resumed runs must not go on before requests are obeyed.
    """

    def refuse() -> NoReturn:
        raise Outage(fault() or "checkerd is starting; try again")

    path = settings.places.control_socket
    listener = SocketListener(path, 0o660, operators_group(), lambda: ControlConnection(refuse), lambda _: None)
    reporter = asyncio.create_task(_report(settings, listener, fault))
    try:
        yield
    finally:
        reporter.cancel()
        listener.close()


async def _report(settings: Settings, listener: SocketListener, fault: Callable[[], str | None]) -> NoReturn:
    while not fault():
        await anyio.sleep(_INTERVAL / 10)
    places, notifier = settings.places, SdNotifier()
    listener.open()
    notifier.ready()  # or systemd would give up on it, and hold up the boot meanwhile
    while True:
        notifier.alive()
        notifier.status(fault() or "")
        with suppress(OSError):
            os.makedirs(places.textfile_dir, 0o755, exist_ok=True)
            replace_files(places.textfile_dir, {"checkerd.prom": health_text(Health(1, 0, ClusterHealth()))})
        await anyio.sleep(_INTERVAL)
