"""Finds out what every page says of the cluster."""

import math
import time

from checkerd.api.nodes import ClusterStatus, DaemonStatus
from checkerd.web.access import Denied
from checkerd.web.api import Api

# A node joins a cluster only by a restart, so a lone one is seldom asked.
_LONE_FOR = 30.0


class ClusterStatusCache:
    def __init__(self) -> None:
        self._lone_until = -math.inf
        self.node: str | None = None  # this one, if it is in a cluster

    def note(self, status: DaemonStatus) -> ClusterStatus | None:
        cluster = status.get("cluster")
        self.node = status["node"] if cluster else None
        self._lone_until = -math.inf if cluster else time.monotonic() + _LONE_FOR
        return cluster

    def cluster(self, api: Api) -> ClusterStatus | None:
        try:
            return None if time.monotonic() < self._lone_until else self.note(api.status())
        except Denied:  # a token for some procedures only
            return None
