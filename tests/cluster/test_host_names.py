"""Every node takes a short or full name to mean the same node."""

from tests.cluster.nodes import doing, refusal
from tests.harness import until
from tests.named_host import NamedHost
from tests.postgres import PostgresServer

FAST = {"silent-after": "1s"}


def ticking(name, node):
    return doing(f"here {name}", f"schedule: '* * * * * *', lock: false, run-on-node: {node}")


def errors(node):
    return {task["run_error"] for task in node.tasks("--status", "error")}


def await_more(node, mark, count):
    seen = node.marks.count(mark)
    until(lambda: node.marks.count(mark) >= seen + count)


def test_other_nodes_know_a_full_name_and_do_not_report_it(make_cluster):
    a, vm = cluster = make_cluster(["a", "vm"], **FAST)
    cluster.write("free", doing("here free"))
    vm.start(*NamedHost(vm, "vm", "vm.example.com").launcher)
    a.start()
    assert a.wait(a.execute("free", "--node", "VM.example.com"))["worker_node"] == "vm"
    assert "unknown node" in refusal(a, "procedure", "execute", "free", "--node", "vm.other.com")
    # Its own schedule differs, so that the watch goes on to compare the names.
    vm.write("spelt", doing("here spelt", "run-on-node: vm.example.com"))
    vm.write("full", ticking("full", "vm.example.com"))
    until(lambda: len(cluster.sql("SELECT 1 FROM job_statuses")) == 4)
    a.write("spelt", ticking("spelt", "vm"))
    a.write("full", ticking("full", "vm.example.com"))
    await_more(a, "full on vm", 5)
    assert not errors(a) and "full on a" not in a.marks


def test_a_full_name_is_learnt_late_and_outlasts_a_restart_with_no_resolver(make_cluster):
    a, vm = cluster = make_cluster(["a", "vm"], **FAST)
    host = NamedHost(vm, "vm")
    cluster.write("job", ticking("job", "vm.example.com"))
    vm.start(*host.launcher)
    a.start()
    until(lambda: any("unknown node 'vm.example.com'" in error for error in errors(a)))
    host.resolve_to("vm.example.com")
    await_more(a, "job on vm", 1)
    vm.stop()
    host.resolve_to(None)
    vm.start(*host.launcher)
    await_more(a, "job on vm", 3)
    assert a.wait(a.execute("job"))["worker_node"] == "vm"


def test_a_resolver_that_hangs_does_not_keep_a_node_out(make_cluster):
    a, vm = cluster = make_cluster(["a", "vm"], **FAST)
    cluster.write("job", ticking("job", "vm"))
    vm.start(*NamedHost(vm, "vm", hangs=True).launcher)
    a.start()
    await_more(a, "job on vm", 3)
    assert cluster.states(a) == {"a": "up", "vm": "up"}


def test_an_exact_name_wins_over_a_short_one(make_cluster):
    exact, long = cluster = make_cluster(["vm", "vm.example.com"], **FAST)
    cluster.write("job", ticking("job", "vm"))
    cluster.write("free", doing("here free"))
    cluster.start()
    assert long.wait(long.execute("free", "--node", "vm"))["worker_node"] == "vm"
    exact.stop()
    until(lambda: long.tasks("--status", "missed"))
    assert "job on vm.example.com" not in long.marks
    long.json("node", "forget", "vm")
    assert "unknown node" in refusal(long, "node", "forget", "vm")
    await_more(long, "job on vm.example.com", 1)


def test_a_short_name_that_fits_two_nodes_means_neither_even_in_an_outage(make_cluster):
    with PostgresServer() as server:
        one, two, web = cluster = make_cluster(
            ["vm.one.com", "vm.two.com", "web.one.com"], server.new_database(), **FAST
        )
        cluster.write("free", doing("here free"))
        cluster.start()
        said = "'vm' fits more than one node (vm.one.com, vm.two.com)"
        for node in cluster:
            until(lambda node=node: said in node.checker("procedure", "execute", "free", "--node", "vm").stderr)
        cluster.write("twice", ticking("twice", "vm"))
        cluster.write("once", ticking("once", "web"))
        until(lambda: any(said in error for error in errors(web)))
        server.stop()
        for node in one, web:
            node.restart()
        await_more(two, "once on web.one.com", 3)
        assert {mark for mark in two.marks if not mark.startswith("free")} == {"once on web.one.com"}
