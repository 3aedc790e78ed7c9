"""Runs one command at a time for its owner, in a small process that outlives that owner.

It listens on a socket. The first connection is the daemon that asked for it. When that one dies, the next
daemon connects, is told which call is running, and gets the run's lock back. It keeps that lock for as long as
processes live that it could not end.
"""

import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from checkerd.base.sockets import Channel
from checkerd.base.syscalls import become_subreaper, set_process_name
from checkerd.process import protocol
from checkerd.process.event_loop import EventLoop
from checkerd.process.local_execution import LocalExecution
from checkerd.process.process_tree import OUTPUT_READER_NAME, SUPERVISOR_NAME, Survivors, as_survivors
from checkerd.process.protocol import CommandSpec, CommandStop, FromSupervisor, KeptLock, Outcome, ToSupervisor
from checkerd.process.receipt import Receipt
from checkerd.process.spawn import NotStarted
from checkerd.process.ssh_execution import SshExecution
from checkerd.process.unstarted_tickets import UnstartedTickets

_SURVIVOR_POLL = 1.0


class Supervisor:
    def __init__(self, listener: socket.socket, receipts: str, *, outlives_owner: bool) -> None:
        become_subreaper()
        set_process_name(SUPERVISOR_NAME)
        self._listener = listener
        self._receipts = receipts
        self._unstarted = UnstartedTickets(receipts)
        self._outlives_owner = outlives_owner
        self._owner: Channel | None = None
        self._spec: CommandSpec | None = None
        self._lock: int | None = None
        self._kept_lock: KeptLock | None = None
        self._execution: LocalExecution | None = None
        self._stop_reason: CommandStop | None = None
        self._is_last_call = False
        self._loop = EventLoop()
        self._loop.on_signal(signal.SIGCHLD, self._reap)
        self._loop.on_signal(signal.SIGTERM, self._on_sigterm)
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            self._loop.on_signal(number, partial(self._stop_and_exit, "interrupted"))
        self._accept_owner()

    def serve(self) -> None:
        while self._spec or not self._is_last_call:
            if self._spec and "survivors" in self._spec:
                self._take_over(self._spec)
            elif self._spec:
                self._run_command(self._spec)
            else:
                self._loop.wait()
        self._disconnect()
        self._loop.discard(self._listener.fileno())
        self._listener.close()
        # A daemon that the command started would die of SIGPIPE if nobody read its output.
        set_process_name(OUTPUT_READER_NAME)
        self._loop.wait_until(lambda: not (self._execution and self._execution.has_open_output))

    def _run_command(self, spec: CommandSpec) -> None:
        receipt, outcome = None, Outcome()
        try:
            receipt = Receipt(f"{self._receipts}/{spec['id']}")
            if "slot" in spec:
                self._unstarted.remove(spec["slot"], spec["id"])
            kind = SshExecution if "remote" in spec else LocalExecution
            self._execution = kind(spec, self._loop, receipt.capture if spec["capture"] else None)
        except FileExistsError:
            outcome["stopped"] = "interrupted"
        except (NotStarted, OSError) as error:
            outcome["not_started"] = str(error)
        else:
            outcome = self._await_outcome(self._execution, receipt)
        if receipt:
            receipt.write({"outcome": outcome})
            receipt.close(sync=self._owner is None)  # an owner syncs the outcome itself, in its own commit
        if self._execution and self._execution.has_survivors():
            self._keep_lock(spec, outcome, self._execution.has_survivors)
            return
        self._close_lock()
        self._spec = self._stop_reason = None
        self._send({"outcome": outcome, "reusable": not self._is_last_call})

    def _take_over(self, spec: CommandSpec) -> None:
        """Keeps the lock for the processes that a killed supervisor left."""
        survivors = Survivors(spec["survivors"])
        self._keep_lock(spec, as_survivors(spec["survivors"]), lambda: bool(survivors.living()))

    def _keep_lock(self, spec: CommandSpec, outcome: Outcome, has_survivors: Callable[[], bool]) -> None:
        """Reports the outcome, and returns when the processes that could not be ended have gone."""
        checksum, text = protocol.call_checksum(spec), protocol.survivors_text(outcome)
        self._kept_lock = KeptLock(log_dir=spec["log_dir"], work=checksum, text=text)
        self._spec, self._is_last_call = None, True
        if self._lock is not None:
            names = ", ".join(outcome.get("survivor_names", ()))
            with suppress(OSError):  # for the runs that it keeps out
                os.pwrite(self._lock, f"processes of an earlier run that could not be ended: {names}\n".encode(), 0)
        self._send({"hold": self._kept_lock, "outcome": outcome, "reusable": False})
        while self._kept_lock and has_survivors():
            self._loop.wait_until(lambda: not self._kept_lock, _SURVIVOR_POLL)
        self._kept_lock = None
        self._close_lock()

    def _close_lock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _await_outcome(self, execution: LocalExecution, receipt: Receipt) -> Outcome:
        receipt.write({"traces": execution.fingerprint})
        if self._stop_reason:
            execution.stop(self._stop_reason)
        outcome = execution.finish()
        outcome["captured"] = receipt.captured
        if receipt.capture_error:
            outcome["capture_error"] = receipt.capture_error
        # What it left behind must not be taken for part of the next command's tree.
        self._is_last_call |= execution.has_children or execution.has_open_output
        return outcome

    def _accept_owner(self) -> None:
        self._owner = Channel(self._listener.accept()[0])
        self._loop.add(self._owner.socket.fileno(), self._receive)

    def _accept_next_owner(self) -> None:
        self._disconnect()
        self._accept_owner()
        if self._spec:
            self._send({"running": self._spec["id"]}, self._lock)
        elif self._kept_lock:
            self._send({"running": None, "hold": self._kept_lock}, self._lock)

    def _receive(self) -> None:
        assert self._owner
        try:
            messages: list[ToSupervisor] = self._owner.receive()
        except EOFError:
            self._on_owner_gone()
            return
        for message in messages:
            if "run" in message:
                self._spec, self._lock, self._execution = message["run"], self._owner.take_descriptor(), None
            elif self._spec and message.get("stop") == self._spec["id"]:
                self._stop("cancelled")

    def _on_owner_gone(self) -> None:
        self._disconnect()
        if not self._outlives_owner:
            self._stop_and_exit("cancelled")
        else:
            # Only now, so that a spec which the last owner sent as it died is known before the next one asks.
            self._is_last_call = True
            self._loop.add(self._listener.fileno(), self._accept_next_owner)

    def _disconnect(self) -> None:
        if self._owner:
            self._loop.discard(self._owner.socket.fileno())
            self._owner.socket.close()
            self._owner = None

    def _send(self, message: FromSupervisor, lock: int | None = None) -> None:
        if self._owner:
            with suppress(ConnectionError):
                self._owner.send(message, lock)

    def _on_sigterm(self) -> None:
        if self._execution:
            self._execution.may_have_had_sigterm = True
        self._stop_and_exit("interrupted")

    def _stop_and_exit(self, reason: CommandStop) -> None:
        self._is_last_call = True
        if reason == "interrupted":  # a shutdown must not wait for another host's processes
            self._kept_lock = None
        self._stop(reason)

    def _stop(self, reason: CommandStop) -> None:
        self._stop_reason = self._stop_reason or reason
        if self._execution:
            self._execution.stop(reason)

    def _reap(self) -> None:
        if self._execution:
            self._execution.reap()
