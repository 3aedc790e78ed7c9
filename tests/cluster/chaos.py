"""`python -m tests.cluster.chaos [SECONDS [SEED]]`, as root: random failures under load, then the checks."""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from tests.cluster.load import Load, ask
from tests.cluster.network import networked_cluster
from tests.cluster.nodes import KEY

# The last is a parent's, whose child was given up.
EXCUSES = ("VipLost", "Interrupted: given up", "CommandError")
TICK = 20  # longer than a node is ever down, so that none of its ticks has an excuse
LONG_OUTAGE = 75  # longer than a tick may be late


@contextmanager
def killed(cluster, node):
    assert node.daemon.poll() is None, node.daemon_log[-3000:]
    node.stop(signal.SIGKILL)
    yield
    cluster.start(node)


@contextmanager
def suspended(cluster, node):
    node.daemon.send_signal(signal.SIGSTOP)
    yield
    node.daemon.send_signal(signal.SIGCONT)


@contextmanager
def database_down(cluster, how):
    cluster.server.stop(how)
    yield
    cluster.server.start()


def give_up_some(node, chance, load):
    for task in ask(node, "task.list", patience=1, statuses=["RUNNING", "PENDING"], limit=1000).get("result", []):
        if task.get("can_be_given_up") and chance.random() < 0.5:
            load.given_up.add(task["task_uuid"])
            if not ask(node, "task.give-up", 1, task=task["task_uuid"]):
                return


def fail_nodes(cluster, seconds, chance, load, made):
    of_nodes = {"kill": killed, "suspension": suspended, "partition": lambda cluster, node: cluster.cut_off(node)}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        nodes = chance.sample(list(cluster), 3)
        made.update(kinds := chance.choices(list(of_nodes), k=chance.randint(1, 2)))
        with ExitStack() as failures:
            for kind, node in zip(kinds, nodes, strict=False):
                failures.enter_context(of_nodes[kind](cluster, node))
            time.sleep(chance.choice([0, 0.2, 1, 4, 6]))
            give_up_some(nodes[2], chance, load)
        time.sleep(chance.uniform(0.5, 3))


def fail_repeatedly(cluster, seconds, chance, load):
    """Nodes fail throughout. Now and then the database is away too, and every fourth time for long."""
    of_database = {
        "restart": lambda: database_down(cluster, signal.SIGINT),
        "crash": lambda: database_down(cluster, signal.SIGQUIT),
        "freeze": cluster.server.frozen,
    }
    end, made, numbers = time.monotonic() + seconds, Counter(), count()
    while time.monotonic() < end:
        fail_nodes(cluster, chance.uniform(5, 20), chance, load, made)
        kind, is_long = chance.choice(list(of_database)), next(numbers) % 4 == 1
        made["long " * is_long + kind] += 1
        with of_database[kind]():
            fail_nodes(cluster, LONG_OUTAGE if is_long else chance.choice([0, 0, 1]), chance, load, made)
    return made


def write_ticking(cluster):
    text = "steps: {s: {action: {shell: 'echo %s $NODE $DUE >>%s', env: {DUE: '{{ @run.created_at }}'}}}}\nconfig: {%s}"
    schedule = f"schedule: '*/{TICK} * * * * *'"
    cluster.write("each", text % ("each", cluster.root / "ticks", schedule))
    for node in cluster:
        cluster.write(
            f"on-{node.name}", text % ("named", cluster.root / "ticks", f"{schedule}, run-on-node: {node.name}")
        )


def check_ticks(cluster, first, last):
    """Returns how many ticks ran, having checked that each of them between these times ran once on its node."""
    wanted = [
        (kind, node.name, tick)
        for kind in ("each", "named")
        for node in cluster
        for tick in range(int(first // TICK) + 1, int(last // TICK) + 1)
    ]
    lines = map(str.split, (cluster.root / "ticks").read_text().splitlines())
    ran = Counter((kind, node, datetime.fromisoformat(made).timestamp() // TICK) for kind, node, made in lines)
    assert not {tick: ran[tick] for tick in wanted if ran[tick] != 1}, "a tick was missed or doubled"
    return len(wanted)


def main(seconds=300, seed=1):
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="chaos-") as folder, networked_cluster(Path(folder), key=KEY) as cluster:
        load = Load(cluster, seed, pause=0.2)
        write_ticking(cluster)
        cluster.start()
        first = time.time()
        with load:
            made = fail_repeatedly(cluster, seconds, random.Random(seed), load)
        last = time.time()
        for node in cluster:
            node.await_daemon()
            assert "Traceback" not in node.daemon_log, node.daemon_log.partition("Traceback")[2][:3000]
        endings = Counter((task["run_error"] or "SUCCESS").partition(":")[0] for task in load.check(EXCUSES))
        print(f"failures: {dict(made)}\ntasks: {dict(endings)}\n{len(cluster.nodes['a'].marks)} actions, none doubled")
        print(f"{check_ticks(cluster, first, last)} local ticks, none missed or doubled; every failure was mailed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
