"""What reaches a service fits it, says where it was cut, and stays text."""

import json
import os
import ssl
import subprocess

import apprise
import pytest
import trustme

from checkerd.notify.chat import compose
from checkerd.notify.notice import Notice
from tests.harness import BIN, until
from tests.notify.test_services import run_with
from tests.peers import WebServer, free_port

MARKUP = "```\n# [pay here](http://example.com) **now** @**all** ````"


def notice(message="It failed.", **output):
    run = {"task_status": "ERROR"}
    return Notice(event="failure", job={}, run=run, subject="[a](b)", message=message, with_output=True, output=output)


@pytest.mark.parametrize("message", ["It failed.", "long " * 40])
def test_text_fits_every_limit_and_says_when_output_is_missing(message):
    long = notice(message, stderr="e" * 30, stdout="\n".join(map(str, range(100))))
    whole = long.text()
    assert long.text(len(whole)) == whole and "…" not in whole
    for limit in range(10, len(whole)):
        assert len(text := long.text(limit)) <= limit
        assert "output left out" in text or (limit < 60 and text.endswith("…"))


@pytest.mark.parametrize(
    "url", [f"discord://{'1' * 18}/{'t' * 64}", "mmost://chat.example/token", f"zulip://bot@org/{'t' * 32}"]
)
def test_a_service_that_draws_markdown_gets_one_code_block_that_output_cannot_end(url):
    service = apprise.Apprise.instantiate(url)
    title, body = compose(service, notice(stdout="x\n" * 9000 + MARKUP))
    assert body.startswith("```\n") and body.endswith("\n```") and body.count("``") == 2
    assert "pay here" in body and len(title + body) < service.body_maxlen
    assert title == ("[a](b)" if "zulip" in url else r"\[a\](b)")


def test_mattermost_gets_the_code_block_as_it_is(site, web):
    run_with(site, f"{{url: 'mmost://{web.address}/token'}}", "echo '**bold**'; false")
    title, fence, *_, last, end = json.loads(web.requests[0].body)["text"].splitlines()
    assert title.startswith("job failed") and (fence, last, end) == ("```", "**bold**", "```")


def test_ntfy_gets_no_more_bytes_than_it_takes(site, web):
    run_with(site, f"{{url: 'ntfy://{web.address}/topic?mode=private'}}", "seq -f 'ошибка %g' 9000; false")
    message = json.loads(web.requests[0].body)["message"]
    assert 3000 < len(message.encode()) < 4096 and "output left out" in message and message.endswith("ошибка 9000")


def test_zabbix_is_told_nothing_of_a_run_under_way(site):
    notifier = f"{{zabbix: {{item: ok, server: '127.0.0.1:{free_port()}'}}, on: [start, approval]}}"
    site.write("job", f"steps: {{s: {{approve: Go, action: {{const: 1}}}}}}\nconfig: {{notify: {notifier}}}")
    site.start()
    task = site.execute("job")
    until(lambda: site.show(task)["question"])
    status = site.json("status")
    assert not status["notifications_pending"] and not status["faults"]


def test_mail_from_a_uid_with_no_account(site, root_only):
    site.configure("notifiers: {ops: {mail: ops@example.com}}")
    site.tool("sendmail", 'grep ^From: >>"$SITE/marks"')
    env = {name: value for name, value in site.env.items() if name not in ("USER", "LOGNAME", "LNAME", "USERNAME")}
    words = ["unshare", "--map-user=54321", BIN / "checker", "notify", "test", "ops"]
    done = subprocess.run(words, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    assert site.marks == [f"From: checkerd <54321@{os.uname().nodename}>"]


def test_apprise_trusts_what_curl_trusts(site):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(site.root / "ca.pem")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        site.env.pop(name, None)
    with WebServer(context) as server:
        url = f"jsons://{server.address}"
        site.configure(f"notifiers: {{checked: {{url: '{url}'}}, unchecked: {{url: '{url}?verify=no'}}}}")
        assert [site.checker("notify", "test", name).returncode for name in ("checked", "unchecked")] == [1, 0]
        site.env["SSL_CERT_FILE"] = str(site.root / "ca.pem")
        assert site.checker("notify", "test", "checked").returncode == 0


def test_apprise_trusts_the_same_for_mail(site, smtp):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(site.root / "ca.pem")
    smtp.start(ssl_context=context)
    url = f"mailtos://example.com:{smtp.port}?smtp=127.0.0.1&mode=ssl&from=a@example.com&to=b@example.com"
    site.configure(f"notifiers: {{ops: {{url: '{url}'}}}}")
    site.env.pop("SSL_CERT_FILE", None)
    assert site.checker("notify", "test", "ops").returncode == 1
    site.env["CURL_CA_BUNDLE"] = str(site.root / "ca.pem")
    assert site.checker("notify", "test", "ops").returncode == 0 and len(smtp.mails) == 1
