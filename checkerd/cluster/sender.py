"""Sends tasks to other nodes. Each is stored here first, so it waits out an outage and is queued once."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import anyio
import msgspec

from checkerd.api.tasks import StartTask
from checkerd.base.errors import NotFound, Outage, Refused
from checkerd.base.ids import new_task_id
from checkerd.base.status import Status, Trigger
from checkerd.base.stop import Stop, StopReason
from checkerd.cluster.background import Background
from checkerd.cluster.batches import Batches
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.endings import Endings, as_vanished
from checkerd.cluster.history_copier import HistoryCopier
from checkerd.cluster.queue import VIP, Cancel, cancelling, posting
from checkerd.cluster.roster import Roster
from checkerd.cluster.sent_tasks import SentTask, SentTasks
from checkerd.engine.secrets import Secrets
from checkerd.engine.start import Start
from checkerd.language.config import Config
from checkerd.language.model import Procedure
from checkerd.language.variables import public_values
from checkerd.process.secret_masking import MASK
from checkerd.runner.live_run import Run
from checkerd.runner.runner import MAX_LIVE_TASKS
from checkerd.runner.shared_resources import Resources
from checkerd.store.task import QueueEntry, Task

_FIRST_TIME = """
    INSERT INTO sendings SELECT * FROM unnest(%(sendings)s::text[], %(ids)s::text[]) ON CONFLICT DO NOTHING
    RETURNING task
