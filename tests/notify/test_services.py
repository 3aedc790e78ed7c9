import json
import re
import shutil
import socket
import sqlite3
import subprocess
import urllib.request
from contextlib import closing, suppress

import pytest

from checkerd.base.status import Status, Trigger
from checkerd.language.notifiers import Notifier
from checkerd.notify import healthchecks, pushgateway
from checkerd.notify.events import TaskEvent, write_notice
from checkerd.notify.notice import DeliveryError
from checkerd.notify.zabbix import deliver as deliver_to_zabbix
from checkerd.store.task import Task
from tests.harness import until
from tests.peers import WebServer, free_port

ZABBIX_PROXY = shutil.which("zabbix_proxy", path="/usr/sbin")


def run_with(site, notifier, script, name="job"):
    site.tool("work", script)
    site.write(name, f"steps: {{s: {{action: {{apicall: work}}}}}}\nconfig: {{notify: {notifier}}}")
    if not site.daemon:
        site.start()
    record = site.wait(site.execute(name))
    until(lambda: not site.json("status")["notifications_pending"])
    return record


def sample_notice():
    task = Task.stand_in("job", Status.SUCCESS, Trigger.NOTIFY_TEST, "node")
    return write_notice("success", TaskEvent(task=task), Notifier())


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def test_healthchecks(site, web):
    notifier = f"{{healthchecks: 'http://{web.address}/ping/abc?create=1'}}"
    runs = [run_with(site, notifier, script) for script in ("true", "seq -f 'я%g' 9000; echo disk is full; false")]
    assert [each.path.partition("&rid=")[2] for each in web.requests] == [
        run["task_uuid"] for run in runs for _ in ("start", "end")
    ]
    assert web.paths == [f"/ping/abc{signal}?create=1" for signal in ("/start", "", "/start", "/fail")]
    assert b"disk is full" in web.requests[-1].body.encode()[:10_000]


def test_a_ping_that_healthchecks_ignores_is_not_delivered(web):
    web.answer = b"OK (not found)" + b" " * 9000
    with pytest.raises(DeliveryError, match=r"ignored the ping: OK \(not found\)"):
        healthchecks.deliver({"url": f"http://{web.address}"}, sample_notice())


def test_a_pushgateway_gets_the_figures_of_a_notice_with_no_job_behind_it(web):
    pushgateway.deliver({"url": f"http://{web.address}"}, sample_notice())
    assert re.search(r'^checkerd_procedure_last_run_success{procedure="job".*} 1$', web.requests[0].body, re.MULTILINE)


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("TLSConnect=psk", "asks for TLS"),
        ("ServerActive=,", "names no Zabbix server"),
        ("Include=agent.conf", "includes itself"),
        ("[section]", "not Key=value"),
    ],
)
def test_an_agents_config_that_cannot_be_followed_is_an_error(tmp_path, config, said):
    (path := tmp_path / "agent.conf").write_text(config)
    with pytest.raises((DeliveryError, ValueError), match=said):
        deliver_to_zabbix({"host": None, "server": None, "agent_config": str(path)}, sample_notice())


def test_waiting_for_approval_is_no_success_and_hides_no_failure(site, web):
    targets = (
        f"healthchecks: 'http://{web.address}/ping'",
        f"pushgateway: 'http://{web.address}'",
        f"sentry: {{dsn: 'http://key@{web.address}/7'}}",
    )
    notifiers = ", ".join(f"{{{target}, on: [approval, failure]}}" for target in targets)
    site.write("job", f"steps: {{s: {{approve: Go, action: {{apicall: 'false'}}}}}}\nconfig: {{notify: [{notifiers}]}}")
    site.start()
    task = site.execute("job")
    until(lambda: len(web.requests) == 3)
    site.checker("task", "approve", task)
    until(lambda: len(web.requests) == 6)

    def sent_to(start):
        return [request for request in web.requests if request.path.startswith(start)]

    assert {
        "pings": [path for path in web.paths if path.startswith("/ping")],
        "successes": ["last_success" in request.body for request in sent_to("/metrics")],
        "events": len({json.loads(request.body.splitlines()[2])["event_id"] for request in sent_to("/api")}),
    } == {"pings": ["/ping/log", "/ping/fail"], "successes": [False, False], "events": 2}


def test_a_webhook_that_redirects_to_a_login_page_has_not_delivered(site, web):
    with WebServer() as login:
        web.status, web.answer_headers = 302, {"Location": f"http://{login.address}/login"}
        site.configure(f"notifiers: {{it: {{url: 'json://{web.address}'}}}}")
        done = site.checker("notify", "test", "it")
    assert done.returncode == 1 and "302" in done.stderr


def test_sentry(site, web):
    record = run_with(
        site, f"{{sentry: {{dsn: 'http://key@{web.address}/7', environment: live}}}}", "echo disk is full; false"
    )
    (request,) = web.requests
    event = json.loads(request.body.splitlines()[2])
    assert request.path == "/api/7/envelope/" and "sentry_key=key" in request.headers["X-Sentry-Auth"]
    assert (event["level"], event["environment"], event["tags"]["procedure"]) == ("error", "live", "job")
    assert "disk is full" in event["message"] and event["event_id"] == record["task_uuid"].replace("-", "")


def test_a_chat_message_fits_keeps_the_end_and_pages_nobody(site, web):
    run_with(site, f"{{url: 'json://{web.address}'}}", "seq 100000; echo '<!channel> @everyone the end'; false")
    message = json.loads(web.requests[0].body)["message"]
    assert len(message) <= 4000 and "Error: CommandError" in message and message.endswith("the end")
    assert "<!channel>" not in message and "@everyone" not in message


