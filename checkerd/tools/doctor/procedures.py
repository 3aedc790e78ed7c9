"""Checks that every procedure's file loads."""

from collections.abc import Iterator

from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.host import Host

_MEND = "mend the file; 'checker lint' checks it again"


def check_procedures(host: Host) -> Iterator[Finding]:
    entries, rows = host.entries, {row["name"]: row for row in host.rows}
    for name, row in rows.items():
        if row["error"]:
            is_mended = entries and name in entries and entries[name].procedure
            meanwhile = "its last good version is in force" if row["in_force"] else "it cannot run"
            fix = "run 'checker reload': it loads with the config as that is now" if is_mended else _MEND
            yield Finding("fault", f"{row['error']}\nmeanwhile {meanwhile}", fix, (name,))
    for name, entry in (entries or {}).items():
        if entry.procedure or (name in rows and rows[name]["error"]):
            continue
        if not entry.error:
            yield Finding("unchecked", "the file is being written", "try again when it is saved", (name,))
        elif entry.is_closed and not host.account.is_testable:
            yield Finding("unchecked", "the file is closed to you", AS_ROOT, (name,))
        else:
            yield Finding("fault", entry.error, _MEND, (name,))
    if entries is None and not host.status:
        yield from unread_procedures(host)
    yield Finding("ok", f"{len(entries or rows)} loaded")


def unread_procedures(host: Host) -> Iterator[Finding]:
    """Says which procedures were not read, for each check that looks inside them."""
    if host.entries is None:
        reason = "their folder is closed to you" if host.settings else "the config did not load"
        yield Finding("unchecked", f"the procedures were not read, since {reason}")
    elif names := tuple(name for name, entry in host.entries.items() if not entry.procedure):
        yield Finding("unchecked", "what is in files that did not load", None, names)
