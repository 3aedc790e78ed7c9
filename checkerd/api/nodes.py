"""Defines the operations on this daemon and on the cluster's nodes."""

from typing import Literal, TypedDict

from checkerd.api.operation import Operation


class ClusterStatus(TypedDict):
    database: str
    database_up: bool
    holds_vip: bool
    silent_nodes: int


class DaemonStatus(TypedDict):
    version: str
    pid: int
    node: str
    node_uuid: str
    cluster: ClusterStatus | None
    started_at: str
    scheduler: str
    config: str
    procedures_dir: str
    procedures: int
    broken: list[str]
    schedules: int
    running: int
    pending: int
    commands: int
    notifications_pending: int
    faults: list[str]
    fault_parts: list[str]  # what each fault is in, such as "database" or "notifier"


class NodeName(TypedDict):
    name: str
    uuid: str


class NodeRecord(NodeName):
    state: Literal["up", "silent", "stopped"]
    aliases: list[str]
    is_this_node: bool
    holds_vip: bool
    version: str
    last_seen_at: str
    running: int
    pending: int
    faults: list[str]


class ShowStatus(Operation[DaemonStatus]):
    op = "status"


class Reload(Operation[DaemonStatus]):
    op = "reload"


class ListNodes(Operation[list[NodeRecord]]):
    op = "node.list"


class ForgetNode(Operation[NodeName]):
    op = "node.forget"
    node: str
