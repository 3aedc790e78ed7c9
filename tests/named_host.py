"""Runs programs under a host name of their own, with a hosts file as their only resolver."""

import errno
import os
import subprocess

import pytest

_ENTER = """
    hostname "$1" && mount --bind "$2/hosts" /etc/hosts && mount --bind "$2/nsswitch.conf" /etc/nsswitch.conf &&
    shift 2 && exec "$@"
"""


class NamedHost:
    def __init__(self, site, name, full_name=None, *, hangs=False):
        """With no `full_name` a lookup fails. If it `hangs`, the hosts file is a pipe that nobody writes to."""
        if subprocess.run(["unshare", "--uts", "--mount", "true"], capture_output=True).returncode:
            pytest.skip("needs namespaces")
        self._name, self._hosts = name, site.root / "hosts"
        (site.root / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        if hangs:
            os.mkfifo(self._hosts)
        else:
            self.resolve_to(full_name)
        self.launcher = "unshare", "--uts", "--mount", "sh", "-c", _ENTER, "sh", name, str(site.root)

    def resolve_to(self, full_name):
        self._hosts.write_text("127.0.0.1 localhost\n" + f"127.0.1.1 {full_name} {self._name}\n" * bool(full_name))

    def end_hanging_lookup(self):
        """Returns whether there was one."""
        try:
            os.close(os.open(self._hosts, os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            assert error.errno == errno.ENXIO
            return False
        return True
