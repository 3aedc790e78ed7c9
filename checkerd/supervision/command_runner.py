"""Runs each ticket's command at most once, and finds its outcome wherever that is."""

import asyncio
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import count

import anyio

from checkerd.base.ids import new_task_id
from checkerd.base.syscalls import boot_id
from checkerd.engine.runtime import Ticket
from checkerd.process import receipt
from checkerd.process.process_tree import as_survivors, kill_leftovers
from checkerd.process.protocol import CommandSpec, Outcome, call_checksum
from checkerd.process.unstarted_tickets import SLOTS, UnstartedTickets
from checkerd.supervision.fork_server_client import ForkServerClient
from checkerd.supervision.pool import Assignment, Pool

_TRIES_FOR_A_SUPERVISOR = 3


class CommandRunner:
    """Runs calls through supervisors, at most `limit` at once."""

    def __init__(
        self, folder: str, make_fork_server: Callable[[str], ForkServerClient], limit: Callable[[], int]
    ) -> None:
        self._receipts = f"{folder}/receipts"
        self._had_receipts = os.path.isdir(self._receipts)
        self._unstarted = UnstartedTickets(self._receipts)
        self._slots = (number % SLOTS for number in count())
        for path in (self._receipts, f"{folder}/supervisors"):
            os.makedirs(path, 0o700, exist_ok=True)
        self.pool = Pool(f"{folder}/supervisors", make_fork_server(self._receipts), limit)
        self._assignments: dict[str, Assignment] = {}

    async def adopt(self, tickets: Collection[Ticket]) -> dict[str, int]:
        """Takes over what an earlier daemon left running, and returns the locks that supervisors hold.

        Each is under its call's id, or under its run's log folder if it is held for processes that could not be ended.
        """
        in_use, call_ids = {ticket.slot for ticket in tickets}, {ticket.id for ticket in tickets}
        if len(in_use) < SLOTS:
            self._slots = (slot for slot in self._slots if slot not in in_use)
        locks: dict[str, int] = {}
        for supervisor, assignment in (await self.pool.adopt()).items():
            call_id, kept_lock = supervisor.call_id, supervisor.kept_lock
            lock = supervisor.greeted.result() if supervisor.greeted.done() else None
            name = call_id or (kept_lock["log_dir"] if kept_lock else "")
            if lock is not None and locks.setdefault(name, lock) != lock:
                os.close(lock)
            if call_id:
                self._assignments[call_id] = assignment
        for call_id in os.listdir(self._receipts):
            if call_id not in call_ids and call_id not in self._assignments:
                self.forget(call_id)
        return locks

    def new_ticket(self) -> Ticket:
        call_id, slot = new_task_id(), next(self._slots)
        self._unstarted.add(slot, call_id)
        return Ticket(call_id, boot_id(), slot=slot)

    def is_running(self, ticket: Ticket) -> bool:
        return ticket.id in self._assignments

    def all_wait_for_slots(self, tickets: Collection[Ticket]) -> bool:
        """Returns whether some of these calls wait for room under the limit, and none is under way."""
        assignments = [self._assignments[ticket.id] for ticket in tickets if ticket.id in self._assignments]
        return bool(assignments) and not any(each.supervisor for each in assignments)

    def may_have_begun(self, ticket: Ticket) -> bool:
        return self.is_running(ticket) or not self._is_unstarted(ticket)

    def survivors_of(self, log_dir: str | None) -> list[str]:
        """Returns a sentence for each command of that run which has processes that could not be ended, and live."""
        return [kept_lock["text"] for kept_lock in self.pool.kept_locks_of(log_dir)]

    async def outcome(self, spec: CommandSpec, ticket: Ticket, lock: int | None, *, resumed: bool) -> Outcome:
        """Runs the command unless it has begun, and returns its outcome. If cancelled, it goes on until `stop`."""
        if resumed and (outcome := await self._await_outcome(ticket, spec, lock)):
            return outcome
        for kept_lock in self.pool.kept_locks_of(spec["log_dir"]):
            if kept_lock["work"] == call_checksum(spec):
                return {"not_started": f"its last attempt is not over; {kept_lock['text']}"}
        if ticket.slot is not None:
            spec["slot"] = ticket.slot
        for _ in range(_TRIES_FOR_A_SUPERVISOR):
            await anyio.lowlevel.checkpoint_if_cancelled()
            self._assignments[ticket.id] = assignment = Assignment(spec, lock)
            self.pool.submit(assignment)
            if outcome := await self._await_outcome(ticket):
                return outcome
        return {"not_started": "no supervisor could be started; check the limits on processes and memory"}

    async def stop(self, tickets: Collection[Ticket]) -> list[Outcome | None]:
        """Ends the commands' process trees, and returns their outcomes, with None for one that never started."""
        for ticket in tickets:
            if assignment := self._assignments.get(ticket.id):
                self.pool.stop(assignment)
        return [await self._await_outcome(ticket) for ticket in tickets]

    def captured(self, call_id: str, outcome: Outcome) -> bytes:
        size = outcome.get("captured")
        return receipt.read_captured(f"{self._receipts}/{call_id}", size) if size else b""

    def forget(self, call_id: str) -> None:
        """Deletes the receipt, which is safe only once its outcome is stored."""
        with suppress(OSError):
            os.unlink(f"{self._receipts}/{call_id}")

    async def _await_outcome(
        self, ticket: Ticket, spec: CommandSpec | None = None, lock: int | None = None
    ) -> Outcome | None:
        """Returns the outcome from the supervisor or the receipt, and None only on proof that it never started."""
        if assignment := self._assignments.get(ticket.id):
            outcome = await asyncio.shield(assignment.ended)
            del self._assignments[ticket.id]
            if outcome:
                return outcome
            if assignment.spec:
                spec, lock = assignment.spec, assignment.lock
        header = receipt.read_header(f"{self._receipts}/{ticket.id}")
        if "outcome" in header:
            return header["outcome"]
        if not (assignment and ticket.slot is None) and self._is_unstarted(ticket):
            return None
        outcome = {"stopped": "interrupted"}
        if self._is_ours(ticket):
            with anyio.CancelScope(shield=True):
                pids = await anyio.to_thread.run_sync(kill_leftovers, ticket.id, header.get("traces"))
                outcome.update(as_survivors(pids))
                if pids and spec:
                    self.pool.start(holder := Assignment({**spec, "survivors": list(pids)}, lock))
                    await holder.ended
        return outcome

    def _is_unstarted(self, ticket: Ticket) -> bool:
        # Neither file is synced, so after a reboot they prove nothing.
        if not self._is_ours(ticket) or os.path.exists(f"{self._receipts}/{ticket.id}"):
            return False
        if ticket.slot is None:  # stored before an upgrade, when a missing receipt was the only sign
            return self._had_receipts
        return self._unstarted.has(ticket.slot, ticket.id)

    def _is_ours(self, ticket: Ticket) -> bool:
        return ticket.boot.startswith(boot_id())  # in a ticket of 0.2.0 in a cluster, more follows
