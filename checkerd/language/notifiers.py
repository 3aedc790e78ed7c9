"""Defines notifiers as they are written, in checkerd.yaml or in a procedure's `notify`."""

import re
from contextlib import suppress
from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec
from yaml import MappingNode, Node

from checkerd.base.errors import suggestion
from checkerd.language.expressions.template import Template
from checkerd.language.reader import Reader, single_template
from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.forms import TEXT, ListOf, takes
from checkerd.language.yaml_file.shapes import Section, list_of

_TROUBLE = ("stuck", "overdue", "broken", "fault")
EVENTS = ("start", "success", "output", "failure", "recovery", "approval", "missed", *_TROUBLE)
# The fields of a task's record, and two that only a notifier has.
RUN_FIELDS = [
    "task_uuid",
    "task_name",
    "task_status",
    "step",
    "task_steps_total",
    "run_error",
    "task_message",
    "run_on_vip",
    "run_on_node",
    "worker_node",
    "node_silent",
    "created_at",
    "updated_at",
    "started_at",
    "finished_at",
    "duration_seconds",
    "trigger",
    "user",
    "requested_by",
    "approvals",
    "parent_uuid",
    "retry_of",
    "instance",
    "vars",
    "waiting_for",
    "question",
    "log_dir",
    "event",
    "description",
]
_FOR_PEOPLE = ("failure", "recovery", "approval", "missed", *_TROUBLE)
_DEFAULT_EVENTS = {
    "mail": _FOR_PEOPLE,
    "url": _FOR_PEOPLE,
    "zabbix": ("success",),
    "sentry": ("failure", "missed", *_TROUBLE),
    "pushgateway": ("success", "failure", "missed"),
    "healthchecks": ("start", "success", "failure"),
}


def read_addresses(text: str) -> tuple[str, ...]:
    """Returns the bare mail addresses in the text. Raises ValueError."""
    addresses = tuple(filter(None, re.split(r"[,;\s]+", re.sub(r"[^,;<]*<([^>]*)>", r"\1", text))))
    if not addresses or not all(re.fullmatch(r"\w[\w.+=/'-]*(@[\w.-]+)?", address) for address in addresses):
        raise ValueError(f"'{text}' is not a mail address; write one like ops@example.com")
    return addresses


@takes(TEXT)
def _template(reader: Reader, node: Node) -> Template:
    compiled = single_template(reader, node)
    for expression in () if reader.is_for_stored_version else compiled.expressions:
        for field in expression.fields_of("@run").difference(RUN_FIELDS):
            advice = suggestion(field, RUN_FIELDS) or "; `checker task show --json` lists them"
            reader.note(node, f"@run has no field '{field}'{advice}", near=expression.source)
    return compiled


@takes(ListOf(TEXT))
def _recipients(reader: Reader, node: Node) -> tuple[str, ...]:
    return tuple(address for item in list_of(shapes.parsed(read_addresses))(reader, node) for address in item)


def _url(example: str, *schemes: str) -> shapes.Shape[str]:
    def check(text: str) -> str:
        url = text.strip()
        with suppress(ValueError):
            parts = urlsplit(url)
            if not schemes and "://" in url:
                return url
            if parts.scheme in schemes and parts.hostname and parts.port != 0 and not re.search(r"[^!-~]", url):
                return url
        # The message leaves the URL out, since it may hold a token.
        raise ValueError(f"this is not the URL that is needed here; write one like {example}")

    return shapes.parsed(check)


class Mail(Section, frozen=True, kw_only=True):
    to: Annotated[tuple[str, ...], _recipients]
    """The recipients' addresses."""
    from_: Annotated[str | None, shapes.text] = None
    """The sender's address."""
    smtp: Annotated[str | None, _url("smtp://user:password@mail.example.com:587", "smtp", "smtps")] = None
    """The server, as smtp://user:password@host:587 or smtps://host. Without it, sendmail is used."""


class Zabbix(Section, frozen=True, kw_only=True):
    item: Annotated[Template, _template]
    """The trapper item's key."""
    host: Annotated[str | None, shapes.text] = None
    """The host's name in Zabbix. The default comes from agent-config."""
    server: Annotated[str | None, shapes.text] = None
    """The Zabbix server or proxy. The default comes from agent-config."""
    agent_config: Annotated[str, shapes.text] = "/etc/zabbix/zabbix_agentd.conf"
    """The path of the Zabbix agent's configuration."""


