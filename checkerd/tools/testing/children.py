"""Simulates the sub-procedures of a test. None is run: each ends when and how its answer says."""

from collections.abc import Mapping

import msgspec

from checkerd.api.tasks import ShowTask, WaitForTasks
from checkerd.base.errors import suggestion
from checkerd.base.status import Status, Trigger
from checkerd.base.stop import cancelled
from checkerd.language.model import Procedure
from checkerd.language.values import Json, to_json
from checkerd.process.secret_masking import MASK
from checkerd.store.task import Task
from checkerd.tools.testing.cases import Child

OWN_ID = "00000000-0000-4000-8000-000000000000"
TASK_QUERIES = (ShowTask, WaitForTasks)  # what needs no answer when it is about a simulated child


def running_task(name: str, task_id: str = OWN_ID, now: float = 0) -> Task:
    return Task.stand_in(
        name, Status.RUNNING, Trigger.TEST, "test", uuid=task_id, created=now, started=now, updated=now
    )


def final_values(child: Procedure, given: Mapping[str, Json]) -> dict[str, Json]:
    """Returns the values as the child's task record would show them. Raises ValueError."""
    values = {}
    for name, value in given.items():
        if not (variable := child.variables.get(name)):
            raise ValueError(f"'{child.name}' has no variable '{name}'{suggestion(name, child.variables)}")
        # Masking leaves text where a value of any type was.
        values[name] = (
            MASK if variable.is_secret else value if MASK in to_json(value) else variable.convert(value, name)
        )
    return values


class SimulatedChild(msgspec.Struct):
    task: Task
    ending: Child
    ends_at: float

    def record(self, now: float) -> Json:
        return (self.task if now < self.ends_at else self.final_task()).record()

    def final_task(self) -> Task:
        end = self.ending
        return msgspec.structs.replace(self.task, status=end.status, error=end.error, variables=end.vars)

    def cancel(self, now: float) -> None:
        if now < self.ends_at:
            self.ends_at, self.ending = now, Child(status=Status.CANCELLED, error=cancelled("by request").error)
