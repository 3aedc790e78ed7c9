"""Says which tasks need the cluster, and what this node knows of their procedures."""

from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.runner.node_placement import Node
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import Task


def needs_cluster(task: Task, config: Config | None, node: Node) -> bool:
    """Returns whether the task came through the queue, or holds a cluster lock or the lease. Any other is local."""
    return (
        task.was_queued or bool(task.lock and config and config.has_cluster_lock) or (task.run_on_vip and not node.vip)
    )


def procedure_of(resources: Resources, name: str) -> Procedure | None:
    """Returns the version in force, if this node has the procedure."""
    return resources.catalog.find(name).procedure if resources.catalog.has(name) else None


def config_of(resources: Resources, name: str) -> Config | None:
    return procedure.config if (procedure := procedure_of(resources, name)) else None
