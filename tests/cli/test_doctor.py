import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from checkerd.base.errors import Refused
from checkerd.config.settings import load_settings
from checkerd.tools.doctor import procedure_files
from checkerd.tools.doctor.config import check_config
from tests.cluster.conftest import make_cluster  # noqa: F401
from tests.harness import FOLDERS, until
from tests.postgres import PostgresServer


def examine(site):
    done = site.checker("doctor", "--json")
    findings = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (int(any(each["level"] == "fault" for each in findings)), "")
    assert all(each["fix"] for each in findings if each["level"] in ("fault", "warning"))
    return findings


def said(findings, check, level="fault"):
    return "\n".join(
        f"{each['message']} [{' '.join(each['procedures'])}] {each['fix']}"
        for each in findings
        if (each["check"], each["level"]) == (check, level)
    )


def calling(command, more=""):
    return f"steps: {{s: {{action: {{{command}}}}}}}\n{more}"


def test_with_no_daemon_it_finds_each_fault_and_touches_nothing(site, web):
    site.configure(f"""
        plugins: {{cluster: [no-such-cli]}}
        notifiers:
          chat: {{url: "nowhere://SECRET/1"}}
          zabbix: {{zabbix: {{item: ok, agent-config: {site.root}/no-agent.conf}}}}
          sentry: {{sentry: {{dsn: "https://SECRET@localhost/"}}}}
          ping: {{healthchecks: "http://{web.address}/SECRET"}}
    """)
    (site.root / "log").mkdir()
    (site.root / "log").chmod(0o777)
    (site.root / "state").touch()
    (site.root / "prom").mkdir()
    (site.root / "prom/checkerd.prom").touch()
    os.utime(site.root / "prom/checkerd.prom", (0, 0))
    (site.root / "bin/dos").write_bytes(b"#!/bin/sh\r\n")
    (site.root / "bin/dos").chmod(0o755)
    (site.root / "bin/plain").touch()
    site.write("broken", "steps: {s: {acton: 1}}")
    site.write("told", calling("apicall: [mark, checker status]", "config: {schedule: '@daily', notify: [ping]}"))
    site.write("untold", calling("apicall: [no-such-tool, dos, plain]", "config: {schedule: '@daily'}"))
    site.write("lost", calling("apicall: no-such-tool, user: no-such-user, workdir: /no/such/folder"))
    site.write("open", calling("apicall: '{{ tool }}'", "vars: {tool: ls}"))
    site.tool("ssh", "mark ssh")
    site.write("remote", calling("apicall: not-here, ssh: db1, workdir: /not-here"))
    site.write("last", calling("sleep: 1s", "finally: {f: {when: {apicall: no-such-check}, action: {const: 1}}}"))
    (site.root / "port").write_text("SECRET")
    sources = "{key: {from-file: ../no-key}, port: {from-file: ../port, type: number, secret: false}}"
    site.write("sourced", calling("const: 1", f"vars: {sources}"))
    site.write("elsewhere", calling("apicall: not-here", "config: {run-on-node: another}"))

    def files():
        return {path: path.stat().st_ctime_ns for path in site.root.rglob("*")}

    before, findings, text = files(), examine(site), site.checker("doctor").stdout
    assert (files(), web.requests) == (before, [])
    assert "SECRET" not in text + str(findings) and f"fix: chmod o-w {site.root}/log\n" in text
    expected = {
        "daemon": ["not running"],
        "folders": ["log is world-writable", "state is not a folder"],
        "metrics": ["min old"],
        "procedures": ["broken.yaml:1:"],
        "notifiers": ["'chat': Apprise", "no-agent.conf: No such file", "'sentry': the DSN"],
        "alerts": ["would reach nobody", "[untold]"],
        "variables": ["no-key: it does not exist [sourced] create it", "'port' is of type number"],
        "programs": [
            "no-such-check",
            "plugin 'cluster': 'no-such-cli'",
            "[lost untold]",
            "no user 'no-such-user'",
            "workdir /no/such/folder",
            r"'/bin/sh\r'",
            "may not run",
        ],
    }
    assert [
        (check, part) for check, parts in expected.items() for part in parts if part not in said(findings, check)
    ] == []
    assert "told]" not in said(findings, "programs").replace("untold", "") and "not-here" not in text
    assert "template [open]" in said(findings, "programs", "unchecked")


