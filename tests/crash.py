"""Kills the daemon at random moments under a mixed load, and checks that nothing was lost, doubled or left behind."""

import random
import signal
import subprocess
import time
import uuid
from collections import Counter
from contextlib import suppress

from checkerd.base import sockets
from tests.harness import until

ID = "{{ @run.task_uuid }}"
# By name: the text, the status it must end in, and the marks that each of its runs must leave.
PROCEDURES = {
    "chain": (
        f"""
        vars: {{seen: []}}
        steps:
          a: {{action: {{apicall: "mark {ID} a", parse: {{op: push, var: seen}}}}}}
          b: {{action: {{apicall: "mark {ID} b", parse: {{op: push, var: seen}}}}}}
          c: {{action: {{apicall: "mark {ID} {{{{ length(seen) }}}}"}}}}
        config: {{lock: false, start-delay: 200ms}}
        """,
        "SUCCESS",
        ["a", "b", "2"],
    ),
    "fan": (
        f"""
        vars: {{items: [p, q, r, s, t]}}
        steps: {{s: {{action: {{shell: 'mark "$ID" "$ITEM"; sleep 0.03', env: {{ID: "{ID}", ITEM: "{{{{*items}}}}"}}, parallel: 3}}}}}}
        config: {{lock: false}}
        """,
        "SUCCESS",
        [*"pqrst"],
    ),
    "locked": (
        f"""
        steps:
          enter: {{action: {{apicall: "mark {ID} enter"}}}}
          leave: {{action: {{apicall: "mark {ID} leave"}}}}
        config: {{lock: the-one, overlap: queue}}
        """,
        "SUCCESS",
        ["enter", "leave"],
    ),
    "parent": (
        f"""
        steps:
          start: {{action: {{apicall: [checker procedure execute locked, checker procedure execute fan], parse: {{var: "@deps"}}}}}}
          wait: {{action: {{apicall: checker procedure execute chain --wait}}}}
          end: {{action: {{apicall: "mark {ID} {{{{ join('+', @deps_status[].task_status) }}}}"}}}}
        config: {{lock: false}}
        """,
        "SUCCESS",
        ["SUCCESS+SUCCESS"],
    ),
    "failing": (
        f"""
        steps:
          s:
            attempts: {{interval: 20ms}}
            conditions: {{apicall: "seq-of {ID}|poll no up", expect: {{value: up}}}}
            action: {{apicall: "seq-of {ID}|try FAIL", attempts: {{max: 3}}}}
        error-handlers: {{tell: {{error-type-default: "*", apicall: "mark {ID} told"}}}}
        config: {{lock: false}}
        """,
        "ERROR",
        ["poll", "poll", "try", "try", "try", "told"],
    ),
    "hanging": (
        "steps: {s: {action: {shell: (setsid sleep 600 &); sleep 600}}}\nconfig: {lock: false, timeout: 200ms, kill-after: 1}",
        "TIMEOUT",
        [],
    ),
    "endless": ("steps: {s: {action: {apicall: sleep 600}}}\nconfig: {lock: false, kill-after: 1}", "CANCELLED", []),
    "ticking": (
        f"steps: {{s: {{action: {{apicall: 'mark {ID} tick'}}}}}}\nconfig: {{schedule: '* * * * * *', lock: false}}",
        "SUCCESS",
        ["tick"],
    ),
}
STARTED_BY_HAND = [name for name in PROCEDURES if name != "ticking"]


