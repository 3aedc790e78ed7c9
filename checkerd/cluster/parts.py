"""Makes the cluster's parts that the runner, the scheduler and the operations are given."""

from collections.abc import Callable, Mapping

from anyio.abc import TaskGroup

from checkerd.cluster.background import Background
from checkerd.cluster.cluster_history import ClusterHistory
from checkerd.cluster.database import SharedDatabase
from checkerd.cluster.endings import Endings
from checkerd.cluster.heartbeat import BEATS_BEFORE_SILENCE, Heartbeat
from checkerd.cluster.history_copier import HistoryCopier
from checkerd.cluster.identity import identity_of
from checkerd.cluster.locks import ClusterLocks
from checkerd.cluster.operations import TasksAcrossNodes
from checkerd.cluster.ownership import Ownership
from checkerd.cluster.peer_statuses import PeerStatuses
from checkerd.cluster.roster import Roster
from checkerd.cluster.runs import RunsAcrossNodes
from checkerd.cluster.sender import Sender
from checkerd.cluster.sent_tasks import SentTasks
from checkerd.cluster.shared_entries import SharedEntries
from checkerd.cluster.shared_schedules import ZONE_FACT
from checkerd.cluster.tick_watch import TickWatch
from checkerd.cluster.ticks import TicksAcrossNodes
from checkerd.cluster.untaken_ticks import UntakenTicks
from checkerd.runner.live_run import Run
from checkerd.runner.shared_resources import Resources


class ClusterParts:
    """Holds the parts, none of which reaches the database until a `Member` starts them."""

    def __init__(
        self,
        resources: Resources,
        live: dict[str, Run],
        group: TaskGroup,
        faults: Mapping[str, str],
        report: Callable[[str, str | None], None],
    ) -> None:
        settings, store, node = resources.settings.cluster, resources.store, resources.node
        assert settings.database
        beat = settings.silent_after / BEATS_BEFORE_SILENCE
        self.identity = identity = identity_of(resources)
        self.zone = (store.read_one("facts", ZONE_FACT) or b"").decode() or None  # None until it has joined
        self.database = database = SharedDatabase(settings.database, identity.uuid, settling_time=max(2 * beat, 1))
        self.heartbeat = Heartbeat(resources, database, identity, faults, report)
        self.background = background = Background(database, group, report)
        sent = SentTasks(store)
        self.copier = copier = HistoryCopier(resources, live, database, sent)
        self.roster = Roster(database, node, copier)
        self.history = history = ClusterHistory(resources, database, sent)
        self.endings = endings = Endings(database, sent)
        self.sender = sender = Sender(resources, live, database, sent, self.roster, copier, endings, background)
        self.locks = ClusterLocks(resources, database, copier, endings)
        ownership = Ownership(resources, database, copier, self.heartbeat, self.locks)
        self.runs = RunsAcrossNodes(resources, database, sent, history, copier, endings, sender, ownership, self.locks)
        self.tasks = TasksAcrossNodes(resources, database, sent, history, sender, ownership)
        watch = TickWatch(database, background, settings.silent_after + beat)
        self.ticks = TicksAcrossNodes(node, identity, database, watch, background)
        self.untaken = UntakenTicks(database, self.heartbeat, resources.events)
        self.shared = SharedEntries(store, database)
        self.peers = PeerStatuses(database)
