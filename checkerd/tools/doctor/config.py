"""Checks that checkerd.yaml loads, and that strangers cannot change it."""

import os
from collections.abc import Iterator

from checkerd.base.errors import Refused
from checkerd.folder.trusted_files import refuse_if_replaceable
from checkerd.language.yaml_file.document import LoadError
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.folders import check_not_world_writable
from checkerd.tools.doctor.host import Host


def check_config(host: Host) -> Iterator[Finding]:
    path, error = host.config, host.config_error
    for line in str(error or "").splitlines():
        cause = error.causes.get(line) if isinstance(error, LoadError) else error and error.__context__
        is_closed = isinstance(cause, PermissionError) and not host.account.is_testable
        if is_closed or (isinstance(cause, KeyError) and host.environment is None):
            yield Finding("unchecked", line, AS_ROOT)
        else:
            yield Finding("fault", line, "mend the file, then run 'checker reload' or start the daemon")
    if not os.path.exists(path):
        yield Finding("ok", f"there is no {path}, so the defaults apply")
        return
    yield from check_not_world_writable(path)
    try:
        refuse_if_replaceable(path)
    except Refused:
        yield from check_not_world_writable(os.path.dirname(os.path.realpath(path)))
    yield Finding("ok", f"{path} loads")
