"""Defines a procedure's `config` section, which is also the `defaults` of checkerd.yaml."""

from typing import Annotated, Literal, get_args

import msgspec
from yaml import Node

from checkerd.language import KEPT_DAYS, KEPT_RUNS
from checkerd.language.calendar import read_calendar_text
from checkerd.language.expressions.template import DataTemplate, Template
from checkerd.language.notifiers import Notifier, notifier_or_name
from checkerd.language.reader import Reader, environment, single_template, template
from checkerd.language.scalars import DURATION_RANGE_PATTERN, read_boolean, read_duration_range
from checkerd.language.values import ANY, Json
from checkerd.language.variables import Variable, read_typed
from checkerd.language.yaml_file import shapes
from checkerd.language.yaml_file.forms import BOOLEAN, DATA, Either, MapOf, Number, Text, takes
from checkerd.language.yaml_file.shapes import Section
from checkerd.language.zones import read_timezone

LockScope = Literal["node", "cluster"]
Overlap = Literal["skip", "queue", "replace"]
_time_range = shapes.parsed(
    read_duration_range, Either((Number(least=0), Text(DURATION_RANGE_PATTERN, "a range such as 1m-5m")))
)


@takes(MapOf(DATA))
def _schedule_values(reader: Reader, node: Node) -> dict[str, Json]:
    pairs = reader.pairs(node).items()
    return {
        name: read_typed(reader, value, Variable(type=reader.variables.get(name, ANY)), name)
        for name, (_, value) in pairs
    }


class ScheduleEntry(Section, frozen=True, kw_only=True):
    cron: Annotated[str, shapes.parsed(read_calendar_text)]
    """Cron or systemd OnCalendar text."""
    vars: Annotated[dict[str, Json], _schedule_values] = {}
    """Public variables' values for these runs."""


@takes(BOOLEAN, single_template)
def _lock(reader: Reader, node: Node) -> bool | Template:
    switch = read_boolean(reader.text(node))
    return single_template(reader, node) if switch is None else switch


class Keep(Section, frozen=True, kw_only=True):
    runs: Annotated[int, shapes.count] = KEPT_RUNS
    """How many failures to keep, and as many other tasks."""
    days: Annotated[float, shapes.amount] = KEPT_DAYS
    """How many days to keep a task for."""


class Config(Section, frozen=True, kw_only=True):
    description: Annotated[str | None, shapes.text] = None
    """What the procedure is for."""
    tags: Annotated[tuple[str, ...], shapes.list_of(shapes.text)] = ()
    """Words shown by checker procedure list."""
    timeout: Annotated[float | None, shapes.time_limit] = None
    """The limit on a run, counted once it has its lock. The default is none."""
    finally_timeout: Annotated[float | None, shapes.time_limit] = 300.0
    """The limit on the finally steps. The default is 5m."""
    kill_after: Annotated[float, shapes.duration] = 60.0
    """The time between SIGTERM and SIGKILL. The default is 60s."""
    start_delay: Annotated[tuple[float, float], _time_range] = (0.0, 0.0)
    """A random wait before a run: 1m-5m, or one duration for zero up to it."""
    lock: Annotated[bool | Template, _lock] = True
    """true (the default) for one run at a time, false, or a name that procedures can share."""
    lock_scope: Annotated[LockScope | None, shapes.one_of("lock-scope", get_args(LockScope))] = None
    """Where the lock holds. The default is cluster with run-on-vip, or run-on-node and a named lock; else node."""
    overlap: Annotated[Overlap | None, shapes.one_of("overlap", get_args(Overlap))] = None
    """What a run does when the lock is held. By default it is skipped behind its own run, and otherwise queues."""
    run_on_node: Annotated[str | None, shapes.text] = None
    """Run only on the node with this name or uuid, or whose host has this short or full name."""
    run_on_vip: Annotated[bool, shapes.boolean] = False
    """Run only on the node that has the address cluster.vip, or else the cluster's lease."""
    schedule: Annotated[tuple[ScheduleEntry, ...], shapes.list_of(shapes.section_or_key(ScheduleEntry, "cron"))] = ()
    """When to run: cron or systemd OnCalendar text, or {cron, vars}."""
    timezone: Annotated[str | None, shapes.parsed(read_timezone)] = None
    """The schedule's time zone, such as Europe/Berlin. The default is the host's."""
    catchup: Annotated[bool, shapes.boolean] = False
    """Run once for ticks that were missed."""
    stuck_after: Annotated[float | None, shapes.time_limit] = None
    """How long a run may work before the job is stuck. The default follows its longest recent success."""
    late_after: Annotated[float | None, shapes.time_limit] = None
    """How long a tick or a queued run may wait before the job is overdue. For a tick the default is 5m."""
    expect_success: Annotated[float | None, shapes.time_limit] = None
    """The job is overdue when it has had no success for this long."""
    instance: Annotated[Template | None, single_template] = None
    """A template that keeps apart the metrics and alerts of runs with different values."""
    notify: Annotated[tuple[Notifier | str, ...], shapes.list_of(notifier_or_name)] = ()
    """Notifiers, by name or written in place."""
    keep: Annotated[dict[str, Json], Keep.read_keys] = {}
    """How long tasks and their logs are kept."""
    max_log_size: Annotated[int, shapes.size] = 1 << 30
    """The limit on each stream of a run, such as 100MiB. The default is 1GiB."""
    env: Annotated[dict[str, Template | DataTemplate], environment] = {}
    """Environment variables for every command."""
    workdir: Annotated[Template | None, template] = None
    """The folder that commands run in."""
    user: Annotated[Template | None, template] = None
    """The user that commands run as."""

    @property
    def is_placed(self) -> bool:
        """Returns whether the procedure runs on one node of a cluster, and not on each."""
        return bool(self.run_on_node or self.run_on_vip)

    @property
    def has_cluster_lock(self) -> bool:
        """Returns whether its lock holds across the nodes. With `run-on-node`, no other node wants its own lock."""
        if self.lock_scope:
            return self.lock_scope == "cluster"
        return isinstance(self.lock, Template) if self.run_on_node else self.run_on_vip

    @property
    def keeping(self) -> Keep:
        return Keep(**self.keep)

    @property
    def names(self) -> list[Template | None]:
        """Returns the templates that name a run's instance and its lock."""
        return [self.instance, self.lock if isinstance(self.lock, Template) else None]

    @property
    def templates(self) -> list[Template | DataTemplate | None]:
        return [*self.env.values(), self.workdir, self.user, *self.names]

    def overridden(self, keys: dict[str, Json]) -> "Config":
        """Returns these defaults overridden by a procedure's own keys. `env` and `keep` are merged key by key."""
        merged = {name: getattr(self, name) | keys[name] for name in ("env", "keep") if name in keys}
        return msgspec.structs.replace(self, **keys | merged) if keys else self