def test_it_finds_what_strangers_could_change_and_files_that_cannot_be_used(site):
    (site.root / "checkerd.yaml").chmod(0o666)
    site.root.chmod(0o777)
    (site.root / "prom").mkdir()
    (site.root / "prom").chmod(0o777)
    (site.root / "tls.conf").write_text("TLSConnect=psk")
    (site.root / "odd.conf").write_text("[agent]")
    agents = [{"zabbix": {"item": "ok", "agent-config": f"{site.root}/{name}.conf"}} for name in ("tls", "odd")]
    site.write("told", calling("const: 1", f"config: {{notify: {json.dumps(agents)}}}"))
    site.write("twin", calling("const: 1"))
    (site.procedures / "twin.yml").touch()
    (site.procedures / "linked.yaml").symlink_to(site.root / "tls.conf")
    with open(site.procedures / "open.yaml", "w"):
        findings = examine(site)
    fixes = [each["fix"] for each in findings if each["check"] == "config"]
    assert fixes[-2:] == [f"chmod o-w {site.root}/checkerd.yaml", f"chmod o-w {site.root}"]
    assert "anyone can replace the metrics" in said(findings, "folders")
    assert "asks for TLS" in said(findings, "notifiers") and "not a Zabbix agent's" in said(findings, "notifiers")
    assert "has the same name" in said(findings, "procedures") and "[linked]" in said(findings, "procedures")
    assert "being written [open]" in said(findings, "procedures", "unchecked")


def test_a_file_that_is_closed_to_us_is_told_from_one_that_is_broken(site, monkeypatch):
    def read(path):
        if path.endswith("closed.yaml"):
            raise PermissionError(13, "Keine Berechtigung")
        raise Refused("Permission denied")

    monkeypatch.setattr(procedure_files, "read_whole", read)
    for name in ("closed", "broken"):
        site.write(name, "")
    files = procedure_files.load_folder(load_settings(str(site.root / "checkerd.yaml")))
    assert {name: file.is_closed for name, file in files.items()} == {"closed": True, "broken": False}


def test_a_config_whose_sources_are_closed_to_us_is_told_from_one_that_is_broken(site, monkeypatch):
    def read(path):
        raise PermissionError(13, "Keine Berechtigung")

    monkeypatch.setattr("checkerd.config.document.read_value_file", read)
    site.configure(
        "node: {name: {from-file: name}, uuid: {from-env: NOT_SET}}\nPermission denied environment variable: 1"
    )
    with pytest.raises(Refused) as raised:
        load_settings(path := str(site.root / "checkerd.yaml"))
    host = SimpleNamespace(config=path, config_error=raised.value, environment=None)
    for is_testable, levels in ((False, ["unchecked", "unchecked", "fault"]), (True, ["fault", "unchecked", "fault"])):
        host.account = SimpleNamespace(is_testable=is_testable)
        assert [finding.level for finding in check_config(host)][:3] == levels


