"""Checks that each notifier could deliver, as far as that shows without sending anything."""

from collections.abc import Iterator

from checkerd.language.notifiers import Notifier, Sentry, Zabbix
from checkerd.notify.zabbix_agent import read_config, wants_tls
from checkerd.tools.doctor.findings import AS_ROOT, Finding
from checkerd.tools.doctor.host import Host

_TRY = "mend the server or the notifier, and try it with 'checker notify test NAME'"


def check_notifiers(host: Host) -> Iterator[Finding]:
    if status := host.status:
        faults = zip(status["faults"], status.get("fault_parts", ()), strict=False)
        yield from (Finding("fault", fault, _TRY) for fault, part in faults if part == "notifier")
        if pending := status["notifications_pending"]:
            fix = "they go out by themselves once their notifier works"
            yield Finding("warning", f"notifications that wait to be delivered: {pending}", fix)
    else:
        yield Finding("unchecked", "undelivered notifications are known only to a daemon that answers")
    if not host.settings:
        yield Finding("unchecked", "the notifiers were not read, since the config did not load")
        return
    for name, notifier in host.settings.notifiers.items():
        for finding in _check(host, notifier):
            yield finding._replace(message=f"'{name}': {finding.message}")
    by_destination: dict[str, list[Finding]] = {}
    for procedure in host.procedures_for_this_node:
        for each in procedure.config.notify:
            if isinstance(each, Notifier):
                if (key := str(each.destination)) not in by_destination:
                    by_destination[key] = list(_check(host, each))
                yield from (finding._replace(procedures=(procedure.name,)) for finding in by_destination[key])
    count = len(host.settings.notifiers) + len(by_destination)
    yield Finding("ok", f"{count} set up" + "; only 'checker notify test NAME' proves a delivery" * bool(count))


def _check(host: Host, notifier: Notifier) -> Iterator[Finding]:
    """Checks one notifier. A service's library is imported only if it is used, since they are slow to load."""
    if notifier.mail and not notifier.mail.smtp:
        yield from _check_sendmail(host)
    elif notifier.url:
        yield from _check_url(notifier.url)
    elif notifier.zabbix and not notifier.zabbix.server:
        yield from _check_agent_config(host, notifier.zabbix)
    elif notifier.sentry:
        yield from _check_dsn(notifier.sentry)


def _check_sendmail(host: Host) -> Iterator[Finding]:
    from checkerd.notify.mail import find_sendmail

    if find_sendmail((host.environment or {}).get("PATH", "")):
        return
    if host.environment is None:
        yield Finding("unchecked", "whether sendmail is on the daemon's PATH", AS_ROOT)
    else:
        yield Finding("fault", "there is no sendmail", "install a mail server, or give the notifier an 'smtp' URL")


def _check_url(url: str) -> Iterator[Finding]:
    import apprise

    if not apprise.Apprise.instantiate(url):
        yield Finding("fault", "Apprise does not accept the URL", "check it against that service's page in its manual")


def _check_agent_config(host: Host, zabbix: Zabbix) -> Iterator[Finding]:
    path, fix = zabbix.agent_config, "install the Zabbix agent, or give the notifier 'agent-config' or 'server'"
    try:
        agent = read_config(path)
    except OSError as error:
        if isinstance(error, PermissionError) and not host.account.is_testable:
            yield Finding("unchecked", f"{path} is closed to you", AS_ROOT)
        else:
            yield Finding("fault", f"cannot read {error.filename or path}: {error.strerror}", fix)
    except ValueError:
        yield Finding("fault", f"{path} is not a Zabbix agent's config that checkerd can read", fix)
    else:
        if wants_tls(agent):
            problem = f"{path} asks for TLS, which checkerd cannot speak to Zabbix"
            yield Finding("fault", problem, "give the notifier a local proxy as its 'server'")


def _check_dsn(sentry: Sentry) -> Iterator[Finding]:
    from sentry_sdk.utils import BadDsn, Dsn

    try:
        Dsn(sentry.dsn)
    except BadDsn:
        yield Finding("fault", "the DSN lacks its key or its project number", "copy it whole from Sentry's settings")
