"""Checks that the variables with `from-file` or `from-env` can be read. Their values are never shown."""

import os
from collections.abc import Iterator

import msgspec

from checkerd.base.errors import Refused
from checkerd.language.sources import read_value
from checkerd.language.variables import Variable
from checkerd.tools.doctor.accounts import is_hidden
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.host import Host
from checkerd.tools.doctor.procedures import unread_procedures


def check_variables(host: Host) -> Iterator[Finding]:
    yield from unread_procedures(host)
    with host.in_its_environment():
        findings = [
            finding._replace(procedures=(procedure.name,))
            for procedure in host.procedures_for_this_node
            for name, variable in procedure.variables.items()
            if variable.has_source
            for finding in _check(host, name, variable)
        ]
    yield from findings
    yield Finding("ok", "every 'from-file' and 'from-env' can be read")


def _check(host: Host, name: str, variable: Variable) -> Iterator[Finding]:
    path = variable.from_file
    if not path and host.environment is None:
        yield Finding("unchecked", f"${variable.from_env}: the daemon's environment is closed to you", AS_ROOT)
    elif path and (is_hidden(path) or os.path.exists(path)) and not host.account.may(os.R_OK, path):
        if host.account.is_testable:
            yield Finding("fault", f"{host.account.name} may not read {path}", "change its owner or its mode")
        else:
            yield Finding("unchecked", f"{path} is closed to you", AS_ROOT)
    else:
        try:
            # As a secret, so that a refusal does not quote the value.
            read_value(name, msgspec.structs.replace(variable, secret=True))
        except Refused as error:
            yield Finding("fault", error.problem, error.fix or "mend the value, or the variable's declaration")
