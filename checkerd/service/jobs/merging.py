"""Works out one job's status in a cluster from its status on each node that has it."""

import msgspec

from checkerd.service.jobs.status import STATES, JobStatus


def reconciled(by_node: dict[str, JobStatus]) -> dict[str, JobStatus]:
    """Gives every node's copy of a placed job the latest state, since that of a node that is away goes stale."""
    placed = [each for each in by_node.values() if each.is_placed]
    if len(placed) < 2:
        return by_node
    latest = max(placed, key=_last_end)
    present = [each for each in placed if not each.is_away] or placed
    # Any node can make its tick, so it is overdue only if all of them are.
    next_run = max(each.next_run for each in present)
    shared = {"failing"} if latest.failures else set()
    shared |= {"paused"}.intersection(present[0].lasting_states)

    def as_agreed(each: JobStatus) -> JobStatus:
        states = {*each.lasting_states} - {"failing", "paused"} | shared
        return msgspec.structs.replace(
            each,
            lasting_states=tuple(filter(states.__contains__, STATES)),
            next_run=next_run,
            last_run=latest.last_run,
            failures=latest.failures,
        )

    return {node: as_agreed(each) if each.is_placed else each for node, each in by_node.items()}


def merged(by_node: dict[str, JobStatus]) -> JobStatus:
    """Returns one status with the worst of each node's, and the first node's description."""
    first, *others = everywhere = list(reconciled(by_node).values())
    if all(each == first for each in others):
        return first
    states = {state for each in everywhere for state in each.lasting_states}
    failures = {run["task"]: run for each in everywhere for run in each.failures}
    return msgspec.structs.replace(
        first,
        tags=tuple(dict.fromkeys(tag for each in everywhere for tag in each.tags)),
        searchable=" ".join({each.searchable for each in everywhere}),
        lasting_states=tuple(filter(states.__contains__, STATES)),
        stuck_at=min(each.stuck_at for each in everywhere),
        next_run=min(each.next_run for each in everywhere),
        last_run=max(everywhere, key=_last_end).last_run,
        failures=list(failures.values()),
        error=next((each.error for each in everywhere if each.error), None),
        approval=next((each.approval for each in everywhere if each.approval), None),
    )


def nodes_by_state(by_node: dict[str, JobStatus], now: float, failed_on: str | None) -> dict[str, list[str]]:
    """Returns the nodes in each state. A state that a placed job has in the cluster as a whole names no node."""
    nodes: dict[str, list[str]] = {}
    for node, each in sorted(reconciled(by_node).items()):
        for state in each.states(now):
            if not (each.is_placed and state in ("failing", "overdue", "paused")):
                nodes.setdefault(state, []).append(node)
    return ({"failing": [failed_on]} if failed_on else {}) | nodes


def _last_end(each: JobStatus) -> float:
    return each.last_run["finished"] if each.last_run else 0
