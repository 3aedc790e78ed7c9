"""Lets the parts of a daemon hear of each other's changes, without one having to be given another."""

from collections.abc import Callable
from typing import Generic, TypeVarTuple

from checkerd.language.config import Config
from checkerd.language.values import Json
from checkerd.store.task import RunResult, Task

Arguments = TypeVarTuple("Arguments")


class Topic(Generic[*Arguments]):
    """Calls its subscribers at once and in order, so what they store lands in the publisher's transaction."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[*Arguments], object]] = []

    def subscribe(self, subscriber: Callable[[*Arguments], object]) -> None:
        self._subscribers.append(subscriber)

    def publish(self, *arguments: *Arguments) -> None:
        for subscriber in self._subscribers:
            subscriber(*arguments)


class EventTopics:
    """Holds every topic. It is made first, and a part subscribes in its constructor."""

    def __init__(self) -> None:
        self.task_started = Topic[Task, Config]()
        self.task_resumed = Topic[Task]()
        self.approval_wanted = Topic[Task, Config, str]()  # with the question
        self.gauge_set = Topic[Task, Json]()
        self.trouble = Topic[Task, str]()  # a problem that does not decide the run's outcome
        self.task_ended = Topic[Task, Config, RunResult]()
        self.task_counted = Topic[Task]()  # the totals and the notifiers have its outcome
        # These carry a job's name.
        self.file_changed = Topic[str]()
        self.schedules_changed = Topic[str]()
        self.figures_changed = Topic[str]()
        self.cluster_tick_done = Topic[str]()  # it comes later than the wake-up on this node
        self.wrapped_job_changed = Topic[str]()
        self.acknowledged = Topic[str]()
