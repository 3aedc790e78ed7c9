"""Keeps one connection to PostgreSQL, and makes it again whenever it breaks."""

import asyncio
import logging
import math
import os
import re
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from checkerd.base.errors import Outage, Refused
from checkerd.store.database import Row

# Parameters go by name, and `node` is always this node's uuid.
Statement = tuple[str, Mapping[str, Any]]

_OLDEST_VERSION = 12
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
_KEEPALIVES = """
    SET tcp_user_timeout = '10s'; SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2;
    SET tcp_keepalives_count = 3
"""
# Each transaction makes its own settings and prepares nothing, since a pooler may give it any session.
_SETTINGS = """
    SELECT set_config('search_path', 'checkerd', true), set_config('DateStyle', 'ISO', true),
        set_config('jit', 'off', true), set_config('random_page_cost', '1.1', true),
        set_config('lock_timeout', '2s', true), set_config('idle_in_transaction_session_timeout', '10s', true),
        CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END
"""
# Broken connections, a server that is shutting down or has become a standby, and transactions that gave way.
_TRANSIENT_STATES = ("08", "57", "25", "40", "55P03")
# It would print each failed transaction a second time, and not in the log's format.
logging.getLogger("psycopg").setLevel(logging.ERROR)


class Unfit(Outage):
    """Says that the server is of a kind that checkerd cannot use."""

    exit_status = 2


class Server:
    """Holds the options from a database's URL. They may include a password, so only `name` is shown."""

    def __init__(self, url: str) -> None:
        try:
            self.options: dict[str, Any] = _OPTIONS | conninfo_to_dict(url) | {"client_encoding": "UTF8"}
        except psycopg.Error:
            raise Refused(
                "cluster.database is not a URL that PostgreSQL reads; percent-encode any of @ : / ? % in its password"
            ) from None
        # After an unencoded @ or / the rest of a password passes for the host, the port or the database's name.
        if re.match(r"\w+://[^@/]*[@/][^?]*@", url):
            raise Refused("cluster.database has an @ out of place; in its password, write @ as %40 and / as %2F")
        self.name = f"the database '{self.options.get('dbname', '')}' at {self.options.get('host', 'this host')}"


class Connection:
    """Sends transactions to the server, one after another, from a thread of its own.

    A failure raises Outage. While `outage` says why, nothing is tried. If it `is_fenced`, a transaction that was
    abandoned with its connection cannot commit after a later one.
    """

    def __init__(
        self,
        server: Server,
        node: str,
        *set_up: str,
        outage: Callable[[], str | None] = lambda: None,
        is_fenced: bool = False,
    ) -> None:
        self.server = server
        self._outage = outage
        self._node = node
        self._set_up = set_up
        self._link: psycopg.Connection[Row] | None = None
        self._thread = ThreadPoolExecutor(1, "postgres")
        self._is_hung_up = False
        self._is_fenced = is_fenced
        self.number = 0  # it goes up with each connection
        self.busy_since = math.inf

    async def ask(self, sql: str, **parameters: Any) -> list[Row]:
        return await self.transact((sql, parameters))

    async def transact(self, *statements: Statement) -> list[Row]:
        """Runs statements that are safe to repeat in one transaction and round trip. Returns the last one's rows."""
        if outage := self._outage():
            raise Outage(outage)
        # Not anyio's threads: after a cancel, those would let the next statements in while these still run.
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._perform, statements)

    def fileno(self) -> int:
        assert self._link
        return self._link.fileno()

    def notices(self) -> list[str]:
        """Returns the payloads that have come, without waiting. Call it while no statement is under way."""
        assert self._link
        try:
            return [notice.payload for notice in self._link.notifies(timeout=0)]
        except psycopg.Error:
            self._close()
            raise Outage(f"the connection to {self.server.name} broke") from None

    def hang_up(self) -> None:
        """Frees a thread that waits for a server which has frozen."""
        self._is_hung_up = True
        with suppress(OSError, psycopg.Error):
            if link := self._link:
                with socket.socket(fileno=os.dup(link.fileno())) as end:
                    end.shutdown(socket.SHUT_RDWR)

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._close)

    def _close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def _perform(self, statements: Sequence[Statement]) -> list[Row]:
        was_open, self._is_hung_up = self._link is not None, False
        if not was_open and (outage := self._outage()):
            raise Outage(outage)  # or each of those in line would wait out a connection attempt of its own
        try:
            self.busy_since = time.monotonic()
            return self._send(self._link or self._connect(), statements)
        except psycopg.Error as error:
            self._close()
            state, said = error.sqlstate, " ".join((error.diag.message_primary or str(error)).split())
            if not (state.startswith(_TRANSIENT_STATES) if state else isinstance(error, psycopg.OperationalError)):
                advice = "; checkerd's user must own it" * isinstance(error, psycopg.errors.InsufficientPrivilege)
                raise Outage(f"{self.server.name} refused: {said}{advice}") from None
            if self._is_hung_up or not was_open:
                said = "it does not answer" if self._is_hung_up else said
                raise Outage(f"cannot reach {self.server.name}: {said}") from None
        finally:
            self.busy_since = math.inf
        return self._perform(statements)  # it may have broken long ago, and the server be back

    def _connect(self) -> psycopg.Connection[Row]:
        link = self._link = psycopg.connect(autocommit=True, prepare_threshold=None, **self.server.options)
        if problem := unfitness_of(link.info):
            self._close()
            raise Unfit(f"{self.server.name} {problem}")
        link.execute(";".join((_KEEPALIVES, *self._set_up)))
        self.number += 1
        return link

    def _send(self, link: psycopg.Connection[Row], statements: Sequence[Statement]) -> list[Row]:
        fence = [("SELECT fence(%(node)s, %(number)s)", {"number": self.number})] if self._is_fenced else []
        with link.pipeline():
            link.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            link.execute(_SETTINGS)
            *_, last = [
                link.execute(sql, {"node": self._node, **parameters}) for sql, parameters in (*fence, *statements)
            ]
            link.execute("COMMIT")
        return last.fetchall() if last.description else []


def as_text(text: str) -> str:
    """Returns the text without what PostgreSQL cannot hold."""
    return text.encode(errors="replace").decode().replace("\0", "")


def unfitness_of(server: psycopg.ConnectionInfo) -> str | None:
    if server.server_version < _OLDEST_VERSION * 10_000:
        return f"is PostgreSQL {server.parameter_status('server_version')}; checkerd needs {_OLDEST_VERSION} or later"
    # In any other, one character that it lacks would keep a node's history out.
    if (encoding := server.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        return f"is in {encoding}; make it with: createdb --encoding UTF8 --template template0"
    return None
