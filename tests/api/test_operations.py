import importlib
import pkgutil
from typing import Generic, get_args, get_origin

import msgspec
import pytest

from checkerd import api, service
from checkerd.api import jobs, nodes, procedures, tasks
from checkerd.api.client import Client
from checkerd.api.grammar import InvalidValue, parse_quietly
from checkerd.api.operation import Caller, Handlers, Operation
from checkerd.base.errors import Refused
from checkerd.cluster.roster import Roster
from checkerd.daemon.daemon import Daemon


def classes_in(package):
    names = [module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    members = [each for name in names for each in vars(importlib.import_module(name)).values()]
    return {each for each in members if isinstance(each, type) and each.__module__ in names}


OPERATIONS = sorted((each for each in classes_in(api) if issubclass(each, Operation) and "op" in vars(each)), key=str)


def answer_type(operation):
    (base, *_) = [each for each in operation.__orig_bases__ if get_origin(each) not in (None, Generic)]
    return get_args(base)[0]


def test_each_operation_has_a_name_of_its_own_and_handlers_that_give_its_answer():
    assert len({each.op for each in OPERATIONS}) == len(OPERATIONS) >= 24
    handled = set()
    for owner in (*classes_in(service), Daemon, Roster):
        for name, method in vars(owner).items():
            hints = getattr(method, "__annotations__", {})
            if "operation" in hints and not name.startswith("_"):
                assert hints["return"] == answer_type(hints["operation"]), method
                handled.add(hints["operation"])
    assert handled == set(OPERATIONS)


def test_a_later_handler_replaces_an_earlier_one_and_a_private_method_is_none():
    class First:
        async def show(self, operation: tasks.ShowTask): ...
        async def _helper(self, operation: tasks.CancelTask): ...

    class Second:
        def __init__(self):
            self.asked = []

        async def look(self, operation: tasks.ShowTask):
            self.asked.append(operation.task)

    handlers, second = Handlers(), Second()
    handlers.add(First(), second)
    with pytest.raises(StopIteration):
        handlers.ask(tasks.ShowTask(task="a")).send(None)
    assert (second.asked, list(handlers.operations)) == (["a"], ["task.show"])


@pytest.mark.parametrize(
    ("line", "question", "pinned"),
    [
        ("task wait job job", None, {"tasks": ["id", "id"]}),
        ("task cancel job", None, {"task": "id"}),
        ("task retry job", None, {"task": "id"}),
        ("task approve job", "Go?", {"task": "id", "step": "now"}),
        ("task approve job --step other", "Go?", {"task": "id", "step": "other"}),
        ("task approve job", None, {"task": "id"}),
        ("procedure execute job", None, {}),
    ],
)
def test_names_are_pinned(line, question, pinned):
    operation = parse_quietly(line.split()).action
    records = [{"task_uuid": "id", "step": "now", "question": question} for _ in operation.tasks_named()]
    assert operation.pinned(records) == pinned


@pytest.mark.parametrize(
    ("line", "by_person", "by_run"),
    [
        ("task cancel job", {"who": "root"}, {"who": "task a"}),
        (
            "procedure execute job",
            {"who": "root", "task_id": "0123456789abcdef", "parent": None, "trigger": "manual"},
            {"who": None, "task_id": "0123456789abcdef", "parent": "a", "trigger": "procedure", "secrets": ["s"]},
        ),
        ("procedure schedule job --at 1h", {"schedule": None}, {"schedule": "456789abcdef"}),
    ],
)
def test_the_caller_fills_in_arguments(line, by_person, by_run):
    new_id = "0123456789abcdef"
    for caller, expected in ((Caller("root", new_id), by_person), (Caller("task a", new_id, "a", ["s"]), by_run)):
        operation = parse_quietly(line.split()).action
        operation.note_caller(caller)
        assert {name: getattr(operation, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("line", "error"), [("task list --limit x", InvalidValue), ("task show", Refused), ("task list --x", Refused)]
)
def test_a_bad_value_is_told_from_a_bad_form(line, error):
    with pytest.raises(Refused) as raised:
        parse_quietly(line.split())
    assert raised.type is error


def test_the_daemons_answers_have_the_declared_types(site):
    site.write(
        "job", "config: {schedule: '@yearly'}\nvars: {n: {default: 1}}\nsteps: {s: {action: {apicall: 'false'}}}"
    )
    site.start()
    client = Client([f"{site.root}/run/control.sock"])
    for operation in (
        tasks.ExecuteProcedure(name="job"),
        tasks.WaitForTasks(tasks=["job"]),
        tasks.ListTasks(),
        nodes.ShowStatus(),
        nodes.ListNodes(),
        procedures.AddSchedule(name="job", cron="0 0 1 1 *"),
        procedures.ListTicks(name="job"),
        procedures.PauseProcedure(name="job"),
        procedures.ShowProcedure(name="job"),
        jobs.ListJobs(),
        jobs.ShowSource(name="job"),
    ):
        answer = client.ask(operation)
        assert answer and msgspec.convert(answer, answer_type(type(operation))) == answer
