import json
import ssl

import pytest
import trustme

from tests.harness import until
from tests.peers import WebServer, free_port


def call(site, web, keys, value="x"):
    text = f"""
        vars: {{v: {{type: string, visibility: public}}, base: "http://{web.address}/api", host: "{web.address}"}}
        steps: {{s: {{action: {{{keys}, log: "{{{{ @result }}}}"}}}}}}
    """
    return site.run(text, "--var", f"v={value}")


def test_a_value_stays_one_value_in_each_part_of_a_request(site, web):
    web.answer = b'{"ok": [1]}'
    record = call(
        site,
        web,
        """http: {url: "{{ base }}/é/{{ v }}?q={{ v }}", method: put, query: {n: 1.10, all: ["{{ v }}", 2]},
            headers: {X-Token: "Bearer {{ v }}"}, json: {text: "{{ v }}"}}""",
        'a/b?c&d=#"я ',
    )
    (request,) = web.requests
    quoted = "a%2Fb%3Fc%26d%3D%23%22%D1%8F%20"
    assert (request.method, request.path) == ("PUT", f"/api/%C3%A9/{quoted}?q={quoted}&n=1.10&all={quoted}&all=2")
    assert request.headers["X-Token"].encode("latin-1").decode().strip() == 'Bearer a/b?c&d=#"я'
    assert (request.headers["Content-Type"], json.loads(request.body)) == ("application/json", {"text": 'a/b?c&d=#"я '})
    assert record["task_message"] == '{"ok":[1]}'


@pytest.mark.parametrize(
    ("keys", "value", "said"),
    [
        ('http: "http://{{ host }}{{ v }}"', "@elsewhere/", "stands in the URL's host"),
        ('http: "{{ base }}/{{ v }}/x"', "..", "another path"),
        ('http: "{{ base }}/{{ v }}"', "", "another path"),
        ('http: {url: "{{ base }}", headers: {A: "{{ v }}"}}', "1\r\nB: 2", "line break"),
        ('http: "{{ v }}"', "file:///etc/hostname", "not an http or https URL"),
        ('http: "{{ base }}/a{{ `null` }}"', "", "not_null"),
        ('http: {url: "{{ base }}", headers: {A: "{{ `null` }}"}}', "", "not_null"),
    ],
)
def test_a_value_that_would_change_the_request_is_refused(site, web, keys, value, said):
    error = call(site, web, keys, value)["run_error"]
    assert error.startswith("TemplateError") and said in error
    assert web.requests == []


def test_only_a_whole_answer_with_a_wanted_status_is_a_success(site, web):
    web.status, web.answer, web.answer_headers = 302, b"log in first", {"Location": "/login"}
    error = call(site, web, 'http: "http://me:{{ v }}@{{ host }}/health"', "p@ss/word")["run_error"]
    assert (
        error
        == f"CommandError: GET http://{web.address}/health failed: status 302 Found, a redirect to /login: log in first"
    )
    assert [request.headers["Authorization"] for request in web.requests] == ["Basic bWU6cEBzcy93b3Jk"]
    assert call(site, web, 'http: {url: "{{ base }}", statuses: [302]}')["task_message"] == "log in first"
    web.status, web.answer_headers = 200, {"Content-Length": 100}
    assert "the answer was cut off" in call(site, web, 'http: "{{ base }}"')["run_error"]
    assert "Connection refused" in call(site, web, f'http: "http://127.0.0.1:{free_port()}"')["run_error"]
    web.is_answering.clear()
    assert call(site, web, 'http: "{{ base }}", timeout: 0.3')["run_error"].startswith("CommandTimeout")


def test_certificates_are_checked(site):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(site.root / "ca.pem")
    with WebServer(context) as web:
        assert "certificate verify failed" in call(site, web, 'http: "https://{{ host }}"')["run_error"]
        keys = f'http: "https://{{{{ host }}}}", env: {{SSL_CERT_FILE: {site.root}/ca.pem}}'
        assert call(site, web, keys)["task_message"] == "OK"


def test_a_request_outlives_the_daemon_and_is_sent_once(site, web):
    site.write(
        "p", f'steps: {{s: {{action: {{http: {{url: "http://{web.address}", body: x}}, log: "{{{{ @result }}}}"}}}}}}'
    )
    web.is_answering.clear()
    site.start()
    task = site.execute("p")
    until(lambda: web.requests)
    site.restart()
    web.is_answering.set()
    assert (site.wait(task)["task_message"], [request.method for request in web.requests]) == ("OK", ["POST"])