class Load:
    def __init__(self, site, chance):
        self.site = site
        self.chance = chance
        self.acknowledged = set()
        self.unanswered = {}
        self.to_cancel = []

    def ask(self, operation, deadline, **arguments):
        """Raises OSError or EOFError if there is no answer by the deadline."""
        with sockets.connect(str(self.site.root / "run/control.sock")) as connection:
            channel = sockets.Channel(connection)
            connection.settimeout(max(deadline - time.monotonic(), 0.0001))
            channel.send({"op": operation, "args": arguments})
            while not (answers := channel.receive()):
                pass
        return answers[0]

    def start(self, task, name, deadline):
        self.unanswered[task] = name
        assert self.ask("procedure.execute", deadline, name=name, task_id=task) == {"result": {"task_uuid": task}}
        del self.unanswered[task]
        self.acknowledged.add(task)
        if name == "endless":
            self.to_cancel.append(task)

    def keep_up_until(self, deadline):
        while time.monotonic() < deadline:
            with suppress(OSError, EOFError):
                self.cancel(self.to_cancel[:-1], deadline)
                # Half of those that got no answer are asked for again; the rest may or may not exist.
                again = self.unanswered.popitem() if self.unanswered and self.chance.random() < 0.5 else None
                fresh = str(uuid.UUID(int=self.chance.getrandbits(128))), self.chance.choice(STARTED_BY_HAND)
                self.start(*again or fresh, deadline)
            time.sleep(max(min(self.chance.uniform(0, 0.05), deadline - time.monotonic()), 0))

    def cancel(self, tasks, deadline):
        for task in tasks:
            self.ask("task.cancel", deadline, task=task)
            self.to_cancel.remove(task)


def crash_repeatedly(site, kills, seed):
    site.configure("defaults: {keep: {runs: 1000000}}")
    for name, (text, _, _) in PROCEDURES.items():
        site.write(name, text)
    chance = random.Random(seed)
    load = Load(site, chance)
    began = time.monotonic()
    site.start()
    start_up = time.monotonic() - began
    for _ in range(kills):
        # Now and then the kill comes while it is still picking up after the last one.
        if chance.random() < 0.2:
            time.sleep(chance.uniform(0.5, 1) * start_up)
        else:
            until(lambda: answers(load))
            load.keep_up_until(time.monotonic() + chance.uniform(0, 0.3))
        assert site.daemon.poll() is None, site.daemon_log[-3000:]
        site.stop(signal.SIGKILL)
        with open(site.root / "daemon.log", "ab") as log:
            site.daemon = subprocess.Popen(["checkerd"], env=site.env, cwd=site.root, stderr=log)
    tasks = drain(site, load)
    check(site, load, tasks)
    return f"{kills} kills with seed {seed}; {len(tasks)} tasks and {len(site.marks)} commands, none lost or doubled"


def answers(load):
    with suppress(OSError, EOFError):
        return load.ask("status", time.monotonic() + 10)
    return None


def drain(site, load):
    until(lambda: answers(load))
    site.checker("procedure", "pause", "ticking")
    for task in site.tasks("--procedure", "endless", "--status", "running", "--status", "pending"):
        site.checker("task", "cancel", task["task_uuid"])
    until(lambda: not site.tasks("--status", "running", "--status", "pending"), limit=120)
    tasks = site.tasks()
    assert site.stop() == 0
    return tasks


def check(site, load, tasks):
    assert load.acknowledged <= {task["task_uuid"] for task in tasks}, "an acknowledged task was lost"
    marks = {}
    for line in site.marks:
        task, _, mark = line.partition("|")
        marks.setdefault(task, []).append(mark)
    children = Counter(task["parent_uuid"] for task in tasks)
    for task in tasks:
        _, status, wanted = PROCEDURES[task["task_name"]]
        if task["task_status"] != "MISSED":
            assert (task["task_status"], sorted(marks.pop(task["task_uuid"], []))) == (status, sorted(wanted)), task
            assert children[task["task_uuid"]] == (3 if task["task_name"] == "parent" else 0), task
    assert not marks, "commands ran for tasks that are not stored"
    inside = [line.split("|") for line in site.marks if line.endswith(("|enter", "|leave"))]
    assert inside == [[task, mark] for task, _ in inside[::2] for mark in ("enter", "leave")], "a lock was shared"
    ticks = [task["created_at"][:19] for task in tasks if task["task_name"] == "ticking" and task["started_at"]]
    assert len(ticks) == len(set(ticks)), "a tick ran twice"
    totals = sum(value for key, value in site.metrics().items() if key[0] == "runs_total")
    assert totals == len(tasks), "the counters disagree with the history"
    until(lambda: not site.processes())