def test_it_sees_with_the_daemons_eyes_and_outlasts_a_broken_config_and_a_hang(site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        site.configure("notifiers: {ping: {healthchecks: {from-env: PING}, on: [failure]}}")
        site.write("job", calling("shell: exit 3", "config: {schedule: '@yearly', notify: [ping]}"))
        site.write("mine", calling("apicall: only-in-my-shell", "vars: {ping: {from-env: PING}}"))
        site.start("env", f"PING=http://127.0.0.1:{closed.getsockname()[1]}/SECRET")
        (site.root / "bin").rename(site.root / "tools")
        (site.root / "tools/only-in-my-shell").symlink_to("mark")
        site.env["PATH"] += f":{site.root}/tools"
        site.wait(site.execute("job"))
        site.checker("procedure", "pause", "job", "--reason", "disk swap")
        until(lambda: site.json("status")["faults"])
        findings = examine(site)
    assert "loads" in said(findings, "config", "ok") and "SECRET" not in str(findings)
    assert "'only-in-my-shell' is not on the daemon's PATH" in said(findings, "programs")
    assert said(findings, "variables", "ok")
    assert "cannot notify 'ping'" in said(findings, "notifiers")
    assert "it is resumed) [job] checker procedure resume job" in said(findings, "jobs", "warning")

    site.write("broken", "steps: [")
    until(lambda: "broken" in site.listed())
    site.configure("notifiers: [")
    findings = examine(site)
    assert "meanwhile it cannot run [broken]" in said(findings, "procedures")
    assert "checkerd.yaml:" in said(findings, "config") and "running" in said(findings, "daemon", "ok")
    assert "config did not load" in said(findings, "programs", "unchecked")

    site.daemon.send_signal(signal.SIGSTOP)
    assert "did not answer" in said(examine(site), "daemon")


@pytest.mark.skipif(not shutil.which("prometheus-node-exporter"), reason="needs node_exporter")
def test_it_agrees_with_a_real_node_exporter_on_what_that_can_read(site, root_only):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def is_exported():
        with suppress(OSError), urllib.request.urlopen(f"http://{address}/metrics") as answer:
            return "yes" if b"\ncheckerd_heartbeat" in answer.read() else "no"

    # Not in the site's folder, which pytest closes to other users.
    with tempfile.TemporaryDirectory() as closed:
        folder = Path(closed, "prom")
        flags = ["--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory", folder]
        words = ["prometheus-node-exporter", *flags, f"--web.listen-address={address}"]
        exporter = subprocess.Popen(words, env=site.env, user="nobody", group=65534, extra_groups=[])
        assert until(is_exported) == "no"
        assert f"(process {exporter.pid}) reads {folder}, and" in said(examine(site), "metrics")

        (site.root / "checkerd.yaml").write_text(FOLDERS.replace(": prom", f": {folder}"))
        site.write("job", calling("shell: 'true'", "config: {schedule: '@yearly'}"))
        site.start()
        until((folder / "checkerd.prom").exists)
        assert is_exported() == "no" and f"chmod o+x {closed}," in said(examine(site), "metrics")

        os.chmod(closed, 0o701)
        findings = examine(site)
        assert is_exported() == "yes" and "user nobody) can read" in said(findings, "metrics", "ok")
        assert [(each["check"], each["level"]) for each in findings if each["level"] != "ok"] == [("alerts", "warning")]
        site.stop()
        exporter.kill()
        exporter.wait()


def test_in_a_cluster_it_finds_nodes_that_are_missing_and_an_outage(make_cluster):  # noqa: F811
    with PostgresServer() as server:
        a, b = cluster = make_cluster(database=server.new_database())
        a.configure(a.identity + "cluster: {}")
        a.start()
        assert "cluster" not in {each["check"] for each in examine(a)}
        a.stop()
        a.configure(a.identity)
        for name, node in {"named": "B", "by-uuid": "uuid-of-b", "astray": "c"}.items():
            a.write(name, calling("const: 1", f"config: {{run-on-node: {node}}}"))
        cluster.start()
        b.stop(signal.SIGKILL)
        until(lambda: cluster.states(a)["b"] == "silent")
        silent, astray = said(examine(a), "cluster").splitlines()
        assert "'b' has been silent" in silent and "asks for 'c'" in astray and "[astray]" in astray

        server.stop()
        until(lambda: not a.json("status")["cluster"]["database_up"])
        findings = examine(a)
        assert "reconnects by itself" in said(findings, "daemon") and "away" in said(findings, "cluster", "unchecked")
