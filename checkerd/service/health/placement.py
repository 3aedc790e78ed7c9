"""Tells which procedures are this node's to judge."""

from collections.abc import Callable

from checkerd.language.config import Config
from checkerd.runner.shared_resources import Resources


class Placement:
    """Answers as of its last look at each placement, since finding out who has the VIP is slow.

    `is_cut_off` says whether the cluster's database is away. No other node is then known to have the lease.
    """

    def __init__(self, resources: Resources, is_cut_off: Callable[[], bool]) -> None:
        self._resources = resources
        self._is_cut_off = is_cut_off
        self._is_elsewhere: dict[tuple[str | None, bool], bool] = {}

    def is_elsewhere(self, config: Config) -> bool:
        if not config.is_placed:
            return False
        if (keys := (config.run_on_node, config.run_on_vip)) not in self._is_elsewhere:
            self._is_elsewhere[keys] = self._resources.node.objection(*keys) is not None
        return self._is_elsewhere[keys]

    def look(self) -> bool:
        """Looks again, and returns whether any answer has changed."""
        node, before = self._resources.node, self._is_elsewhere
        if not (self._is_cut_off() and not node.vip):
            self._is_elsewhere = {keys: node.objection(*keys) is not None for keys in before}
        return self._is_elsewhere != before
