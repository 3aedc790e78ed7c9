"""Where a task is to run, and how its values travel there."""

import time
from typing import TYPE_CHECKING

from checkerd.api.tasks import StartTask
from checkerd.base.errors import Refused
from checkerd.base.ids import new_task_id
from checkerd.base.status import Status, Trigger
from checkerd.cluster.roster import Peer, Roster
from checkerd.engine.secrets import Secrets
from checkerd.engine.start import Start
from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.language.variables import public_values
from checkerd.process.secret_masking import MASK
from checkerd.runner.runner import MAX_DEPTH
from checkerd.store.task import VIP, QueueEntry, Task

if TYPE_CHECKING:
    from checkerd.cluster.runner import ClusterRunner

VIP_HOLDER = Peer(VIP, "")


async def destination_of(runner: "ClusterRunner", roster: Roster, config: Config, wanted: str | None) -> Peer:
    """`wanted` is the node that was asked for, if one was."""
    node = runner.resources.node
    if config.run_on_node:
        peer = await roster.find(config.run_on_node)
        if wanted and await roster.find(wanted) != peer:
            raise Refused(
                f"its run-on-node sends it to '{peer.name}', so it cannot run on '{wanted}'; leave out --node"
            )
        return peer
    if config.run_on_vip and wanted:
        raise Refused("its run-on-vip sends it to the node that holds the VIP; leave out --node")
    return VIP_HOLDER if config.run_on_vip and not node.holds_vip else await roster.find(wanted or node.name)


def address_of(peer: Peer, config: Config) -> Peer:
    """In the queue it is the VIP's even if this node holds that, or it would wait for this node should that die."""
    return VIP_HOLDER if config.run_on_vip and not config.run_on_node else peer


async def task_to_post(
    runner: "ClusterRunner", name: str, procedure: Procedure | None, trigger: Trigger, peer: Peer, origin: StartTask
) -> Task:
    """With no `procedure`, this node does not have the file."""
    ancestor, now = origin.parent, time.time()
    for _ in range(MAX_DEPTH):
        if not (ancestor and (task := await runner.task(ancestor)) and task.finished is None):
            break
        ancestor = task.parent
    else:
        raise Refused(f"sub-procedures are nested {MAX_DEPTH} deep; does '{name}' start itself?")
    config = procedure.config if procedure else Config()
    peer = address_of(peer, config)
    return Task(
        seq=runner.resources.history.next_seq(),
        uuid=origin.task_id or new_task_id(),
        name=name,
        status=Status.PENDING,
        trigger=trigger,
        node=peer.name,
        steps_total=procedure.main_count if procedure else 0,
        created=now,
        updated=now,
        parent=origin.parent,
        requested_by=origin.who,
        run_on_node=config.run_on_node,
        run_on_vip=config.run_on_vip,
        posting=QueueEntry(peer.uuid),
    )


def pack(runner: "ClusterRunner", task: Task, procedure: Procedure | None, start: Start, posting: QueueEntry) -> None:
    """Refused if the values are wrong, or hold a secret that the other node could not open."""
    secrets = Secrets(Secrets(start.secrets).found_in(list(start.values.values())))
    if procedure:
        declared, converted = procedure.variables, public_values(procedure.variables, start.values)
        values = {
            name: converted[name]
            for name in start.values
            if not (declared[name].is_secret and converted[name] == declared[name].default)
        }
        shown = secrets.mask_variables(declared, values)
    else:
        values, shown = dict(start.values), dict.fromkeys(start.values, MASK)
    has_secrets = shown != values
    if has_secrets and posting.destination != runner.database.node and not runner.resources.store.vault.is_shared:
        why = "a value is secret" if procedure else f"without the file of '{task.name}' here, any value may be secret"
        raise Refused(f"{why}, and cannot go to another node until every node has the same cluster.key")
    task.values, task.posting = shown, posting
    task.sealed = runner.seal(Start(values, secrets.lines)) if has_secrets else None