"""
_FORGET = "DELETE FROM sendings WHERE id = ANY(%(spent)s::text[])"


class Sender:
    def __init__(
        self,
        resources: Resources,
        live: dict[str, Run],
        database: SharedDatabase,
        sent: SentTasks,
        roster: Roster,
        copier: HistoryCopier,
        endings: Endings,
        background: Background,
    ) -> None:
        self._resources = resources
        self._live = live
        self._database = database
        self._sent = sent
        self._roster = roster
        self._copier = copier
        self._endings = endings
        self._background = background
        self._spent: list[str] = []  # sendings that the database can forget
        self._first_tries: dict[str, anyio.Event] = {}
        self._posts = Batches(self._post)

    def resume(self) -> None:
        for sent in self._sent.by_id.values():
            self._background.start("tasks for other nodes", partial(self._follow, sent))

    async def destination_of(self, config: Config, wanted: str | None) -> str | None:
        """Returns the name of the node that a task belongs on, or None for a VIP that is elsewhere. Raises Refused."""
        node = self._resources.node
        if config.run_on_vip and not config.run_on_node:
            if wanted:
                raise Refused("its run-on-vip sends it to the node that holds the VIP; leave out --node")
            return node.name if node.holds_vip else None
        name = await self._name_of(config.run_on_node or wanted or node.name)
        if config.run_on_node and wanted and (await self._name_of(wanted)).lower() != name.lower():
            raise Refused(f"its run-on-node sends it to '{name}', so it cannot run on '{wanted}'; leave out --node")
        return name

    def new_task(self, name: str, procedure: Procedure | None, trigger: Trigger, origin: StartTask) -> Task:
        """Returns a task to send. With no `procedure`, this node does not have the file."""
        if len(self._sent.by_id) >= MAX_LIVE_TASKS:
            raise Refused(f"{MAX_LIVE_TASKS} tasks for other nodes have not ended; cancel some, or try again later")
        config = procedure.config if procedure else Config()
        task = Task.stand_in(name, Status.PENDING, trigger, "", uuid=origin.task_id or new_task_id())
        task.seq, task.steps_total = self._resources.history.next_seq(), procedure.main_count if procedure else 0
        task.parent, task.requested_by = origin.parent, origin.who
        task.run_on_node, task.run_on_vip = config.run_on_node, config.run_on_vip
        return task

    def pack(self, task: Task, procedure: Procedure | None, start: Start) -> None:
        """Gives the task its values. Raises Refused if they are wrong, or are secret and there is no key."""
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
        if shown != values and not self._resources.store.vault.is_shared:
            why = (
                "a value is secret" if procedure else f"without the file of '{task.name}' here, any value may be secret"
            )
            raise Refused(f"{why}, and cannot go to another node until every node has the same cluster.key")
        task.values = shown
        task.sealed = self._resources.seal(task.name, Start(values, secrets.lines)) if shown != values else None

    def send(self, task: Task, node: str | None, delay: float | None = None) -> None:
        """Queues the task after the commit that stores it. With no `delay`, the procedure's own applies."""
        task.node, task.is_copy = node or "", True
        task.queue_entry = QueueEntry(VIP, delay and time.time() + delay, sender=self._database.node)
        self._sent.put(sent := SentTask(task, node))
        self._sent.posted.discard(task.uuid)
        if parent := self._live.get(task.parent or ""):
            parent.task.has_sent = True
            parent.checkpoints.task_changed()
        self._first_tries[task.uuid] = anyio.Event()
        self._background.start("tasks for other nodes", partial(self._follow, sent))

    async def await_first_try(self, task_id: str) -> None:
        if tried := self._first_tries.get(task_id):
            await tried.wait()

    def cancel(self, task_id: str, stop: Stop, *, force: bool) -> None:
        """Stores a cancel for a task that this node sent, and forwards it after the next commit."""
        sent = self._sent.by_id[task_id]
        if sent.task.finished is None and not (sent.cancel and sent.cancel.force >= force):
            sent.cancel = Cancel(stop.error, force)
            self._sent.put(sent)
            self._background.start("cancels", partial(self._deliver, sent))

    def children_of(self, parent: Run, task_ids: Sequence[str]) -> list[SentTask]:
        """Returns those of these tasks that the parent has sent, and that are not known to have ended."""
        found = filter(None, map(self._sent.by_id.get, task_ids))
        return [sent for sent in found if sent.task.parent == parent.task.uuid and sent.task.finished is None]

    async def _name_of(self, name_or_uuid: str) -> str:
        with suppress(Outage):  # it is looked up again when the task is queued
            return (await self._roster.find(name_or_uuid)).name
        return name_or_uuid

    async def _follow(self, sent: SentTask) -> None:
        """Queues the task and waits for its end. The record then stays for as long as its parent could ask for it."""
        task_id = sent.task.uuid
        await self._deliver(sent)
        while sent.task.finished is None:
            task = await self._endings.news_of(task_id) or as_vanished(sent.task)
            if self._sent.by_id.get(task_id) is not sent:  # it came back here, and was passed on again
                self._spent.append(sent.sending)
                return
            if task.finished is not None:
                sent.task = task
        if parent := self._live.get(sent.task.parent or ""):
            self._sent.put(sent)
            await parent.ended.wait()
        if self._sent.by_id.get(task_id) is sent:
            self._sent.remove(task_id)
        self._resources.store.after_commit(partial(self._spent.append, sent.sending))

    async def _deliver(self, sent: SentTask) -> None:
        await self._resources.store.commit()
        try:
            await self._posts.ask(sent.task.uuid)
        finally:
            if tried := self._first_tries.pop(sent.task.uuid, None):
                tried.set()

    async def _post(self, task_ids: list[str]) -> dict[str, None]:
        """Queues the tasks unless that was done before, with any cancel, so that no node sees one without the other."""
        known = list(filter(None, map(self._sent.by_id.get, task_ids)))
        queued, sendings, cancels = [], [], []
        for sent in known:
            if sent.task.finished is None and (entry := sent.task.queue_entry):
                queued.append(msgspec.structs.replace(sent.task, queue_entry=await self._addressed(entry, sent.node)))
                sendings.append(sent.sending)
                cancels += cancelling(sent.task.uuid, sent.cancel) if sent.cancel else []
        if queued:
            spent, self._spent = self._spent, []
            await self._copier.flush(
                posting(queued, (_FIRST_TIME, {"sendings": sendings})), *cancels, (_FORGET, {"spent": spent})
            )
        self._sent.posted.update(sent.task.uuid for sent in known if self._sent.by_id.get(sent.task.uuid) is sent)
        return {}

    async def _addressed(self, entry: QueueEntry, node: str | None) -> QueueEntry:
        """Returns the entry with its destination. A task for an unknown node comes back here to be recorded."""
        try:
            return msgspec.structs.replace(entry, destination=(await self._roster.find(node)).uuid if node else VIP)
        except NotFound as error:
            return QueueEntry(self._database.node, ending=(Status.ERROR, Stop(StopReason.REFUSED, str(error)).error))
