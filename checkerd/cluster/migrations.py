"""Brings the cluster's database up to date, once no node that needs the old format is up."""

import anyio

from checkerd.base.errors import Refused
from checkerd.cluster.connection import Connection
from checkerd.cluster.formats import MIGRATIONS

ONE_NODE_AT_A_TIME = "SELECT pg_advisory_xact_lock(hashtext('checkerd'))"
_POLL_INTERVAL = 0.2


async def is_up_to_date(connection: Connection) -> bool:
    """Returns whether the database has this version's format. Raises Refused if it has a later one."""
    return await format_of(connection) == len(MIGRATIONS)


async def migrate(connection: Connection) -> None:
    """Applies the migrations that are missing, in one transaction. Several nodes may do it at once."""
    if 0 < await format_of(connection) < len(MIGRATIONS):
        await _await_stop_of_others(connection)
    # Each is checked for under the lock, since another node may have been first.
    steps = "".join(
        f"INSERT INTO formats VALUES ({number}) ON CONFLICT DO NOTHING; IF FOUND THEN EXECUTE $f$ {script} $f$; END IF;"
        for number, script in enumerate(MIGRATIONS, start=1)
    )
    script = f"""
        DO $all$ BEGIN
            IF to_regnamespace('checkerd') IS NULL THEN CREATE SCHEMA checkerd; END IF;
            CREATE TABLE IF NOT EXISTS formats (number INTEGER PRIMARY KEY);
            {steps}
        END $all$
    """
    # Format 1 reads the node from a setting.
    settings = "SELECT set_config('lock_timeout', '0', true), set_config('checkerd.node', %(node)s, true)"
    await connection.transact((settings, {}), (ONE_NODE_AT_A_TIME, {}), (script, {}))


async def _await_stop_of_others(connection: Connection) -> None:
    """Returns once no node that needs the old format is up. Raises Refused as soon as one is heard from."""
    sql = """
        SELECT name, version, extract(epoch FROM seen_at) FROM nodes
        WHERE uuid <> %(node)s AND NOT is_stopped AND silent_at > now()
    """
    first_seen: dict[str, object] = {}
    while (rows := await connection.ask(sql)) and not await is_up_to_date(connection):
        for name, version, seen_at in rows:
            if first_seen.setdefault(name, seen_at) != seen_at:
                raise Refused(
                    f"the node '{name}' still runs an earlier checkerd ({version}), which cannot share a cluster "
                    "with this one; stop or upgrade checkerd on every node"
                )
        await anyio.sleep(_POLL_INTERVAL)


async def format_of(connection: Connection) -> int:
    if not await connection.ask("SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('checkerd', 'formats')"):
        return 0
    found: int = (await connection.ask("SELECT COALESCE(max(number), 0) FROM formats"))[0][0]
    if found > len(MIGRATIONS):
        raise Refused(
            f"{connection.server.name} has format {found}, and this checkerd reads formats up to {len(MIGRATIONS)}; "
            "install the checkerd that the other nodes have"
        )
    return found
