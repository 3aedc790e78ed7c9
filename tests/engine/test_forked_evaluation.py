import os
import signal

import anyio
import pytest

from checkerd.language.failures import Failure
from checkerd.runner.forked_evaluation import evaluate_in_fork


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # a fork beside the test runner's thread
@pytest.mark.parametrize(
    ("work", "kind", "said"),
    [
        (lambda: {}["key"], RuntimeError, r"KeyError\('key'\)"),
        (lambda: lambda: None, RuntimeError, "could not hand over"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), OSError, "got signal 9"),
        (lambda: bytes(3 << 30), Failure, "ran out of memory .* 2 GiB"),
    ],
)
def test_an_error_in_the_fork_is_named_for_what_it_is(work, kind, said):
    with pytest.raises(kind, match=said):
        anyio.run(evaluate_in_fork, work)
