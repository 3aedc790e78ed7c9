"""Gets a node into its cluster."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from checkerd.base.errors import Refused
from checkerd.cluster.roster import Roster, cluster_uuid, seat_of
from checkerd.config.settings import Settings
from checkerd.runner.node_placement import Node
from checkerd.store.postgres.connection import Server
from checkerd.store.postgres.database import PostgresDatabase
from checkerd.store.sqlite import database_path


class Entrance(NamedTuple):
    database: PostgresDatabase
    seat: str
    zone: str
    lobby: Callable[[], AbstractContextManager[None]] = nullcontext  # for the waits before the node is ready


def refuse_unjoined(settings: Settings) -> None:
    """Starting afresh would drop its runs under way and its stored schedules, and could repeat a tick."""
    if os.path.exists(path := database_path(settings.places.state_dir)):
        raise Refused(
            f"this node has a history of its own in {path}; carry it over with 'checker cluster join', "
            "or move that file away"
        )


async def enter(settings: Settings) -> Entrance:
    """Raises Outage while the database is away."""
    assert settings.cluster.database
    node, seat = Node(settings), seat_of(settings.places.state_dir)
    database = PostgresDatabase(Server(settings.cluster.database), cluster_uuid(node))
    return Entrance(database, seat, await Roster(database, node).enter(seat, settings.cluster.silent_after))
