"""A lone node goes by its host's short and full name."""

import json
import subprocess
import time

import pytest

from tests.harness import until
from tests.named_host import NamedHost

JOB = "steps: {s: {action: {apicall: mark ran}}}\nconfig: {%s}"
NAMES = ("vm", "VM.Example.com", "vm.other.com", "vm.example", "web", "web.example.com")


@pytest.fixture
def database():
    """Keeps the node alone, even with CLUSTER=1."""


def accepts(site, name):
    done = site.checker("procedure", "execute", "free", "--node", name)
    assert done.returncode == 0 or "unknown node" in done.stderr, done
    return done.returncode == 0


@pytest.mark.parametrize(
    ("host", "full_name", "node_name", "fitting"),
    [
        ("vm", "vm.example.com", None, {"vm", "VM.Example.com"}),
        ("vm", "vm.example.com", "VM", {"vm", "VM.Example.com"}),
        ("vm", "web.example.com", None, {"vm", "web.example.com"}),
        ("vm.example.com", None, None, {"vm", "VM.Example.com"}),
        ("vm.example.com", None, "vm", {"vm", "VM.Example.com"}),
        ("web", "web.example.com", "vm.example.com", {"vm", "VM.Example.com"}),
        ("vm", "vm.example.com", "web", {"web"}),
        ("vm", "vm.example.com", "vm.other.com", {"vm", "vm.other.com"}),
    ],
)
def test_the_names_that_fit(site, host, full_name, node_name, fitting):
    site.configure(f"node: {{name: {node_name}}}" if node_name else "")
    site.write("free", JOB % "")
    site.start(*NamedHost(site, host, full_name).launcher)
    assert {name for name in NAMES if accepts(site, name)} == fitting


def test_run_on_node_takes_the_full_name_with_or_without_a_daemon(site):
    host = NamedHost(site, "vm", "vm.example.com")
    paths = [site.write(name, JOB % f"run-on-node: vm.{name}.com") for name in ("example", "other")]
    site.start(*host.launcher)
    for path, status in zip(paths, ("SUCCESS", "SKIPPED"), strict=True):
        assert site.wait(site.execute(path.stem))["task_status"] == status
        done = subprocess.run([*host.launcher, "checker", "run", path, "--json"], env=site.env, capture_output=True)
        assert json.loads(done.stdout)["task_status"] == status


def test_a_failed_lookup_is_made_again_and_a_reload_keeps_the_name(site):
    host = NamedHost(site, "vm")
    site.write("job", JOB % "run-on-node: vm.example.com, schedule: '* * * * * *'")
    site.write("free", JOB % "")
    site.start(*host.launcher)
    until(lambda: site.tasks("--status", "skipped"))
    host.resolve_to("vm.example.com")
    until(lambda: site.marks)
    host.resolve_to(None)
    site.json("reload")
    assert accepts(site, "vm.example.com")


def test_a_lookup_is_made_only_if_it_could_matter_and_one_that_hangs_holds_up_nothing(site):
    host = NamedHost(site, "vm", hangs=True)
    site.write("free", JOB % "")
    site.start(*host.launcher)
    assert accepts(site, "vm") and not accepts(site, "web")
    assert not host.end_hanging_lookup()
    assert not accepts(site, "vm.example.com")
    assert host.end_hanging_lookup()
    site.write("job", JOB % "run-on-node: vm.example.com, schedule: '* * * * * *'")
    until(lambda: len(site.tasks("--status", "skipped")) >= 3)
    began = time.monotonic()
    assert site.stop() == 0 and time.monotonic() - began < 10
