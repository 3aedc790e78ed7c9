"""Renders the metrics of the daemon itself."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from checkerd import __version__


class ClusterHealth(NamedTuple):
    is_up: bool = False
    holds_vip: bool = False
    silent_nodes: int = 0
    waiting_since: float | None = None


class Health(NamedTuple):
    faults: int
    notifications: int
    cluster: ClusterHealth | None = None


def health_text(health: Health) -> bytes:
    registry = CollectorRegistry()
    build = Gauge("checkerd_build_info", "The version of checkerd.", ["version"], registry=registry)
    build.labels(__version__).set(1)
    for name, meaning, value in _gauges(health):
        Gauge(f"checkerd_{name}", meaning, registry=registry).set(value)
    return generate_latest(registry)


def _gauges(health: Health) -> Iterator[tuple[str, str, float]]:
    yield "notifications_pending", "Notifications not yet delivered.", health.notifications
    yield "heartbeat_timestamp_seconds", "When the daemon last wrote this.", time.time()
    yield "faults", "Faults of the daemon itself; checker status lists them.", health.faults
    if cluster := health.cluster:
        yield "cluster_database_up", "1 if this node reaches the cluster's database.", cluster.is_up
    if cluster and cluster.is_up:
        yield "cluster_holds_vip", "1 if this node holds the VIP, or the lease that stands for it.", cluster.holds_vip
        yield "cluster_silent_nodes", "Other nodes that have not been heard from.", cluster.silent_nodes
        if cluster.waiting_since:
            meaning = "When the oldest task that no node has taken was made."
            yield "cluster_waiting_since_timestamp_seconds", meaning, cluster.waiting_since
