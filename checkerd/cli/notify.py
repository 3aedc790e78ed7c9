"""Carries out `checker notify test`."""

from checkerd.api.options import Request
from checkerd.base.errors import Refused, suggestion
from checkerd.base.status import Status, Trigger
from checkerd.cli.terminal import complain, print_json
from checkerd.config.settings import load_settings
from checkerd.notify.events import TaskEvent, write_notice
from checkerd.notify.sender import Sender
from checkerd.runner.node_placement import Node
from checkerd.store.task import Task


def send_test(request: Request, name: str, procedure: str) -> int:
    settings = load_settings(request.config)
    if not (notifier := settings.notifiers.get(name)):
        advice = suggestion(name, settings.notifiers) or f"; define it under 'notifiers' in {settings.path}"
        raise Refused(f"unknown notifier '{name}'{advice}")
    task = Task.stand_in(procedure, Status.SUCCESS, Trigger.NOTIFY_TEST, Node(settings).name)
    task.started = task.finished = task.created
    notice = write_notice(
        "success", TaskEvent(task=task, description="A test of this notifier. Nothing ran."), notifier
    )
    sender = Sender()
    problem = sender.send(notifier.destination, notice).result().problem
    sender.dismiss()
    if request.as_json:
        print_json({"notifier": name, "error": problem})
    elif problem:
        complain(f"cannot notify '{name}': {problem}")
    else:
        print(f"delivered to '{name}'")
    return 1 if problem else 0
