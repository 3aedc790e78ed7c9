"""Several sites on one database. They share their marks and gates, and each command knows its $NODE."""

import json

import psycopg

from tests.harness import TOOLS, Site, until

KEY = "0123456789abcdef" * 2


def doing(command, config="", variables=""):
    return f"vars: {{{variables}}}\nsteps: {{s: {{action: {{apicall: '{command}'}}}}}}\nconfig: {{{config}}}"


def refusal(node, *words):
    done = node.checker(*words)
    assert done.returncode in (1, 2), done
    return done.stderr


class Cluster:
    def __init__(self, root, database, names="abc", **settings):
        self.root = root
        self.settings = {"database": database, "silent-after": "3s"} | settings
        self.nodes = {}
        (root / "marks").touch()
        for name in names:
            self.add(name)

    def add(self, name, uuid=None):
        (self.root / name).mkdir()
        node = self.nodes[name] = Site(self.root / name, self.settings)
        node.name, node.shared = name, self.root
        node.identity = f"node: {json.dumps({'name': name, 'uuid': uuid or f'uuid-of-{name}'})}\n"
        node.configure(node.identity)
        node.env |= {"NODE": name}
        for tool, body in TOOLS.items():
            node.tool(tool, body.replace("$SITE", str(self.root)))
        node.tool("here", 'exec mark "$* on $NODE"')
        return node

    def __iter__(self):
        return iter(self.nodes.values())

    def write(self, name, text):
        for node in self:
            node.write(name, text)

    def start(self):
        for node in self:
            node.start()

    def states(self, asked):
        return {node["name"]: node["state"] for node in asked.json("node", "list")}

    def vip_holder(self, asked):
        return self.nodes[until(lambda: [n["name"] for n in asked.json("node", "list") if n["holds_vip"]])[0]]

    def sql(self, text, *parameters):
        with psycopg.connect(self.settings["database"], autocommit=True, options="-c search_path=checkerd") as database:
            cursor = database.execute(text, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def clean_up(self):
        for node in self:
            node.clean_up()
