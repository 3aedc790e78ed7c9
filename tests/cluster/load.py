"""A steady stream of mixed tasks on every node, and the check that each action ran once and each failure was mailed."""

import json
import random
import socket
import threading
import uuid
from collections import defaultdict
from contextlib import suppress

from tests.harness import until

ID = "{{ @run.task_uuid }}"
TWO_STEPS = f"steps: {{in: {{action: {{apicall: 'mark {ID} %s'}}}}, out: {{action: {{apicall: 'mark {ID} %s'}}}}}}\n"
# By name: the text, and the marks that each of its runs must leave.
PROCEDURES = {
    "plain": (TWO_STEPS % ("1", "2") + "config: {lock: false}", ["1", "2"]),
    "locked": (TWO_STEPS % ("enter", "leave") + "config: {lock-scope: cluster, overlap: queue}", ["enter", "leave"]),
    "leased": (TWO_STEPS % ("1", "2") + "config: {lock: false, run-on-vip: true}", ["1", "2"]),
    "slow": (
        f"steps: {{s: {{action: {{shell: 'mark $ID $N; sleep 0.4', env: {{ID: '{ID}', N: '{{{{*n}}}}'}}}}}}}}\n"
        "vars: {n: [p, q, r]}\nconfig: {lock: false}",
        [*"pqr"],
    ),
    "failing": (
        f"steps: {{s: {{action: {{shell: 'mark $ID 1; false', env: {{ID: '{ID}'}}}}}}}}\n"
        f"config: {{lock: false, notify: {{mail: ops@example.com, subject: 'failed {ID}'}}}}",
        ["1"],
    ),
    "parent": (
        f"""
        steps:
          start:
            action:
              apicall: [checker procedure execute plain --node b, checker procedure execute plain --node c]
              parse: {{var: "@deps"}}
          wait: {{action: {{apicall: checker procedure execute plain --node a --wait}}}}
          end: {{action: {{apicall: "mark {ID} {{{{ join('+', @deps_status[].task_status) }}}}"}}}}
        config: {{lock: false}}
        """,
        None,  # the statuses of its children on b and c
    ),
}


def ask(node, operation, /, patience=30, **arguments):
    """The daemon's whole answer, at far less cost than `checker`. Empty if it gives none."""
    with suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(patience)
        connection.connect(str(node.root / "run/control.sock"))
        connection.sendall(json.dumps({"op": operation, "args": arguments}).encode() + b"\n")
        with connection.makefile("rb") as answers:
            return json.loads(answers.readline())
    return {}


class Load:
    """Make it before the daemons start. It asks for tasks while it is entered."""

    def __init__(self, cluster, seed=1, pause=0.1):
        self._nodes, self._pause = list(cluster), pause
        self._is_over = threading.Event()
        self._askers = [
            threading.Thread(target=self._keep_asking, args=(node, random.Random(f"{seed}{node.name}")))
            for node in cluster
        ]
        self.acknowledged, self.refused, self.given_up = set(), set(), set()
        self._mail = cluster.root / "mail"
        self._mail.touch()
        for node in cluster:
            node.configure(node.identity + "defaults: {keep: {runs: 1000000}}")
            node.tool("sendmail", f"grep ^Subject >>{self._mail}")
        for name, (text, _) in PROCEDURES.items():
            cluster.write(name, text)

    def __enter__(self):
        for asker in self._askers:
            asker.start()
        return self

    def __exit__(self, *details):
        self._is_over.set()
        for asker in self._askers:
            asker.join()

    def see_progress(self):
        wanted = len(self.acknowledged) + 15
        until(lambda: len(self.acknowledged) >= wanted, limit=60)

    def check(self, excuses=("VipLost",)):
        """Gives the tasks, once all have ended. One whose error starts with an excuse may have stopped part of the way."""
        node = self._nodes[0]

        def history_of(node):
            tasks = ask(node, "task.list", limit=1_000_000).get("result", [])
            return {
                task["task_uuid"]: task | {"on_other_node": None} for task in tasks if task["task_name"] in PROCEDURES
            }

        def is_idle(node):
            return ask(node, "task.list", statuses=["PENDING", "RUNNING"], limit=1) == {"result": []}

        until(
            lambda: (
                all(map(is_idle, self._nodes)) and all(history_of(each) == history_of(node) for each in self._nodes[1:])
            ),
            limit=180,
        )
        tasks = history_of(node)
        assert self.acknowledged <= tasks.keys(), "an acknowledged task was lost"
        lines, marks = [line.split("|") for line in node.marks], defaultdict(list)
        for task_id, mark in lines:
            marks[task_id].append(mark)
        assert marks.keys() <= tasks.keys(), "commands ran for tasks that are not stored"
        assert not self.refused & marks.keys(), "a task ran though its caller was told that nothing was started"
        children = defaultdict(list)
        for task in sorted(tasks.values(), key=lambda task: task["worker_node"] or ""):
            children[task["parent_uuid"]].append(task)
        for task_id, task in tasks.items():
            wanted, left = PROCEDURES[task["task_name"]][1], marks[task_id]
            if task["task_name"] == "parent":
                # One that was given up and had in truth succeeded may have been seen either way.
                is_in_doubt = any(child["task_uuid"] in self.given_up for child in children[task_id])
                wanted = (
                    left[:1] if is_in_doubt else ["+".join(child["task_status"] for child in children[task_id][1:])]
                )
            if task["task_status"] == "SUCCESS":
                assert (left, len(children[task_id])) == (wanted, 3 * (task["task_name"] == "parent")), task
            elif task["task_name"] == "failing" and task["run_error"].startswith("CommandError"):
                assert left == wanted, task
                until(lambda task_id=task_id: f"failed {task_id}" in self._mail.read_text())
            else:
                if task["run_error"].startswith("Cancelled: its parent"):
                    assert task["parent_uuid"] in self.given_up, task  # nothing else here stops a parent
                else:
                    assert task_id in self.refused or task["run_error"].startswith(excuses), task
                assert left == wanted[: len(left)], task
        inside = [line for line in lines if line[1] in ("enter", "leave")]
        inside = [
            line for line in inside if tasks[line[0]]["task_status"] == "SUCCESS" and line[0] not in self.given_up
        ]
        assert inside == [[task, mark] for task, _ in inside[::2] for mark in ("enter", "leave")], "a lock was shared"
        return list(tasks.values())

    def _keep_asking(self, node, chance):
        while not self._is_over.wait(chance.uniform(0, 2 * self._pause)):
            task, name = str(uuid.UUID(int=chance.getrandbits(128))), chance.choice(list(PROCEDURES))
            where = None if name == "leased" else chance.choice(self._nodes).name
            answer = ask(node, "procedure.execute", name=name, task_id=task, node=where)
            if "result" in answer:
                self.acknowledged.add(task)
            elif answer.get("error", "").startswith("nothing was started"):
                self.refused.add(task)
