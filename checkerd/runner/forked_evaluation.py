"""Computes in a fork what would hold up the other runs. A thread could not be stopped, and a regex keeps the GIL."""

import gc
import os
import pickle
import resource
import signal
import traceback
from collections.abc import Callable
from typing import NoReturn, TypeVar

import anyio

from checkerd.base.syscalls import close_from
from checkerd.language.failures import ErrorType, Failure

T = TypeVar("T")
_CHUNK = 1 << 20
_OWNER_CHECK_INTERVAL = 0.5
_MOST_MEMORY = 2 << 30
_OUT_OF_MEMORY = 3  # the fork's exit status
_fork_limiter = anyio.Semaphore(2 * (os.cpu_count() or 1))


async def evaluate_in_fork(work: Callable[[], T]) -> T:
    """Returns the work's result, which must pickle. Its side effects are lost.

    Raises the work's Failure, and a RuntimeError for any other error of its own.
    """
    async with _fork_limiter:
        owner, (read_end, write_end) = os.getpid(), os.pipe()
        with open(read_end, "rb", buffering=0) as pipe:
            try:
                if not (pid := os.fork()):
                    _work_in_child(work, write_end, owner)
            finally:
                os.close(write_end)
            answer = bytearray()
            try:
                while True:
                    await anyio.wait_readable(read_end)
                    if not (chunk := pipe.read(_CHUNK)):
                        break
                    answer += chunk
            finally:
                os.kill(pid, signal.SIGKILL)
                with anyio.CancelScope(shield=True):
                    _, ending = await anyio.to_thread.run_sync(os.waitpid, pid, 0)
    if status := os.waitstatus_to_exitcode(ending):
        raise _error_for(status)
    result: T
    result, failure, fault = pickle.loads(answer)
    if failure or fault:
        raise Failure(*failure) if failure else RuntimeError(fault)
    return result


def _error_for(status: int) -> Exception:
    if status == _OUT_OF_MEMORY:
        problem = f"a filter or template ran out of memory (the limit is {_MOST_MEMORY >> 30} GiB)"
        return Failure(ErrorType.PARSE, f"{problem}; have it build less")
    if status < 0:
        return OSError(f"the process for a filter or template got signal {-status} ({signal.strsignal(-status)})")
    return RuntimeError("the process for a filter or template could not hand over its result")


def _limit_memory() -> None:
    with open("/proc/self/statm") as sizes:
        most = int(sizes.read().split()[0]) * resource.getpagesize() + _MOST_MEMORY
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or soft > most:
        resource.setrlimit(resource.RLIMIT_AS, (most, hard))


def _work_in_child(work: Callable[[], object], write_end: int, owner: int) -> NoReturn:
    status = 1
    try:
        signal.set_wakeup_fd(-1)
        gc.disable()
        # Or it would compute on, for hours perhaps, after the daemon has stopped.
        signal.signal(signal.SIGALRM, lambda *_: os.getppid() == owner or os._exit(0))
        signal.setitimer(signal.ITIMER_REAL, _OWNER_CHECK_INTERVAL, _OWNER_CHECK_INTERVAL)
        # It must not keep a lock or a socket of a daemon that has died.
        os.dup2(write_end, 3)
        close_from(4)
        # Left open, so that the pipe ends only once the exit status is settled.
        with open(3, "wb", closefd=False) as pipe:
            pickle.dump(_answer_of(work), pipe)
        status = 0
    except MemoryError:
        status = _OUT_OF_MEMORY
    finally:
        os._exit(status)


def _answer_of(work: Callable[[], object]) -> tuple[object, object, str | None]:
    """Returns the result, the parts of a Failure, and a description of any other error; only one of them is set."""
    try:
        _limit_memory()
        return work(), None, None
    except Failure as failure:
        return None, (failure.type, failure.message, failure.also), None
    except MemoryError:
        raise
    except Exception as error:
        return None, None, f"{error!r} in {traceback.format_tb(error.__traceback__)[-1].strip()}"
