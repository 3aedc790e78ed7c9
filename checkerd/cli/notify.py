"""`checker notify test`."""

import time

from checkerd.cli.terminal import complain, print_json
from checkerd.config.settings import load_settings
from checkerd.control.options import Request
from checkerd.errors import Refused, suggestion
from checkerd.notify.courier import Courier
from checkerd.notify.events import Occasion, write_notice
from checkerd.process.runfolder import new_task_id
from checkerd.runner.node import Node
from checkerd.store.task import Task


def send_test(request: Request) -> int:
    settings, name = load_settings(request.config), request.arguments["notifier"]
    if not (notifier := settings.notifiers.get(name)):
        advice = suggestion(name, settings.notifiers) or f"; define it under 'notifiers' in {settings.path}"
        raise Refused(f"unknown notifier '{name}'{advice}")
    now, node = time.time(), Node(settings).name
    task = Task(
        seq=0,
        uuid=new_task_id(),
        name=request.arguments["procedure"],
        status="SUCCESS",
        trigger="checker notify test",
        node=node,
        steps_total=0,
        created=now,
        updated=now,
        started=now,
        finished=now,
    )
    notice = write_notice("success", Occasion(task=task, description="A test of this notifier. Nothing ran."), notifier)
    courier = Courier()
    problem = courier.send(notifier.destination, notice).result().problem
    courier.dismiss()
    if request.as_json:
        print_json({"notifier": name, "error": problem})
    elif problem:
        complain(f"cannot notify '{name}': {problem}")
    else:
        print(f"delivered to '{name}'")
    return 1 if problem else 0
