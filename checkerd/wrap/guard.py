"""A shell that only waits, and starts the wrapper again if both of the wrapper's processes are killed."""

import os
import shlex
from contextlib import suppress

from checkerd.process.spawn import own_environment, python_module
from checkerd.wrap.trouble import tolerating

# In a variable, so that `pkill -f` for the wrapper, the job or Python does not match the shell.
_COMMAND_VARIABLE = "CKD_GUARD"
_SCRIPT = f'unset TMOUT; read -r _ || eval "unset {_COMMAND_VARIABLE}; exec ${_COMMAND_VARIABLE}"'


class Guard:
    """Acts when the last copy of its pipe is closed with no word in it. It holds `lock` and `journal` meanwhile."""

    def __init__(self, lock: int | None, journal: list[int]) -> None:
        self._pid: int | None = None
        listening, self.pipe = os.pipe()
        kept = journal if lock is None else [lock, *journal]
        words = [*python_module("checkerd.wrap.resume"), "none" if lock is None else str(lock), *map(str, journal)]
        # A shell may grumble as it starts, of the locale or the working folder, so stderr is put aside for the wrapper.
        aside = min(set(range(3, 10)) - set(kept))
        command = f"{shlex.join(words)} 2>&{aside} {aside}>&-"
        with tolerating("guard the job against the wrapper being killed"):
            for descriptor in kept:
                os.set_inheritable(descriptor, True)
            self._pid = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _SCRIPT, "ckd-guard"],
                own_environment() | {_COMMAND_VARIABLE.encode(): os.fsencode(command)},
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, listening, 0),
                    (os.POSIX_SPAWN_DUP2, 2, aside),
                    (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
                ],
                setpgroup=0,
            )
        for descriptor in kept:
            os.set_inheritable(descriptor, False)
        os.close(listening)

    def dismiss(self) -> None:
        with suppress(OSError):
            os.write(self.pipe, b"\n")

    def reap(self) -> None:
        if self._pid:
            with suppress(ChildProcessError):
                os.waitpid(self._pid, 0)
