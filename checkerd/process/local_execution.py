"""Runs one command on this host from start to outcome, in a process that is its subreaper."""

import math
import os
import signal
import time
from collections.abc import Callable

from checkerd.base.run_folder import STREAMS
from checkerd.base.syscalls import memory_file, time_since_boot
from checkerd.process import process_tree
from checkerd.process.event_loop import EventLoop
from checkerd.process.log_file import LogFile
from checkerd.process.marker_line import MarkerSearch
from checkerd.process.output_pipe import OutputPipe
from checkerd.process.protocol import QUOTED_STDOUT, CommandSpec, CommandStop, Outcome, has_succeeded
from checkerd.process.spawn import spawn
from checkerd.process.stream_replace import StreamReplacer

# A daemon never closes the pipe, so this is all that it gets.
_LAST_OUTPUT_WAIT = 0.25
_STOP_POLL = 0.1
_SCANS = 20


class LocalExecution:
    """Starts the command, or raises NotStarted. The owner of `loop` must call `reap` on SIGCHLD."""

    def __init__(self, spec: CommandSpec, loop: EventLoop, capture: Callable[[bytes], None] | None) -> None:
        self._spec = spec
        self._loop = loop
        self._outcome: Outcome = {"cpu_seconds": 0.0, "max_rss_bytes": 0}
        self._only_session: int | None = None
        self._has_exited = self._is_told_to_stop = False
        self.has_children = True
        self.may_have_had_sigterm = False
        self.survivors: process_tree.Survivors | None = None
        self._pipes = self._stdout, self._stderr = self._open_pipe("stdout"), self._open_pipe("stderr")
        self._marker = MarkerSearch(spec["marker"]) if "marker" in spec else None
        self._stdout.readers = [read for read in (capture, self._marker.feed if self._marker else None) if read]
        self._held_stderr = None
        if spec.get("hides_stdout"):
            from checkerd.process.secret_fetch_stderr import SecretFetchStderr  # here, to spare the wrapper's start-up

            self._held_stderr = SecretFetchStderr(is_request="request" in spec)
            self._stdout.readers.append(self._held_stderr.take_stdout)
            self._stdout.sink, self._stderr.sink = None, self._held_stderr.take_stderr
        self._began_monotonic = time.monotonic()
        self._own_limit = self._began_monotonic + (spec["timeout"] or math.inf)
        self._limit = min(self._own_limit, spec["deadline"] or math.inf)
        before = time_since_boot()
        try:
            self._pid = self._start(self._stdout.write_end, self._stderr.write_end)
        except BaseException:
            for pipe in self._pipes:
                pipe.close()
            raise
        finally:
            for pipe in self._pipes:
                os.close(pipe.write_end)
        started, inodes = (before, time_since_boot()), [pipe.inode for pipe in self._pipes]
        self.fingerprint = process_tree.TreeFingerprint(pid=self._pid, started=started, pipes=inodes)

    @property
    def has_open_output(self) -> bool:
        return self._stdout.is_open or self._stderr.is_open

    def has_survivors(self) -> bool:
        """Returns whether a process that could not be ended is still running."""
        return bool(self.survivors and self.survivors.living())

    def stop(self, reason: CommandStop) -> None:
        """Has the whole tree ended, unless the command has already exited."""
        self._is_told_to_stop = True
        # At shutdown the command gets SIGTERM when we do, and may have exited 0 from its trap by now.
        if "status" not in self._outcome or reason == "interrupted":
            self._outcome.setdefault("stopped", reason)

    def pass_on(self, number: int) -> None:
        if "status" not in self._outcome:
            process_tree.send(-self._pid, number)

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
        """Returns the outcome when the command has exited, not when its output ends: it may have started a daemon."""
        self._wait_for_exit()
        self._clean_up()
        outcome = self._outcome
        outcome["ended_at"] = time.monotonic()
        outcome["seconds"] = outcome["ended_at"] - self._began_monotonic
        for pipe in self._pipes:
            pipe.flush()
            pipe.readers = []
        outcome["is_accepted"] = self._is_accepted()
        if self._marker and not self._marker.is_found:
            outcome["lacks_marker"] = True
        if self._held_stderr:
            shown = self._held_stderr.shown_stderr(has_failed=not has_succeeded(outcome))
            self._stderr.log_instead(f"{shown}\n".encode() if shown else b"")
        for name, pipe in zip(STREAMS, self._pipes, strict=True):
            pipe.log.trim()
            if pipe.log.size:
                outcome.setdefault("log_sizes", {})[name] = pipe.log.size
            if pipe.log.error:
                outcome["log_error"] = pipe.log.error
        if not has_succeeded(outcome):
            outcome["stdout_tail"] = self._stdout.tail[-QUOTED_STDOUT:].decode(errors="replace").strip()
            outcome["stderr_tail"] = self._stderr.tail.decode(errors="replace").strip()
        return outcome

    def _open_pipe(self, name: str) -> OutputPipe:
        spec, masking = self._spec, None
        log = LogFile(f"{spec['log_dir']}/{name}", spec["max_log_size"])
        if secrets := spec.get("secrets"):
            from checkerd.process.secret_masking import Masker

            masking = Masker(secrets).stream_masker()
        return OutputPipe(self._loop, log, self._framing(), masking)

    def _framing(self) -> StreamReplacer | None:
        return None

    def _start(self, stdout: int, stderr: int) -> int:
        if "request" in self._spec:
            from checkerd.process.http_command import fork_request

            return fork_request(self._spec, stdout, stderr)
        if "stdin" not in self._spec:
            return spawn(self._spec, stdout, stderr)
        # A file in memory, which needs no feeding and leaves no secret on a disk.
        with open(memory_file(b"stdin"), "w+b") as stdin:
            stdin.write(os.fsencode(self._spec["stdin"]))
            stdin.seek(0)
            return spawn(self._spec, stdout, stderr, stdin.fileno())

    def _is_accepted(self) -> bool:
        return self._outcome.get("status") in self._spec.get("exit_codes", (0,))

    def _clean_up(self) -> None:
        if "stopped" in self._outcome:
            self._end_tree()
        self._take_last_output()
        if self.has_open_output and "stopped" not in self._outcome:
            self._wait_for_filters()
        if not self._is_accepted() and "stopped" not in self._outcome:
            # Its workers would overlap the next attempt. What left its session is a daemon, and meant to stay.
            self._only_session = self._pid
            self._end_tree()

    def _wait_for_exit(self) -> None:
        while "status" not in self._outcome and "stopped" not in self._outcome:
            left = self._limit - time.monotonic()
            self._loop.wait(left)
            if left <= 0:
                self.stop("timeout" if self._limit == self._own_limit else "deadline")

    def _wait_for_filters(self) -> None:
        """Waits while filters of the command's own are still printing its output."""
        from checkerd.process.output_filter_processes import WITH_INPUT_CLOSED, WITH_INPUT_OPEN, find_filters

        began = last_read = time.monotonic()
        least_unread = math.inf
        while self.has_open_output and (filters := find_filters(self._descendants(), self._pid)):
            now = time.monotonic()
            if filters.unread < least_unread:
                least_unread, last_read = filters.unread, now
            last_output = max(began, last_read, *(pipe.last_read for pipe in self._pipes))
            waits = WITH_INPUT_OPEN if filters.is_fed else WITH_INPUT_CLOSED
            limit = min(last_output + waits.without_output, last_read + waits.without_reading)
            if now > limit or now >= self._limit or self._is_told_to_stop:
                if not filters.is_fed:
                    self._give_up_on_filters()
                break
            self._loop.wait_until(lambda: not self.has_open_output, _STOP_POLL)
        self._loop.wait(0)

    def _give_up_on_filters(self) -> None:
        if self._spec["capture"]:
            self._outcome["capture_error"] = "time ran out while a filter that it started was still printing it"

    def _end_tree(self) -> None:
        """Sends SIGTERM, and SIGKILL after `kill_after`. Notes what outlives both in the outcome."""
        kill_at = time.monotonic() + self._spec["kill_after"]
        if self.may_have_had_sigterm:
            # At shutdown the command got SIGTERM when we did, and a second one would cut its cleanup short.
            self._wait_for_children(self._spec["kill_after"] / 2)
        processes = self._descendants()
        terminated = {process.pid for process in processes}
        process_tree.send_to_groups(processes, signal.SIGTERM, signal.SIGCONT)
        while processes and (left := kill_at - time.monotonic()) > 0:
            self._wait_for_children(min(left, _STOP_POLL))
            # One that made a new group just as the signal went out has missed it, and shows up as an orphan.
            for process in (processes := self._descendants()):
                if process.parent == os.getpid() and process.pid not in terminated:
                    terminated.add(process.pid)
                    process_tree.send(process.pid, signal.SIGTERM, signal.SIGCONT)
        while processes and time.monotonic() < kill_at + process_tree.sigkill_wait(each.pid for each in processes):
            process_tree.send_to_groups(processes, signal.SIGKILL)
            self._wait_for_children(_STOP_POLL)
            processes = self._descendants()
        pids = [process.pid for process in processes]
        if not pids and self.has_children and self._only_session is None:  # /proc may hide other users' processes
            self._wait_for_children(kill_at - time.monotonic())
            pids = process_tree.own_children()
        if pids:
            self._outcome.update(process_tree.as_survivors(pids))
            self.survivors = process_tree.Survivors(pids)

    def _wait_for_children(self, seconds: float) -> None:
        self._loop.wait_until(lambda: not self.has_children, seconds)

    def _take_last_output(self) -> None:
        until = time.monotonic() + _LAST_OUTPUT_WAIT
        # A read empties the pipe, so what the command itself wrote is taken in the first round.
        while self.has_open_output:
            left = until - time.monotonic()
            self._loop.wait(left)
            if left <= 0:
                break

    def _descendants(self) -> list[process_tree.Process]:
        # A scan can miss a process that forks and exits meanwhile; only having no child at all is proof.
        for _ in range(_SCANS):
            self.reap()
            if not self.has_children:
                break
            if found := process_tree.descendants([os.getpid()], process_tree.living_processes()):
                return [process for process in found if self._only_session in (None, process.session)]
        return []
