"""Makes and holds what all the runs of one runner share."""

from collections.abc import Callable
from functools import partial

import msgspec

from checkerd.base.confirmed_clock import ConfirmedClock
from checkerd.base.errors import Refused
from checkerd.base.users import operators_group
from checkerd.config.settings import Settings
from checkerd.engine.start import Start
from checkerd.runner.event_topics import EventTopics
from checkerd.runner.lock_queues import LockQueues
from checkerd.runner.node_placement import Node
from checkerd.runner.procedure_catalog import ProcedureCatalog
from checkerd.runner.steady_clock import SteadyClock
from checkerd.store.history import History
from checkerd.store.store import Store
from checkerd.store.task import Task
from checkerd.supervision.command_runner import CommandRunner
from checkerd.supervision.fork_server_client import ForkServerClient

_CLOCK_FACT = "confirmed-clock"


class Resources:
    """Holds the parts below the runner. A reload replaces `settings` and `node`."""

    def __init__(
        self,
        runner_name: str,
        settings: Settings,
        state_dir: str,
        store: Store,
        catalog: ProcedureCatalog,
        events: EventTopics,
        make_fork_server: Callable[[str], ForkServerClient],
    ) -> None:
        self.runner_name = runner_name
        self.settings = settings
        self.store = store
        self.catalog = catalog
        self.events = events
        self.history = History(store)
        self.clock = SteadyClock(store)
        record = store.read_one("facts", _CLOCK_FACT) or b""
        self.confirmed_clock = ConfirmedClock(record, partial(store.put, "facts", _CLOCK_FACT))
        self.node = Node(settings)
        self.locks = LockQueues(settings.places.lock_dir)
        self.processes = CommandRunner(state_dir, make_fork_server, lambda: self.settings.max_commands)
        self.operators = operators_group()

    def seal(self, name: str, start: Start) -> bytes:
        return self.store.vault.seal(msgspec.json.encode(Start(start.values, start.secrets, name)))

    def start_of(self, task: Task) -> Start:
        """Returns the values and secrets that the task started with. Raises Refused if they cannot be unsealed."""
        if task.sealed is None:
            return Start(task.values)
        start = msgspec.json.decode(self.store.vault.open(task.sealed), type=Start)
        if start.procedure not in (None, task.name):
            raise Refused(f"the secrets of task {task.uuid} were given to '{start.procedure}', not to '{task.name}'")
        return start
