"""`checker notify test`."""

from checkerd.cli.terminal import complain, print_json
from checkerd.config.settings import load_settings
from checkerd.control.options import Request
from checkerd.errors import Refused, suggestion
from checkerd.notify.courier import Courier
from checkerd.notify.events import Occasion, stand_in_task, write_notice
from checkerd.runner.node import Node


def send_test(request: Request) -> int:
    settings, name = load_settings(request.config), request.arguments["notifier"]
    if not (notifier := settings.notifiers.get(name)):
        advice = suggestion(name, settings.notifiers) or f"; define it under 'notifiers' in {settings.path}"
        raise Refused(f"unknown notifier '{name}'{advice}")
    task = stand_in_task(request.arguments["procedure"], "SUCCESS", "checker notify test", Node(settings).name)
    task.started = task.finished = task.created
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
