"""A small process that looks after one command at a time for its owner, and outlives that owner.

It listens on a socket. The first connection is the daemon that asked for it. When that one dies, the next
daemon connects, is told which call is running, and gets the run's lock back. It keeps that lock for as long as
processes live that it could not end.
"""

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from checkerd.base.sockets import Channel
from checkerd.base.syscalls import become_subreaper, set_process_name
from checkerd.process.event_loop import EventLoop
from checkerd.process.local_execution import Execution
from checkerd.process.lock_kept_for_survivors import Hold, hold_for
from checkerd.process.process_tree import LINGERING_NAME, SUPERVISOR_NAME, Survivors, as_survivors
from checkerd.process.protocol import CommandSpec, CommandStop, Outcome
from checkerd.process.receipt import Receipt
from checkerd.process.spawn import NotStarted
from checkerd.process.ssh_execution import SshExecution
from checkerd.process.unstarted_tickets import Unstarted

_SURVIVOR_POLL = 1.0


class Supervisor:
    def __init__(self, listener: socket.socket, receipts: str, *, outlives_owner: bool) -> None:
        become_subreaper()
        set_process_name(SUPERVISOR_NAME)
        self._listener = listener
        self._receipts = receipts
        self._unstarted = Unstarted(receipts)
        self._outlives_owner = outlives_owner
        self._owner: Channel | None = None
        self._spec: CommandSpec | None = None
        self._lock: int | None = None
        self._hold: Hold | None = None
        self._execution: Execution | None = None
        self._stop_reason: CommandStop | None = None
        self._is_last_call = False
        self._is_orphan = False
        self._loop = EventLoop()
        self._loop.on_signal(signal.SIGCHLD, self._reap)
        self._loop.on_signal(signal.SIGTERM, self._shut_down)
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
            self._loop.on_signal(number, partial(self._retire, "interrupted"))
        self._accept_owner()

    def serve(self) -> None:
        while self._spec or not self._is_last_call:
            if self._spec and "survivors" in self._spec:
                self._take_over(self._spec)
            elif self._spec:
                self._carry_out(self._spec)
            else:
                self._loop.wait()
        self._let_go_of_owner()
        if self._is_orphan:
            self._loop.remove(self._listener.fileno())
        self._listener.close()
        # A daemon that the command started would die of SIGPIPE if nobody read its output.
        set_process_name(LINGERING_NAME)
        while self._execution and self._execution.has_open_output:
            self._loop.wait()

    def _carry_out(self, spec: CommandSpec) -> None:
        receipt, outcome = None, Outcome()
        try:
            receipt = Receipt(f"{self._receipts}/{spec['id']}")
            if "slot" in spec:
                self._unstarted.remove(spec["slot"], spec["id"])
            kind = SshExecution if "remote" in spec else Execution
            self._execution = kind(spec, self._loop, receipt.capture if spec["capture"] else None)
        except FileExistsError:
            outcome["stopped"] = "interrupted"
        except (NotStarted, OSError) as error:
            outcome["not_started"] = str(error)
        else:
            outcome = self._see_through(self._execution, receipt)
        if receipt:
            # With a full disk the owner still hears the outcome. It syncs it itself, in its own commit.
            with suppress(OSError):
                receipt.write({"outcome": outcome})
            with suppress(OSError):
                receipt.restore()
            with suppress(OSError):
                receipt.close(sync=self._owner is None)
        if self._execution and self._execution.has_survivors():
            self._hold_lock(spec, outcome, self._execution.has_survivors)
            return
        self._close_lock()
        self._spec = self._stop_reason = None
        self._tell({"outcome": outcome, "reusable": not self._is_last_call})

    def _take_over(self, spec: CommandSpec) -> None:
        survivors = Survivors(spec["survivors"])
        self._hold_lock(spec, as_survivors(spec["survivors"]), lambda: bool(survivors.living()))

    def _hold_lock(self, spec: CommandSpec, outcome: Outcome, has_survivors: Callable[[], bool]) -> None:
        """Reports the outcome, and returns when the processes that could not be ended have gone."""
        self._spec, self._hold, self._is_last_call = None, hold_for(spec, outcome), True
        if self._lock is not None:
            names = ", ".join(outcome.get("survivor_names", ()))
            with suppress(OSError):  # for the runs that it keeps out
                os.pwrite(self._lock, f"processes of an earlier run that could not be ended: {names}\n".encode(), 0)
        self._tell({"hold": self._hold, "outcome": outcome, "reusable": False})
        while self._hold and has_survivors():
            next_look = time.monotonic() + _SURVIVOR_POLL
            while self._hold and (left := next_look - time.monotonic()) > 0:
                self._loop.wait(left)
        self._hold = None
        self._close_lock()

    def _close_lock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _see_through(self, execution: Execution, receipt: Receipt) -> Outcome:
        with suppress(OSError):
            receipt.write({"traces": execution.traces})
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
        self._loop.add(self._owner.socket.fileno(), self._hear_owner)

    def _accept_heir(self) -> None:
        self._let_go_of_owner()
        self._accept_owner()
        locks = [] if self._lock is None else [self._lock]
        if self._spec:
            self._tell({"running": self._spec["id"]}, locks)
        elif self._hold:
            self._tell({"running": None, "hold": self._hold}, locks)

    def _hear_owner(self) -> None:
        assert self._owner
        try:
            messages = self._owner.receive()
        except EOFError:
            self._lose_owner()
            return
        for message in messages:
            if "run" in message:
                self._spec, self._lock, self._execution = message["run"], self._owner.take_descriptor(), None
            elif self._spec and message.get("stop") == self._spec["id"]:
                self._stop("cancelled")

    def _lose_owner(self) -> None:
        self._let_go_of_owner()
        if not self._outlives_owner:
            self._retire("cancelled")
        elif not self._is_orphan:
            # Only now, so that a spec which the last owner sent as it died is known before the heir asks.
            self._is_orphan = self._is_last_call = True
            self._loop.add(self._listener.fileno(), self._accept_heir)

    def _let_go_of_owner(self) -> None:
        if self._owner:
            self._loop.remove(self._owner.socket.fileno())
            self._owner.socket.close()
            self._owner = None

    def _tell(self, message: object, descriptors: list[int] | None = None) -> None:
        if self._owner:
            with suppress(ConnectionError):
                self._owner.send(message, descriptors or ())

    def _shut_down(self) -> None:
        if self._execution:
            self._execution.may_have_had_sigterm = True
        self._retire("interrupted")

    def _retire(self, reason: CommandStop) -> None:
        self._is_last_call = True
        if reason == "interrupted":  # a shutdown must not wait for another host's processes
            self._hold = None
        self._stop(reason)

    def _stop(self, reason: CommandStop) -> None:
        self._stop_reason = self._stop_reason or reason
        if self._execution:
            self._execution.stop(reason)

    def _reap(self) -> None:
        if self._execution:
            self._execution.reap()