def test_output_stays_text_in_html(site, web):
    run_with(site, f"{{url: 'json://{web.address}?format=html'}}", "echo '<b>bold</b>'; false")
    assert "&lt;b&gt;bold" in json.loads(web.requests[0].body)["message"]


@pytest.mark.parametrize(
    ("notifier", "said"), [("healthchecks: 'http://%s/x'", "302"), ("url: 'nonsense://%s'", "does not accept")]
)
def test_notify_test_says_what_went_wrong(site, web, notifier, said):
    web.status = 302
    site.configure(f"notifiers: {{it: {{{notifier % web.address}}}}}")
    done = site.checker("notify", "test", "it")
    assert done.returncode == 1 and said in done.stderr
    assert site.checker("notify", "test", "other").returncode == 2


@pytest.mark.skipif(not shutil.which("prometheus-pushgateway"), reason="needs Debian's prometheus-pushgateway")
def test_a_real_pushgateway_keeps_the_last_success_through_a_failure(site):
    address = f"127.0.0.1:{(port := free_port())}"
    words = ["prometheus-pushgateway", f"--web.listen-address={address}", "--persistence.file="]
    subprocess.Popen(words, env=site.env, stderr=subprocess.DEVNULL)
    until(lambda: is_listening(port))
    for script in ("true", "false"):
        run_with(site, f"{{pushgateway: 'http://{address}'}}", script, name="ночь 50%")
    with urllib.request.urlopen(f"http://{address}/metrics") as page:
        lines = [line for line in page.read().decode().splitlines() if 'procedure="ночь 50%"' in line]
    values = {line.partition("{")[0]: float(line.split()[-1]) for line in lines}
    assert values["checkerd_procedure_last_run_success"] == 0
    assert (
        values["checkerd_procedure_last_success_timestamp_seconds"]
        < values["checkerd_procedure_last_run_timestamp_seconds"]
    )


@pytest.fixture
def zabbix(site):
    """A real proxy that knows the host web-1 and its trapper item job.ok. Gives the values that it has stored."""
    if not ZABBIX_PROXY:
        pytest.skip("needs Debian's zabbix-proxy-sqlite3")
    folder, port = site.root, free_port()
    settings = {"ProxyMode": 1, "Server": "127.0.0.1", "ListenIP": "127.0.0.1", "ListenPort": port, "AllowRoot": 1}
    settings |= {
        "DBName": folder / "zabbix.db",
        "PidFile": folder / "zabbix.pid",
        "LogType": "console",
        "SocketDir": ".",
    }
    settings |= dict.fromkeys(
        ("StartPollers", "StartPollersUnreachable", "StartPingers", "StartDiscoverers", "StartHTTPPollers"), 0
    )
    (folder / "proxy.conf").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    (folder / "agent.d").mkdir()
    (folder / "agent.conf").write_text(f"Server=127.0.0.0/8\nHostname=old\n  Include={folder}/agent.d/*.conf\n")
    (folder / "agent.d/own.conf").write_text(f"ServerActive=[::1]:{free_port()};127.0.0.1:{port}\nHostname=web-1,www\n")

    def start():
        proxy = subprocess.Popen(
            [ZABBIX_PROXY, "-f", "-c", folder / "proxy.conf"], cwd=folder, stdout=subprocess.PIPE, text=True
        )
        next(line for line in proxy.stdout if "[trapper #1]" in line)
        return proxy

    def stop(proxy):
        proxy.terminate()
        proxy.communicate()

    def query(sql):
        with closing(sqlite3.connect(folder / "zabbix.db", timeout=30)) as database, database:
            return database.execute(sql).fetchall()

    stop(start())  # which makes the database
    query("INSERT INTO hosts (hostid, host, name, status) VALUES (1, 'web-1', 'web-1', 0)")
    query("INSERT INTO items (itemid, hostid, type, key_, value_type, status) VALUES (1, 1, 2, 'job.ok', 3, 0)")
    query("INSERT INTO item_rtdata (itemid) VALUES (1)")
    proxy = start()
    yield lambda: [value for (value,) in query("SELECT value FROM proxy_history ORDER BY id")]
    stop(proxy)


def test_a_real_zabbix_gets_the_value_and_one_that_it_drops_is_an_error(site, zabbix):
    target = f"{{item: '{{{{ @run.task_name }}}}.ok', agent-config: {site.root}/agent.conf}}"
    site.configure(f"notifiers: {{monitor: {{zabbix: {target}, on: [success, failure]}}}}")
    for script in ("true", "false"):
        run_with(site, "monitor", script)
    until(lambda: zabbix() == ["1", "0"])
    done = site.checker("notify", "test", "monitor")
    assert done.returncode == 1 and "host 'web-1' has the trapper item 'test.ok'" in done.stderr

    # Each of several servers gets the value once, whichever of them is down.
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        own = site.root / "agent.d/own.conf"
        own.write_text(own.read_text().replace("=[", f"=127.0.0.1:{down.getsockname()[1]},["))
        site.execute("job")
        until(lambda: site.json("status")["faults"] and len(zabbix()) == 3)
        own.write_text(own.read_text().replace(f"127.0.0.1:{down.getsockname()[1]},", ""))
    until(lambda: not site.json("status")["notifications_pending"])
    run_with(site, "monitor", "true")
    assert until(lambda: (values := zabbix())[-1] == "1" and values) == ["1", "0", "0", "1"]
