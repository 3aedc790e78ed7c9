"""A run's figures for a Prometheus Pushgateway, under the names that the textfile has."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from prometheus_client import CollectorRegistry, Gauge, pushadd_to_gateway

from checkerd.notify.http import post
from checkerd.notify.notice import Notice


def deliver(destination: Mapping[str, Any], notice: Notice) -> None:
    ended = datetime.fromisoformat(notice.run["updated_at"]).timestamp()
    figures = {
        "last_run_success": int(notice.is_good_news),
        "last_run_timestamp_seconds": ended,
        "last_run_duration_seconds": notice.run["duration_seconds"] or 0,
        # Left out after a failure, so that the gateway keeps the earlier one.
        **({"last_success_timestamp_seconds": ended} if notice.is_good_news else {}),
    }
    if notice.event == "start":
        figures = {"running_since_timestamp_seconds": ended}
    registry = CollectorRegistry()
    for name, value in figures.items():
        Gauge(f"checkerd_procedure_{name}", "Pushed by checkerd.", registry=registry).set(value)
    group = notice.job | {"instance": notice.run["worker_node"]}
    pushadd_to_gateway(destination["url"], "checkerd", registry, group, handler=_handler)


def _handler(
    url: str, method: str, timeout: float | None, headers: list[tuple[str, str]], data: bytes
) -> Callable[[], Any]:
    return lambda: post(url, data, dict(headers))
