"""Keeps one connection to PostgreSQL, and makes it again whenever it breaks."""

import asyncio
import logging
import os
import re
import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from checkerd.store.database import Outage, Row, Statement, StoreError

# So that each end notices within seconds when the other is cut off. The URL may set others.
_OPTIONS = {
    "application_name": "checkerd",
    "target_session_attrs": "read-write",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
    "tcp_user_timeout": "10000",
}
_SESSION = """
    SET search_path = checkerd; SET default_transaction_isolation = 'read committed'; SET jit = off;
    SET random_page_cost = 1.1; SET lock_timeout = '2s';
    SET idle_in_transaction_session_timeout = '10s'; SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
# Broken connections, a server that is shutting down or has become a standby, and transactions that gave way.
_TRANSIENT_STATES = ("08", "57", "25", "40", "55P03")
# It would print each failed transaction a second time, and not in the log's format.
logging.getLogger("psycopg").setLevel(logging.ERROR)


class Server:
    """Holds the options from a database's URL. They may include a password, so only `name` is shown."""

    def __init__(self, url: str) -> None:
        try:
            self.options: dict[str, Any] = _OPTIONS | conninfo_to_dict(url)
        except psycopg.Error:
            raise StoreError(
                "cluster.database is not a URL that PostgreSQL reads; percent-encode any of @ : / ? % in its password"
            ) from None
        # After an unencoded @ or / the rest of a password passes for the host, the port or the database's name.
        if re.match(r"\w+://[^@/]*[@/][^?]*@", url):
            raise StoreError("cluster.database has an @ out of place; in its password, write @ as %40 and / as %2F")
        self.name = f"the database '{self.options.get('dbname', '')}' at {self.options.get('host', 'this host')}"


class Connection:
    """Sends statements to the server. `run` and `transact` take turns in a thread of its own; `perform` blocks."""

    def __init__(
        self, server: Server, node: str, *set_up: str, outage: Callable[[], str | None] = lambda: None
    ) -> None:
        self._outage = outage
        self._server = server
        self._node = node
        self._set_up = set_up
        self._link: psycopg.Connection[Row] | None = None
        self._thread = ThreadPoolExecutor(1, "postgres")
        self._is_hung_up = False
        self.times_connected = 0
        self.last_outage: str | None = None

    async def run(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return await self.transact((sql, parameters))

    async def transact(self, *statements: Statement) -> list[Row]:
        # Not anyio's threads: after a cancel, those would let the next statements in while these still run.
        return await asyncio.get_running_loop().run_in_executor(self._thread, self.perform, statements)

    def perform(self, statements: Sequence[Statement]) -> list[Row]:
        """Runs statements that are safe to repeat in one transaction and round trip. Returns the last one's rows."""
        was_open, self._is_hung_up = self._link is not None, False
        if not was_open and (outage := self._outage()):
            raise Outage(outage)  # or each of those in line would wait out a connection attempt of its own
        try:
            return self._send(self._link or self._connect(), statements)
        except psycopg.Error as error:
            self.close()
            state, said = error.sqlstate, " ".join((error.diag.message_primary or str(error)).split())
            if not (state.startswith(_TRANSIENT_STATES) if state else isinstance(error, psycopg.OperationalError)):
                raise StoreError(f"{self._server.name} refused: {said}") from None
            if self._is_hung_up or not was_open:
                said = "it does not answer" if self._is_hung_up else said
                self.last_outage = f"cannot reach {self._server.name}: {said}"
                raise Outage(self.last_outage) from None
        return self.perform(statements)  # it may have broken long ago, and the server be back

    def fileno(self) -> int:
        assert self._link
        return self._link.fileno()

    def notices(self) -> list[str]:
        """Returns the payloads that have come, without waiting. Call it while no statement is under way."""
        assert self._link
        try:
            return [notice.payload for notice in self._link.notifies(timeout=0)]
        except psycopg.Error:
            self.close()
            raise Outage(f"the connection to {self._server.name} broke") from None

    def hang_up(self) -> None:
        """Frees a thread that waits for a server which has frozen."""
        self._is_hung_up = True
        with suppress(OSError, psycopg.Error):
            if link := self._link:
                with socket.socket(fileno=os.dup(link.fileno())) as end:
                    end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def _connect(self) -> psycopg.Connection[Row]:
        options: dict[str, Any] = self._server.options | {"client_encoding": "UTF8"}
        link = self._link = psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **options)
        link.execute(";".join((_SESSION, *self._set_up)))
        link.execute("SELECT set_config('checkerd.node', $1, false)", [self._node])
        self.times_connected += 1
        return link

    @staticmethod
    def _send(link: psycopg.Connection[Row], statements: Sequence[Statement]) -> list[Row]:
        if len(statements) == 1:
            last = link.execute(_in_dialect(statements[0][0]), statements[0][1] or None)
        else:
            with link.pipeline():
                link.execute("BEGIN")
                *_, last = [link.execute(_in_dialect(sql), parameters) for sql, parameters in statements]
                link.execute("COMMIT")
        return last.fetchall() if last.description else []


@lru_cache(maxsize=512)
def _in_dialect(sql: str) -> str:
    """Returns SQLite's SQL as PostgreSQL's. A bare ? takes the number after the highest so far."""
    highest = 0

    def numbered(mark: re.Match[str]) -> str:
        nonlocal highest
        number = int(mark[1] or highest + 1)
        highest = max(highest, number)
        return f"${number}"

    return re.sub(r"\?([0-9]*)", numbered, re.sub(r" INDEXED BY \w+", "", sql))
