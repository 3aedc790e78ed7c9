import pytest

from checkerd.schedule.systemd import service_in

MANAGER = "/user.slice/user-1000.slice/user@1000.service"
OWN = f"{MANAGER}/app.slice/checkerd.service"


@pytest.mark.parametrize(
    ("cgroups", "service"),
    [
        (f"0::{OWN}\n", "checkerd.service"),
        (f"9:pids:{MANAGER}\n4:memory:{MANAGER}\n1:name=systemd:{OWN}\n", "checkerd.service"),
        (f"9:pids:{MANAGER}\n1:name=systemd:{OWN}\n0::{OWN}\n", "checkerd.service"),
        (f"9:pids:{MANAGER}\n1:name=systemd:{OWN}\n0::/\n", "checkerd.service"),
        ("1:name=systemd:/\n0::/system.slice/jobs.service\n", "jobs.service"),
        (f"9:pids:{MANAGER}\n1:name=systemd:{MANAGER}/app.slice/terminal.scope\n", None),
        ("", None),
    ],
)
def test_the_service_is_read_from_systemds_own_hierarchy(cgroups, service):
    assert service_in(cgroups) == service
