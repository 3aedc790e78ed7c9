"""Checks this node's place in its cluster, and the other nodes. It says nothing on a lone node."""

from collections.abc import Iterator
from shlex import quote

from checkerd.api.nodes import ListNodes, NodeRecord
from checkerd.cluster.identity import cluster_uuid
from checkerd.tools.doctor.findings import Finding
from checkerd.tools.doctor.host import Host


def check_cluster(host: Host) -> Iterator[Finding]:
    cluster, settings = host.status and host.status.get("cluster"), host.settings
    if cluster and cluster["database_up"]:
        nodes = host.ask(ListNodes())
        yield from _check_nodes(nodes)
        yield from _check_placement(host, nodes)
        yield Finding("ok", f"{len(nodes)} up, on {cluster['database']}")
    elif cluster:
        yield Finding("unchecked", "the other nodes are known only through the database, which is away")
    elif settings and settings.cluster.database and host.status:
        yield Finding("fault", "cluster.database is set, and the daemon was started without it", "restart checkerd")
    elif settings and settings.cluster.database:
        yield Finding("unchecked", "the database and the other nodes are known only to a daemon that answers")


def _check_nodes(nodes: list[NodeRecord]) -> Iterator[Finding]:
    own = next(node for node in nodes if node["is_this_node"])
    for node in (node for node in nodes if node is not own):
        name = node["name"]
        if node["state"] != "up":
            tasks = node["running"] + node["pending"]
            problem = f"the node '{name}' has been {node['state']} since {node['last_seen_at']}"
            yield Finding(
                "fault" if node["state"] == "silent" else "warning",
                problem + f"; tasks that wait for it: {tasks}" * bool(tasks),
                f"run 'checker doctor' there; if it is gone for good: checker node forget {quote(name)}",
            )
            continue
        for fault in node["faults"]:
            yield Finding("warning", f"the node '{name}' has a fault: {fault}", "run 'checker doctor' there")
        if node["version"] != own["version"]:
            problem = f"the node '{name}' is version {node['version']}, and this one {own['version']}"
            yield Finding("warning", problem, "install one version on all nodes")


def _check_placement(host: Host, nodes: list[NodeRecord]) -> Iterator[Finding]:
    known = {name for node in nodes for name in (node["uuid"], node["name"].lower(), *node["aliases"])}
    is_vip_held = any(node["holds_vip"] and node["state"] == "up" for node in nodes)
    # A lease that nobody holds is taken within seconds.
    vip = host.settings and host.settings.cluster.vip
    for name, entry in (host.entries or {}).items():
        if not entry.procedure:
            continue
        if (wanted := entry.procedure.config.run_on_node) and known.isdisjoint((wanted.lower(), cluster_uuid(wanted))):
            problem = f"run-on-node asks for '{wanted}', which is not in the cluster, so every run is refused"
            yield Finding("fault", problem, "name one from 'checker node list', or start checkerd there", (name,))
        if entry.procedure.config.run_on_vip and vip and not is_vip_held:
            problem = f"no node that is up holds the VIP {vip}, so run-on-vip tasks wait"
            yield Finding("fault", problem, "check keepalived, or whatever assigns it, and cluster.vip", (name,))
