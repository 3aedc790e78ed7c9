"""One command from start to outcome, in a process that is its subreaper."""

import math
import os
import signal
import time
from collections.abc import Callable

from checkerd.process import tree
from checkerd.process.kernel import memory_file
from checkerd.process.logfile import LogFile
from checkerd.process.marker import MarkerSearch
from checkerd.process.order import QUOTED_STDOUT, Order, Outcome, StopReason, has_succeeded
from checkerd.process.receipt import Traces
from checkerd.process.rewriter import Rewriter
from checkerd.process.runfolder import STREAMS
from checkerd.process.spawn import spawn
from checkerd.process.stream import Stream
from checkerd.process.watch import Watch

# Time for a `| tee` left behind to finish. A daemon never closes the pipe, so this is all it gets.
_LAST_OUTPUT_WAIT = 0.25
# Children of sudo, and processes stuck in the kernel, outlive SIGKILL.
SIGKILL_WAIT = 5.0
_STOP_POLL = 0.1
_SCANS = 20


class Execution:
    """Raises NotStarted. The owner of `watch` calls `reap` on SIGCHLD."""

    def __init__(self, order: Order, watch: Watch, capture: Callable[[bytes], None] | None) -> None:
        self._order = order
        self._watch = watch
        self._outcome: Outcome = {"cpu_seconds": 0.0, "max_rss_bytes": 0}
        self._only_session: int | None = None
        self._has_exited = False
        self.has_children = True
        self._streams = self._open_stream("stdout"), self._open_stream("stderr")
        self._marker = MarkerSearch(order["marker"]) if "marker" in order else None
        self._streams[0].readers = [read for read in (capture, self._marker.feed if self._marker else None) if read]
        self._began = time.monotonic()
        before = time.clock_gettime(time.CLOCK_BOOTTIME)
        try:
            self._pid = self._start(self._streams[0].inlet, self._streams[1].inlet)
        except BaseException:
            for stream in self._streams:
                stream.close()
            raise
        finally:
            for stream in self._streams:
                os.close(stream.inlet)
        started = before, time.clock_gettime(time.CLOCK_BOOTTIME)
        self.traces = Traces(pid=self._pid, started=started, pipes=[stream.inode for stream in self._streams])

    @property
    def has_open_output(self) -> bool:
        return self._streams[0].is_open or self._streams[1].is_open

    def stop(self, reason: StopReason) -> None:
        """Has the whole tree ended, unless the command has already exited."""
        # At shutdown the command gets SIGTERM when we do, and may have exited 0 from its trap by now.
        if "status" not in self._outcome or reason == "interrupted":
            self._outcome.setdefault("stopped", reason)

    def pass_on(self, number: int) -> None:
        if "status" not in self._outcome:
            tree.send(-self._pid, number)

    def reap(self) -> None:
        try:
            while (ended := os.wait4(-1, os.WNOHANG))[0]:
                pid, status, usage = ended
                self._outcome["cpu_seconds"] += usage.ru_utime + usage.ru_stime
                self._outcome["max_rss_bytes"] = max(self._outcome["max_rss_bytes"], usage.ru_maxrss * 1024)
                if pid == self._pid:
                    self._has_exited = True
                    self._outcome.setdefault("status", os.waitstatus_to_exitcode(status))
        except ChildProcessError:
            self.has_children = False

    def finish(self) -> Outcome:
        """Returns when the command has exited, not when its output ends: it may have started a daemon."""
        self._wait_for_exit()
        self._wind_down()
        outcome = self._outcome
        outcome["ended_at"] = time.monotonic()
        outcome["seconds"] = outcome["ended_at"] - self._began
        for name, stream in zip(STREAMS, self._streams, strict=True):
            stream.flush()
            stream.readers = []
            if stream.log:
                stream.log.trim()
                if stream.log.size:
                    outcome.setdefault("log_sizes", {})[name] = stream.log.size
                if stream.log.error:
                    outcome["log_error"] = stream.log.error
        outcome["is_accepted"] = self._is_accepted()
        if self._marker and not self._marker.is_found:
            outcome["lacks_marker"] = True
        if not has_succeeded(outcome):
            outcome["stdout_tail"] = self._streams[0].tail[-QUOTED_STDOUT:].decode(errors="replace").strip()
            outcome["stderr_tail"] = self._streams[1].tail.decode(errors="replace").strip()
        return outcome

    def _open_stream(self, name: str) -> Stream:
        order, log, masking = self._order, None, None
        if not (name == "stdout" and order.get("hides_stdout")):
            log = LogFile(f"{order['log_dir']}/{name}", order["max_log_size"])
        if secrets := order.get("secrets"):
            from checkerd.process.masking import Masker

            masking = Masker(secrets).rewriter()
        return Stream(self._watch, log, self._framing(), masking)

    def _framing(self) -> Rewriter | None:
        return None

    def _start(self, stdout: int, stderr: int) -> int:
        if "request" in self._order:
            from checkerd.process.http import fork_request

            return fork_request(self._order, stdout, stderr)
        if "stdin" not in self._order:
            return spawn(self._order, stdout, stderr)
        # A file in memory, which needs no feeding and leaves no secret on a disk.
        with open(memory_file(b"stdin"), "w+b") as stdin:
            stdin.write(os.fsencode(self._order["stdin"]))
            stdin.seek(0)
            return spawn(self._order, stdout, stderr, stdin.fileno())

    def _is_accepted(self) -> bool:
        return self._outcome.get("status") in self._order.get("exit_codes", (0,))

    def _wind_down(self) -> None:
        if "stopped" in self._outcome:
            self._end_tree()
        self._take_last_output()
        if not self._is_accepted() and "stopped" not in self._outcome:
            # Its workers would overlap the next attempt. What left its session is a daemon, and meant to stay.
            self._only_session = self._pid
            self._end_tree()

    def _wait_for_exit(self) -> None:
        own_limit = self._began + (self._order["timeout"] or math.inf)
        limit = min(own_limit, self._order["deadline"] or math.inf)
        while "status" not in self._outcome and "stopped" not in self._outcome:
            left = limit - time.monotonic()
            self._watch.wait(left)
            if left <= 0:
                self.stop("timeout" if limit == own_limit else "deadline")

    def _end_tree(self) -> None:
        kill_at = time.monotonic() + self._order["kill_after"]
        processes = self._descendants()
        terminated = {process.pid for process in processes}
        _signal_groups(processes, signal.SIGTERM, signal.SIGCONT)
        while processes and (left := kill_at - time.monotonic()) > 0:
            self._wait_for_children(min(left, _STOP_POLL))
            # One that made a new group just as the signal went out has missed it, and shows up as an orphan.
            for process in (processes := self._descendants()):
                if process.parent == os.getpid() and process.pid not in terminated:
                    terminated.add(process.pid)
                    tree.send(process.pid, signal.SIGTERM, signal.SIGCONT)
        while processes and time.monotonic() < kill_at + SIGKILL_WAIT:
            _signal_groups(processes, signal.SIGKILL)
            self._wait_for_children(_STOP_POLL)
            processes = self._descendants()
        if processes:
            self._outcome["survivors"] = len(processes)

    def _wait_for_children(self, seconds: float) -> None:
        self._wait_until(lambda: not self.has_children, seconds)

    def _wait_until(self, condition: Callable[[], bool], seconds: float) -> None:
        until = time.monotonic() + seconds
        while not condition() and (left := until - time.monotonic()) > 0:
            self._watch.wait(left)

    def _take_last_output(self) -> None:
        until = time.monotonic() + _LAST_OUTPUT_WAIT
        # A read empties the pipe, so what the command itself wrote is taken in the first round.
        while self.has_open_output:
            left = until - time.monotonic()
            self._watch.wait(left)
            if left <= 0:
                break

    def _descendants(self) -> list[tree.Process]:
        # A scan can miss a process that forks and exits meanwhile; only having no child at all is proof.
        for _ in range(_SCANS):
            self.reap()
            if not self.has_children:
                break
            if found := tree.descendants([os.getpid()], tree.living_processes()):
                return [process for process in found if self._only_session in (None, process.session)]
        return []


def _signal_groups(processes: list[tree.Process], *signals: int) -> None:
    # By group, which a fork cannot outrun. They are all the command's own, since it leads a new session.
    for group in {process.group for process in processes}:
        tree.send(-group, *signals)
