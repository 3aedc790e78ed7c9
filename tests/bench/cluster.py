"""What a cluster gets done, and what that and idling cost its database."""

import asyncio
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import psycopg

from tests.cluster.load import ask
from tests.cluster.nodes import Cluster
from tests.harness import Site, until
from tests.postgres import PostgresServer

TASKS = 1500
REPEATS = 3
CALLERS = 30
TRIGGERS = 100
MANY = 100
WINDOW = 30
STEPS = 100
ROUND_TRIP = 0.02
CONFIG = "config: {lock: false, keep: {runs: 1000000}}"


class Usage(NamedTuple):
    """The server's, so far."""

    cpu_seconds: float
    writes: int
    wal_bytes: int

    def __sub__(self, earlier):
        return Usage(*(now - before for now, before in zip(self, earlier, strict=True)))


class Meter:
    """It is connected to another database, so its own queries are not counted."""

    def __init__(self, server, link):
        self._server, self._link = server, link

    def usage(self):
        sql = "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint, (pg_current_wal_insert_lsn() - '0/0')::bigint"
        return Usage(self._cpu_seconds(), *self._link.execute(sql).fetchone())

    def backends(self):
        """The pid of each of the nodes' connections."""
        sql = "SELECT pid FROM pg_stat_activity WHERE application_name = 'checkerd'"
        return [pid for (pid,) in self._link.execute(sql)]

    def transactions(self):
        """With those that only read. A connection reports them up to 10 s late, or when it closes."""
        sql = "SELECT sum(xact_commit + xact_rollback)::bigint FROM pg_stat_database WHERE datname ^@ 'cluster_'"
        return self._link.execute(sql).fetchone()[0]

    def _cpu_seconds(self):
        pids = self._server.pids
        of_the_ended = Path(f"/proc/{pids[0]}/stat").read_text().rpartition(")")[2].split()[13:15]
        try:
            return cpu_seconds(pids) + sum(map(int, of_the_ended)) / os.sysconf("SC_CLK_TCK")
        except (FileNotFoundError, ProcessLookupError):
            return self._cpu_seconds()


def cpu_seconds(pids):
    return sum(int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) for pid in pids) / 1e9


@contextmanager
def running(names):
    """With default settings, on a server of its own that syncs each commit."""
    with ExitStack() as stack:
        server = PostgresServer()
        server.is_durable, server.most_connections = True, 2 * len(names) + 10
        stack.enter_context(server)
        assert server.sql("SHOW fsync") == ["on"]
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bench-")))
        cluster = Cluster(root, server.new_database(), names)
        del cluster.settings["silent-after"]
        stack.callback(cluster.clean_up)
        for node in cluster:
            node.configure(node.identity)
        cluster.write("job", f"steps: {{s: {{action: {{apicall: /bin/true}}}}}}\n{CONFIG}")
        cluster.write("signal", f"steps: {{s: {{action: {{apicall: /usr/bin/dd of={root}/fifo count=0}}}}}}\n{CONFIG}")
        for node in cluster:
            node.launch()
            until(lambda node=node: ask(node, "status"))
        yield cluster, Meter(server, stack.enter_context(psycopg.connect(server.url, autocommit=True)))


def start(node, name, target):
    return ask(node, "procedure.execute", name=name, node=target.name)["result"]["task_uuid"]


def check(records, target):
    for record in records:
        assert (record["task_status"], record["worker_node"]) == ("SUCCESS", target.name), record
        assert Path(record["log_dir"], "events.jsonl").read_text().count('"exit_status":0') == 1


