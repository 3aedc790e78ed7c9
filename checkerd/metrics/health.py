"""The metrics of the daemon itself."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from checkerd import __version__


class DaemonMetrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        Gauge("checkerd_build_info", "The version of checkerd.", ["version"], registry=registry).labels(
            __version__
        ).set(1)
        self._pending = Gauge("checkerd_notifications_pending", "Notifications not yet delivered.", registry=registry)
        self._heartbeat = Gauge(
            "checkerd_heartbeat_timestamp_seconds", "When the daemon last wrote this.", registry=registry
        )
        self._faults = Gauge(
            "checkerd_faults", "Faults of the daemon itself; checker status lists them.", registry=registry
        )

    def text(self, faults: int, notifications: int) -> bytes:
        self._heartbeat.set_to_current_time()
        self._faults.set(faults)
        self._pending.set(notifications)
        return generate_latest(self._registry)
