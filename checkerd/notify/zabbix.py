"""Sets a Zabbix trapper item: 1 for a success, 0 for a failure or a missed run."""

import re
import socket
from typing import TypedDict

from zabbix_utils import ProcessingError, Sender

from checkerd.base.status import Status
from checkerd.notify.notice import DeliveryError, Notice
from checkerd.notify.zabbix_agent import read_config, wants_tls

_USUAL_PORT = 10051
# So that a few silent servers leave time for the one that answers.
_SILENCE_LIMIT = 5


class ZabbixDestination(TypedDict):
    host: str | None
    server: str | None
    agent_config: str


def deliver(destination: ZabbixDestination, notice: Notice) -> None:
    if notice.run["task_status"] == Status.RUNNING and notice.is_healthy:  # neither 1 nor 0 is true yet
        return
    agent = {} if destination["server"] else read_config(destination["agent_config"])
    if wants_tls(agent):
        raise DeliveryError(
            "the agent's config asks for TLS, which checkerd cannot speak to Zabbix; send to a local proxy"
        )
    host = destination["host"] or agent.get("Hostname", "").split(",")[0].strip() or socket.gethostname()
    servers = destination["server"] or agent.get("ServerActive") or agent.get("Server") or "127.0.0.1"
    problems = []
    # Commas part servers that each get the value, and semicolons the nodes of one server.
    for server in map(str.strip, servers.split(",")):
        if server and server not in notice.reached:
            try:
                _send(server, agent.get("SourceIP"), host, notice)
            except DeliveryError as error:
                problems.append(error)
            else:
                notice.reached.append(server)
    if problems:
        raise DeliveryError("; ".join(map(str, problems)), is_refusal=all(error.is_refusal for error in problems))
    if not notice.reached:
        raise DeliveryError(f"'{servers}' names no Zabbix server")


def _send(server: str, source_ip: str | None, host: str, notice: Notice) -> None:
    """Sends to the first node that answers, or raises DeliveryError."""
    # Not left to the library, which gives up on a node that has no route, and knows no IPv6 address.
    problem = ""
    for node in map(str.strip, server.split(";")):
        try:
            places = socket.getaddrinfo(*_address_of(node), type=socket.SOCK_STREAM)
        except OSError as error:
            places, problem = [], str(error)
        # IPv4 first, which is what an item's allowed hosts usually name.
        for family, *_, place in sorted(places, key=lambda place: place[0]):
            sender = Sender(timeout=_SILENCE_LIMIT, source_ip=source_ip or None, use_ipv6=family == socket.AF_INET6)
            target = sender.clusters[0].nodes[0]
            target.address, target.port = place[:2]
            try:
                answer = sender.send_value(host, notice.item, int(notice.is_healthy))
            except (OSError, ProcessingError) as error:
                problem = str(error)
                continue
            # Zabbix says "success" also when it has dropped the value.
            if answer.processed and not answer.failed:
                return
            advice = f"check that host '{host}' has the trapper item '{notice.item}', and allows this sender"
            raise DeliveryError(f"Zabbix at {node} dropped the value; {advice}", is_refusal=True)
    raise DeliveryError(f"cannot reach Zabbix at {server}: {problem}")


def _address_of(node: str) -> tuple[str, int]:
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]+)", node):
        return with_port[1].strip("[]"), int(with_port[2])
    return node.strip("[]"), _USUAL_PORT
