import subprocess

import pytest

from checkerd.process.ssh_script import FAMILY, script

# By pid: the parent and the session.
HOST = {1: (0, 0), 2: (0, 0), 10: (1, 0), 11: (10, 11), 20: (1, 20)}


def family(processes):
    """In a made-up process table, since a mistake would have a real run signal the whole host."""
    table = "".join(
        f"{pid} (a b) S {parent} {pid} {session}\n" for pid, (parent, session) in (HOST | processes).items()
    )
    roles = [f"-v{role}" for role in ("shell=30", "runner=31", "asker=32", "known=")]
    return sorted(map(int, subprocess.check_output(["awk", *roles, FAMILY], input=table, text=True).split()))


@pytest.mark.parametrize(
    ("processes", "found"),
    [
        ({30: (20, 30), 31: (30, 30), 32: (31, 30), 33: (31, 30), 34: (1, 30), 35: (30, 30)}, [33, 34]),
        ({32: (1, 30), 33: (1, 30)}, []),
        ({30: (21, 20), 21: (20, 20), 31: (30, 20), 32: (31, 20)}, []),
        ({30: (0, 0), 31: (30, 0), 32: (31, 0)}, []),
    ],
    ids=["usual", "the shell was killed", "a shared session", "no session"],
)
def test_only_the_commands_processes_are_found(processes, found):
    assert family(processes) == found


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_the_script_exits_unasked_when_the_command_leaves_nothing(shell):
    order = {"id": "x", "argv": ["sh", "-c", "echo out; exit 3"], "env": {}, "workdir": None, "kill_after": 1}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([shell], **pipes, text=True, start_new_session=True) as far:
        print(script(order), end="", file=far.stdin, flush=True)
        assert far.wait(30) == 0
        far.stdin.close()
        assert (far.stdout.read(), far.stderr.read()) == ("out\ncheckerd-x:3\n", "checkerd-x:3\n")