def burst(routes, count):
    """Seconds until every task's outcome is stored. A route is the node that is asked, and the one that runs."""

    def call(route):
        tasks = [start(route[0], "job", route[1]) for _ in range(count // CALLERS)]
        return ask(route[0], "task.wait", patience=300, tasks=tasks)["result"], route[1]

    began = time.monotonic()
    with ThreadPoolExecutor(CALLERS) as pool:
        results = list(pool.map(call, routes * (CALLERS // len(routes))))
    seconds = time.monotonic() - began
    assert len({record["task_uuid"] for records, _ in results for record in records}) == count
    for records, target in results:
        check(records, target)
    return seconds


def throughput(label, names, shift, count=TASKS, repeats=REPEATS):
    with running(names) as (cluster, meter):
        nodes = list(cluster)
        routes = list(zip(nodes, nodes[shift:] + nodes[:shift], strict=True))
        before = meter.usage()
        seconds = median(burst(routes, count) for _ in range(repeats))
        used = meter.usage() - before
        for node in cluster:
            node.stop()
        while meter.backends():
            time.sleep(0.05)
        figures = used.cpu_seconds * 1000, meter.transactions(), used.writes, used.wal_bytes
        cpu, transactions, writes, wal = (figure / count / repeats for figure in figures)
    print(
        f"| {label} | {count / seconds:.0f} | {cpu:.2f} ms | {transactions:.2f} | {writes:.2f} | {wal:.0f} |",
        flush=True,
    )


def latency(label, cluster, asked, target):
    """Until the command opens a FIFO that this process is waiting on."""
    samples = []
    with ThreadPoolExecutor(1) as pool:
        for _ in range(TRIGGERS):
            began = time.monotonic()
            task = pool.submit(start, asked, "signal", target)
            with open(cluster.root / "fifo", "rb") as fifo:
                samples.append((time.monotonic() - began) * 1000)
                fifo.read()
            check(ask(asked, "task.wait", tasks=[task.result()])["result"], target)
            time.sleep(0.02)
    print(f"| {label} | {median(samples):.1f} ms | {quantiles(samples, n=20)[-1]:.1f} ms |", flush=True)


def cost_of_a_node(label, cluster, meter):
    time.sleep(12)  # until the earlier transactions are reported
    count, backends = len(cluster.nodes), meter.backends()
    before, transactions = meter.usage(), meter.transactions()
    time.sleep(WINDOW)
    used, transactions = meter.usage() - before, meter.transactions() - transactions
    assert all(ask(node, "status")["result"]["faults"] == [] for node in cluster)
    figures = transactions, used.writes, used.wal_bytes, used.cpu_seconds * 1000
    transactions, writes, wal, cpu = (figure / count / WINDOW for figure in figures)
    print(
        f"| {label} | {len(backends) / count:.1f} | {transactions:.2f} | {writes:.2f} | {wal:.0f} | {cpu:.2f} ms/s |",
        flush=True,
    )


def many_nodes_table():
    os.umask(0o022)
    print(
        f"\n| each of {MANY} nodes | connections | transactions/s | that write | WAL bytes/s | server CPU |\n"
        + "|---" * 6
        + "|"
    )
    with running([f"n{number}" for number in range(MANY)]) as (cluster, meter):
        cost_of_a_node("idle", cluster, meter)
        for number, node in enumerate(cluster):
            node.write(
                "tick",
                f"steps: {{s: {{action: {{apicall: /bin/true}}}}}}\nconfig: {{schedule: '{number % 10}/10 * * * * *'}}",
            )
        cost_of_a_node("with a job every 10 s", cluster, meter)
        assert cluster.sql("SELECT count(DISTINCT owner) FROM history WHERE status = 'SUCCESS'") == [(MANY,)]


@contextmanager
def far_away(server, folder):
    """Gives a folder whose socket leads to the server, with half of the round trip's delay each way."""
    loop = asyncio.new_event_loop()

    async def carry(reader, writer):
        while data := await reader.read(1 << 16):
            loop.call_later(ROUND_TRIP / 2, writer.write, data)
        loop.call_later(ROUND_TRIP, writer.close)

    async def serve(reader, writer):
        their_reader, their_writer = await asyncio.open_unix_connection(server.folder / ".s.PGSQL.5432")
        await asyncio.gather(carry(reader, their_writer), carry(their_reader, writer), return_exceptions=True)

    loop.run_until_complete(asyncio.start_unix_server(serve, folder / ".s.PGSQL.5432"))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield str(folder)


def far_database_table(folder):
    os.umask(0o022)
    steps = "steps:\n" + "".join(f"  s{number}: {{action: {{apicall: /bin/true}}}}\n" for number in range(STEPS))
    with PostgresServer() as server, far_away(server, folder) as host, ExitStack() as stack:
        (folder / "lone").mkdir()
        lone, (member,) = (
            Site(folder / "lone"),
            Cluster(folder, server.new_database().replace(str(server.folder), host), "a"),
        )
        member.cluster |= {"silent-after": "15s", "key": "k" * 32}
        member.configure(member.identity)
        for node in lone, member:
            stack.callback(node.clean_up)
            node.write("local", steps)
            node.write("locked", steps + "config: {lock-scope: cluster}")
            node.start()

        def seconds(node, name):
            began = time.monotonic()
            task = ask(node, "procedure.execute", name=name)["result"]["task_uuid"]
            assert ask(node, "task.wait", tasks=[task])["result"][0]["task_status"] == "SUCCESS"
            elapsed = time.monotonic() - began
            time.sleep(0.3)  # so that the one's copying does not fall into the other's time
            return elapsed

        alone, local = map(
            median, zip(*((seconds(lone, "local"), seconds(member, "local")) for _ in range(31)), strict=True)
        )
        locked = median(seconds(member, "locked") for _ in range(3))
        assert member.json("status")["cluster"]["database_up"]
    print(
        f"\n| {STEPS} steps, with the database {ROUND_TRIP * 1000:.0f} ms away | time | times a lone node's |\n|---|---|---|"
    )
    for label, each in {"on a lone node": alone, "local": local, "under a cluster lock": locked}.items():
        print(f"| {label} | {each:.3f} s | {each / alone:.2f} |", flush=True)


def cluster_table():
    os.umask(0o022)
    print(
        "\n| nodes | tasks/s | server CPU a task | transactions a task | that write | WAL bytes a task |\n"
        + "|---" * 6
        + "|"
    )
    throughput("1", "a", 0)
    throughput("3, run where asked", "abc", 0)
    throughput("3, sent to another node", "abc", 1)
    with running("ab") as (cluster, _):
        a, b = cluster
        os.mkfifo(cluster.root / "fifo")
        print("\n| trigger to process start | median | 95th percentile |\n|---|---|---|")
        latency("where asked", cluster, a, a)
        latency("on another node", cluster, a, b)
