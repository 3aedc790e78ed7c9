"""Puts the units, accounts, config, links and examples in place. Doing it again is how to upgrade."""

import grp
import os
import re
import shutil
from pathlib import Path

from checkerd.api.completion_scripts import SHELLS
from checkerd.base.errors import Refused
from checkerd.base.users import OPERATORS_GROUP, operators_group
from checkerd.tools.doctor.accounts import Account
from checkerd.tools.install import layout
from checkerd.tools.install.host_tools import has_systemd, require_root, run_tool
from checkerd.tools.install.layout import SCRIPTS, SHIPPED, WEB_USER, Prefix
from checkerd.tools.install.preflight import require_usable_package

_EXAMPLES = ("etc/procedures", "etc/prometheus", "etc/grafana", "wrapper")
# A plain #! line, to which pipx adds -E; or, for a path that is long or has a space, a line for sh under it.
_INTERPRETER = re.compile(rb"""\A(#!\S*python\S*|#!/bin/sh\n'''exec' .*?)(?: -[EI])?( "\$0" "\$@")?$""", re.MULTILINE)


def install(prefix: Prefix) -> None:
    require_root("install")
    require_usable_package()
    for link in prefix.links:
        if link.exists() and not link.is_symlink():
            raise Refused(f"{link} is in the way; remove it, or choose another folder with --prefix")
    os.umask(0o022)
    _make_accounts()
    _place_config()
    _place_programs(prefix)
    for folder in _EXAMPLES:
        for source in (SHIPPED / folder).iterdir():
            _write(prefix.examples / source.parent.name / source.name, source.read_bytes())
    for shell, path in prefix.completions.items():
        _write(path, SHELLS[shell]("").source().encode())
    for path, source in layout.UNITS.items():
        _write(path, _pointing_at_programs(source.read_bytes()))
    if has_systemd():
        run_tool("systemctl", "daemon-reload")
        run_tool("systemctl", "try-restart", *layout.SERVICES)


def _make_accounts() -> None:
    if operators_group() is None:
        run_tool("groupadd", "--system", OPERATORS_GROUP)
    if not Account.named(WEB_USER):
        no_login = ("--no-create-home", "--home-dir", "/nonexistent", "--shell", "/usr/sbin/nologin")
        run_tool("useradd", "--system", "--gid", OPERATORS_GROUP, *no_login, WEB_USER)
    layout.WEB_STATE.mkdir(parents=True, exist_ok=True)
    shutil.chown(layout.WEB_STATE, WEB_USER, OPERATORS_GROUP)
    layout.WEB_STATE.chmod(0o2770)


def _place_config() -> None:
    if not os.path.lexists(layout.PROCEDURES):
        layout.PROCEDURES.mkdir(parents=True)
    if not os.path.lexists(layout.CONFIG):
        operators = grp.getgrnam(OPERATORS_GROUP).gr_gid
        _write(layout.CONFIG, (SHIPPED / "etc/checkerd.yaml").read_bytes(), 0o640, operators)


def _place_programs(prefix: Prefix) -> None:
    for name in layout.PYTHON_PROGRAMS:
        # Isolated, so that a job's PYTHONPATH or PYTHONHOME is the job's alone.
        _write(SCRIPTS / name, _INTERPRETER.sub(rb"\1 -I\2", (SCRIPTS / name).read_bytes()), 0o755)
    for link, program in prefix.links.items():
        draft = _draft_of(link)
        draft.symlink_to(program)
        draft.replace(link)


def _pointing_at_programs(unit: bytes) -> bytes:
    folder = os.fsencode(SCRIPTS).replace(b"%", b"%%")
    return re.sub(rb"(?m)^(Exec\w+=)/usr/local/bin/(\S+)", lambda old: b'%b"%b/%b"' % (old[1], folder, old[2]), unit)


def _write(path: Path, content: bytes, mode: int = 0o644, gid: int = -1) -> None:
    """Replaces the file by a rename: cron or systemd may read it at any moment, and a full disk must leave it whole."""
    draft = _draft_of(path)
    try:
        draft.write_bytes(content)
        os.chown(draft, -1, gid)
        draft.chmod(mode)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise OSError(f"cannot write {path}: {error.strerror}; mend this and run the command again") from None


def _draft_of(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    return draft
