"""Runs the wrapped command, with this process as its supervisor."""

import errno
import os
import signal
from functools import partial

from checkerd.base.file_lock import FileLock
from checkerd.base.run_folder import STREAMS
from checkerd.base.status import Status
from checkerd.base.syscalls import become_subreaper, boot_id, time_since_boot
from checkerd.process import process_tree
from checkerd.process.event_loop import EventLoop
from checkerd.process.local_execution import LocalExecution
from checkerd.process.log_file import LogFile
from checkerd.process.protocol import CommandSpec, Outcome, survivors_text
from checkerd.process.spawn import NotStarted
from checkerd.wrap.journal import JobResult, Journal, Phase
from checkerd.wrap.options import Options
from checkerd.wrap.warnings import warn

PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_ON_EXIT_LIMIT = 300.0
_MAX_LOG_SIZE = 1 << 30
_COMMAND: Phase = "the command"


class WrappedCommand:
    """Notes each command's start and end in the journal, and goes on from what is already there."""

    def __init__(self, options: Options, journal: Journal) -> None:
        self._options = options
        self._journal = journal
        self._loop = EventLoop()
        self._executions: list[LocalExecution] = []
        self.result = journal.facts.get("result") or JobResult(
            status=Status.SUCCESS, exit_status=0, error=None, outcome={}, survivors=[]
        )

    def handle_signals(self) -> None:
        """Makes this process the one that reaps the commands' processes and passes signals on to them."""
        become_subreaper()
        self._loop.on_signal(signal.SIGCHLD, self._reap)
        for number in PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self._loop.on_signal(number, partial(self._pass_on, number))

    def run_command(self) -> None:
        self._run(_COMMAND, self._options.command, self._options.timeout, self._options.marker)

    def run_on_exit(self) -> None:
        if self._options.on_exit and self._journal.facts.get("begun") == _COMMAND:
            self._run("--on-exit", ["sh", "-c", self._options.on_exit], _ON_EXIT_LIMIT)

    def end_interrupted(self, subreaper: int | None) -> None:
        """Ends what a `ckd-wrap` that died was running. If it had seen that end, its result stands."""
        from checkerd.wrap import leftovers

        facts, outcome = self._journal.facts, Outcome()
        phase, fingerprint = facts.get("begun"), facts.get("traces")
        if subreaper is None:
            self.result["survivors"] = []  # by now their pids may be others'
        if "result" in facts and facts["ended"] == phase:
            return
        find = partial(leftovers.leftovers_of, facts["task"], fingerprint, facts.get("since", 0), subreaper)
        if phase is None:
            problem = "the wrapper was killed before the command started"
        elif facts["boot"] != boot_id():
            problem = f"the machine went down while {phase} ran"
        elif pids := find():
            logs = (LogFile(f"{facts['log_dir']}/{stream}", _MAX_LOG_SIZE) for stream in STREAMS)
            pipes = dict(zip(fingerprint["pipes"], logs, strict=True)) if fingerprint else {}
            survivors = leftovers.end(pids, find, self._options.kill_after, pipes)
            self.result["survivors"] += survivors
            outcome = process_tree.as_survivors(survivors)
            outcome["seconds"] = time_since_boot() - facts["since"]
            problem = f"the wrapper was killed, so {phase} was stopped"
        else:
            problem = f"the wrapper was killed while {phase} ran, so its outcome is lost"
        self._fail(Status.ERROR, 128 + signal.SIGKILL, f"Interrupted: {problem}")
        self._note_end(phase, outcome)

    def give_up_lock(self, lock: FileLock | None) -> None:
        """Releases the lock, or has it released when the processes that could not be ended have gone."""
        if lock and self.result["survivors"]:
            from checkerd.wrap.leftovers import keep_lock_for

            lock.name_holder(f"task {self._journal.facts['task']}, for processes of it that could not be ended")
            keep_lock_for(self.result["survivors"], lock)
            os.close(lock.descriptor)
        elif lock:
            lock.release()

    def leave_output_reader(self) -> None:
        """Forks a reader for the output of a daemon that the job started, to spare it SIGPIPE. Call it with no lock."""
        if any(each.has_open_output for each in self._executions) and os.fork() == 0:
            os.setsid()
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)  # or cron would wait for it
            self._loop.wait_until(lambda: not any(each.has_open_output for each in self._executions))
            os._exit(0)

    def _run(self, phase: Phase, argv: list[str], timeout: float | None, marker: str | None = None) -> None:
        spec = CommandSpec(
            id=self._journal.facts["task"],
            argv=argv,
            env={},
            workdir=None,
            user=None,
            log_dir=self._journal.facts["log_dir"],
            max_log_size=_MAX_LOG_SIZE,
            capture=False,
            timeout=timeout,
            deadline=None,
            kill_after=self._options.kill_after,
        )
        if marker:
            spec["marker"] = marker
        self._journal.note(begun=phase, since=time_since_boot(), traces=None)
        outcome = self._execute(spec)
        self._note_failure(outcome, phase, spec)
        if "survivors" in outcome and (survivors := self._executions[-1].survivors):
            self.result["survivors"] += survivors.living()
        self._note_end(phase, outcome)

    def _note_end(self, phase: Phase | None, outcome: Outcome) -> None:
        if survivors := survivors_text(outcome):
            self.result["error"] = f"{self.result['error']}; {survivors}"
        if phase == _COMMAND:
            self.result["outcome"] = outcome
        self._journal.note(ended=phase, result=self.result)

    def _execute(self, spec: CommandSpec) -> Outcome:
        argv = spec["argv"]
        try:
            self._executions.append(execution := LocalExecution(spec, self._loop, None))
        except NotStarted as error:
            if error.errno == errno.ENOEXEC:
                # A script with no #! line, which cron's shell would run too.
                return self._execute({**spec, "argv": ["sh", "-c", 'exec "$0" "$@"', *argv]})
            return {"not_started": f"{argv[0]}: {error}", "status": 127 if error.errno == errno.ENOENT else 126}
        self._journal.note(traces=execution.fingerprint)
        outcome = execution.finish()
        if "log_error" in outcome:
            warn(f"output was lost: {outcome['log_error']}")
        return outcome

    def _note_failure(self, outcome: Outcome, phase: Phase, spec: CommandSpec) -> None:
        if "not_started" in outcome:
            self._fail(Status.ERROR, outcome["status"], f"CommandError: cannot start {outcome['not_started']}")
        elif "stopped" in outcome:
            self._fail(Status.TIMEOUT, 124, f"Timeout: {phase} did not end within {spec['timeout']:g} s")
        elif (status := outcome["status"]) < 0:
            killer = f"signal {-status} ({signal.strsignal(-status)})"
            self._fail(Status.ERROR, 128 - status, f"CommandError: {phase} was killed by {killer}")
        elif status:
            self._fail(Status.ERROR, status, f"CommandError: {phase} exited with status {status}")
        elif "lacks_marker" in outcome:
            marker = spec["marker"]
            self._fail(Status.ERROR, 1, f"CommandError: {phase} exited with status 0, but never printed '{marker}'")

    def _fail(self, status: Status, exit_status: int, error: str) -> None:
        if earlier := self.result["error"]:
            self.result["error"] = f"{earlier}; then {error}"
        else:
            self.result.update({"status": status, "exit_status": exit_status, "error": error})

    def _reap(self) -> None:
        if self._executions:
            self._executions[-1].reap()

    def _pass_on(self, number: int) -> None:
        if self._executions:
            self._executions[-1].pass_on(number)
