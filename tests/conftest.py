import os

import pytest

from tests.harness import Site
from tests.peers import MailServer, WebServer
from tests.postgres import PostgresServer
from tests.sshd import SshServer


def pytest_configure(config):
    os.umask(0o022)  # the daemon refuses world-writable files


def pytest_generate_tests(metafunc):
    """CLUSTER=1 puts every test's daemon in a cluster. Otherwise those so marked run both alone and in one."""
    if "database" not in metafunc.fixturenames:
        return
    if os.environ.get("CLUSTER"):
        metafunc.parametrize("database", ["in-a-cluster"], indirect=True)
    elif metafunc.definition.get_closest_marker("also_in_a_cluster"):
        metafunc.parametrize("database", ["alone", "in-a-cluster"], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as quick each test that needs no folder and no server, unless it is marked slow."""
    for item in items:
        if {"tmp_path_factory", "web", "smtp"}.isdisjoint(item.fixturenames) and not item.get_closest_marker("slow"):
            item.add_marker("quick")


@pytest.fixture(scope="session")
def shared_postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def database(request):
    """Returns the cluster's URL, or None for a lone node."""
    if getattr(request, "param", None) == "in-a-cluster":
        return request.getfixturevalue("shared_postgres").new_database()
    return None


@pytest.fixture
def site(tmp_path, database):
    site = Site(tmp_path, database and {"database": database})
    yield site
    site.clean_up()


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def smtp():
    server = MailServer()
    yield server
    server.stop()


@pytest.fixture
def sshd(site):
    server = SshServer(site)
    yield server
    server.stop()


@pytest.fixture
def root_only():
    if os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipping is forbidden here: {report.longrepr}"
    return report
