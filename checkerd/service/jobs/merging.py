"""Works out one job's status in a cluster from its status on each node that has it."""

import msgspec

from checkerd.health.states import Finding, State
from checkerd.service.jobs.status import JobStatus


def merged(by_node: dict[str, JobStatus]) -> JobStatus:
    """Returns one status with the findings of every node, and the first node's description."""
    everywhere = list(by_node.values())
    placed = [each for each in everywhere if each.is_placed]
    # Any node can make a placed job's tick, so the furthest on is right.
    next_runs = [max(each.next_run for each in _present(placed))] if placed else []
    findings = _of_the_cluster(placed)
    is_paused = any(each.state == State.PAUSED for each in findings)
    is_tick_excused = is_paused or any(not (each.is_away or each.is_elsewhere) for each in placed)
    for node, each in by_node.items():
        findings += _of_node(node, each, is_tick_excused=is_tick_excused)
    return msgspec.structs.replace(
        everywhere[0],
        tags=tuple(dict.fromkeys(tag for each in everywhere for tag in each.tags)),
        searchable=" ".join({each.searchable for each in everywhere}),
        next_run=min(next_runs + [each.next_run for each in everywhere if not each.is_placed]),
        last_run=max(everywhere, key=_last_end).last_run,
        findings=findings,
        is_running=any(each.is_running for each in everywhere),
        error=next((each.error for each in everywhere if each.error), None),
        is_elsewhere=all(each.is_elsewhere for each in everywhere),
    )


def _of_the_cluster(placed: list[JobStatus]) -> list[Finding]:
    """Returns a placed job's failures and pause, from the node whose copy is the most current."""
    if not placed:
        return []
    latest = max(placed, key=lambda each: (_last_end(each), not each.is_away))
    failing = [each for each in latest.findings if each.state == State.FAILING]
    return failing + [each for each in _present(placed)[0].findings if each.state == State.PAUSED]


def _of_node(node: str, own: JobStatus, *, is_tick_excused: bool) -> list[Finding]:
    """Returns the node's own findings. If it is away, a placed job's tick is excused by a pause or another node."""
    left_out = set[State]()
    if own.is_placed:
        left_out = {State.FAILING, State.PAUSED}
        if own.is_away and is_tick_excused:
            left_out.add(State.OVERDUE)
    return [each._replace(node=node) for each in own.findings if each.state not in left_out]


def _present(statuses: list[JobStatus]) -> list[JobStatus]:
    return [each for each in statuses if not each.is_away] or statuses


def _last_end(each: JobStatus) -> float:
    return each.last_run["finished"] if each.last_run else 0