class Sentry(Section, frozen=True, kw_only=True):
    dsn: Annotated[str, _url("https://KEY@sentry.example.com/1", "http", "https")]
    """The project's DSN."""
    environment: Annotated[str | None, shapes.text] = None
    """The environment to file events under."""


class Notifier(Section, frozen=True, kw_only=True):
    mail: Annotated[Mail | None, shapes.section_or_key(Mail, "to")] = None
    """Send mail: an address, or {to, from, smtp}."""
    url: Annotated[str | None, _url("tgram://TOKEN/CHAT")] = None
    """Send a chat message to this Apprise URL."""
    zabbix: Annotated[Zabbix | None, Zabbix.read] = None
    """Send Zabbix 1 for a success and 0 for a failure."""
    sentry: Annotated[Sentry | None, Sentry.read] = None
    """Send events to Sentry."""
    pushgateway: Annotated[str | None, _url("http://localhost:9091", "http", "https")] = None
    """Push the run's metrics to the Pushgateway at this URL."""
    healthchecks: Annotated[str | None, _url("https://hc.example.com/ping/UUID", "http", "https")] = None
    """Ping this Healthchecks URL."""
    on: Annotated[tuple[str, ...] | None, list_of(shapes.one_of("event", EVENTS))] = None
    """The events to tell of. The default depends on the service."""
    after_failures: Annotated[int, shapes.count] = 1
    """Say nothing until this many failures in a row."""
    remind: Annotated[float | None, shapes.time_limit] = None
    """While failures or other trouble go on, say so again only after this long."""
    subject: Annotated[Template | None, _template] = None
    """The subject, as a template over @run."""
    message: Annotated[Template | None, _template] = None
    """The text, as a template over @run."""

    @property
    def kind(self) -> str:
        return next(kind for kind in _DEFAULT_EVENTS if getattr(self, kind))

    @property
    def events(self) -> tuple[str, ...]:
        events = _DEFAULT_EVENTS[self.kind] if self.on is None else self.on
        # Zabbix takes 1 or 0, and neither is true of a run under way.
        return tuple(event for event in events if event not in ("start", "approval")) if self.zabbix else events

    @property
    def reported_events(self) -> tuple[str, ...]:
        """Returns the events for which somebody gets to read the report, and not just a number."""
        return () if self.zabbix or self.pushgateway else self.events

    @property
    def is_for_people(self) -> bool:
        """Returns whether it carries messages, where the others keep one job's state."""
        return bool(self.mail or self.url or self.sentry)

    @property
    def has_credentials(self) -> bool:
        server = self.mail.smtp if self.mail else self.pushgateway
        return bool(self.url or self.sentry or self.healthchecks or "@" in (server or ""))

    @property
    def destination(self) -> dict[str, object]:
        """Returns where it delivers, as plain data."""
        target = getattr(self, self.kind)
        fields = msgspec.structs.asdict(target) if isinstance(target, Section) else {"url": target}
        return {"kind": self.kind} | {name: value for name, value in fields.items() if name != "item"}

    @classmethod
    def read(cls, document: Reader, node: Node) -> Self:
        given = cls.nodes(document, node)
        if sum(kind in given for kind in _DEFAULT_EVENTS) != 1:
            document.note(node, f"a notifier has exactly one of: {', '.join(_DEFAULT_EVENTS)}")
        used_before = len(document.used)
        notifier = cls(**cls.read_nodes(document, node, given))
        for name in set(document.used[used_before:]) & document.variables.keys() - {"@run"}:
            document.note(node, f"a notifier's templates see only @run; write @run.vars.{name} for a variable")
        return notifier


@takes(Notifier.read, TEXT)
def notifier_or_name(reader: Reader, node: Node) -> Notifier | str:
    if isinstance(node, MappingNode):
        return Notifier.read(reader, node)
    name = reader.text(node)
    if name not in reader.notifiers and not reader.is_for_stored_version:
        advice = suggestion(name, reader.notifiers) or "; define it under 'notifiers' in checkerd.yaml"
        reader.reject(node, f"unknown notifier '{name}'{advice}")
    return name
