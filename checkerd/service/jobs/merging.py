"""Works out one job's status in a cluster from its status on each node that has it."""

import msgspec

from checkerd.service.jobs.status import STATES, JobStatus


def settled(by_node: dict[str, JobStatus]) -> dict[str, JobStatus]:
    """A placed job has one record for the cluster. Each node has a copy, and that of a node that is away goes stale."""
    placed = [job_status for job_status in by_node.values() if job_status.is_placed]
    if len(placed) < 2:
        return by_node
    latest = max(placed, key=_last_end)
    present = [job_status for job_status in placed if not job_status.is_away] or placed
    # Any node can make its tick, so it is overdue only if all of them are.
    next_run = max(job_status.next_run for job_status in present)
    shared = {"failing"} if latest.failures else set()
    shared |= {"paused"}.intersection(present[0].lasting_states)

    def as_agreed(job_status: JobStatus) -> JobStatus:
        states = {*job_status.lasting_states} - {"failing", "paused"} | shared
        return msgspec.structs.replace(
            job_status,
            lasting_states=tuple(filter(states.__contains__, STATES)),
            next_run=next_run,
            last_run=latest.last_run,
            failures=latest.failures,
        )

    return {node: as_agreed(job_status) if job_status.is_placed else job_status for node, job_status in by_node.items()}


def merged(by_node: dict[str, JobStatus]) -> JobStatus:
    """The worst of each. The first node's file describes it."""
    first, *others = everywhere = list(settled(by_node).values())
    if all(job_status == first for job_status in others):
        return first
    states = {state for job_status in everywhere for state in job_status.lasting_states}
    failures = {run["task"]: run for job_status in everywhere for run in job_status.failures}
    return msgspec.structs.replace(
        first,
        tags=tuple(dict.fromkeys(tag for job_status in everywhere for tag in job_status.tags)),
        searchable=" ".join({job_status.searchable for job_status in everywhere}),
        lasting_states=tuple(filter(states.__contains__, STATES)),
        stuck_at=min(job_status.stuck_at for job_status in everywhere),
        next_run=min(job_status.next_run for job_status in everywhere),
        last_run=max(everywhere, key=_last_end).last_run,
        failures=list(failures.values()),
        error=next((job_status.error for job_status in everywhere if job_status.error), None),
        approval=next((job_status.approval for job_status in everywhere if job_status.approval), None),
    )


def nodes_by_state(by_node: dict[str, JobStatus], now: float, failed_on: str | None) -> dict[str, list[str]]:
    """A state that a placed job has in the cluster as a whole names no node."""
    nodes: dict[str, list[str]] = {}
    for node, job_status in sorted(settled(by_node).items()):
        for state in job_status.states(now):
            if not (job_status.is_placed and state in ("failing", "overdue", "paused")):
                nodes.setdefault(state, []).append(node)
    return ({"failing": [failed_on]} if failed_on else {}) | nodes


def _last_end(job_status: JobStatus) -> float:
    return job_status.last_run["finished"] if job_status.last_run else 0
