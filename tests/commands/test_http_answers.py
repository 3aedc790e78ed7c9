"""Answers byte for byte, redirects, proxies and certificates."""

import datetime
import gzip
import ipaddress
import json
import socket
import socketserver
import ssl
import threading
import zlib
from contextlib import suppress
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from checkerd.notify.http import post
from checkerd.notify.notice import DeliveryError
from checkerd.process.http_address import Address, proxy_for
from checkerd.process.http_body import decoded
from checkerd.process.http_client import HttpRequest, WebError, answer_to
from tests.peers import WebServer


def gzipped(data):
    return gzip.compress(data, mtime=0)  # or each worker would give its tests other ids


TEXT = "Сбой FATAL".encode()
GZIP = gzipped(TEXT)


class RawServer(socketserver.ThreadingTCPServer):
    """Answers a path with the bytes in `answers`. As a proxy, it is itself the far end of a tunnel."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.answers, self.requests, self.tls = {}, [], None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        connection = self.request
        method, target = self._read(connection)
        if method == "CONNECT":
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            connection = self.server.tls.wrap_socket(connection, server_side=True)
            method, target = self._read(connection)
        with connection, suppress(OSError):
            connection.sendall(self.server.answers.get(target, answer(b"fine")))
            connection.shutdown(socket.SHUT_WR)

    def _read(self, connection):
        with connection.makefile("rb") as file:
            method, target, _ = file.readline().decode().split()
            lines = iter(lambda: file.readline().decode("latin-1").strip(), "")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            self.server.requests.append((method, target, headers, file.read(int(headers.get("content-length", 0)))))
        return method, target


@pytest.fixture
def raw():
    with RawServer() as server:
        yield server


def answer(body, *headers, status=200):
    lines = f"HTTP/1.1 {status} X", *headers, f"Content-Length: {len(body)}", "", ""
    return "\r\n".join(lines).encode() + body


def fetch(url, method="GET"):
    with answer_to(HttpRequest(method, url, {}, None), 30) as got:
        return b"".join(got.body())


def run(site, request, env=None):
    action = {"http": request, "env": env or {}, "log": "{{ @result }}"}
    secret = {"token": {"default": "hush-hush", "secret": True}}
    return site.run(json.dumps({"vars": secret, "steps": {"s": {"action": action}}}))


def test_a_procedure_reads_the_final_answer_decoded(site, raw):
    body = gzipped("Сбой".encode("cp1251"))
    raw.answers["/"] = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + answer(
        body, "Content-Encoding: gzip", "Content-Type: text/plain; charset=windows-1251"
    )
    assert run(site, raw.url)["task_message"] == "Сбой"
    raw.answers["/"] = answer(b"caf\xe9")
    assert Path(run(site, raw.url)["log_dir"], "stdout").read_bytes() == b"caf\xe9"
    raw.answers["/"] = answer(body[:-3], "Content-Encoding: gzip")
    assert run(site, raw.url)["run_error"].startswith(
        f"CommandError: GET {raw.url} failed: the answer's gzip data was cut"
    )
    raw.answers["/"] = answer(b"?", "Content-Encoding: br", status=503)
    assert "status 503" in run(site, raw.url)["run_error"]


@pytest.mark.parametrize(
    ("body", "coding", "charset"),
    [
        (GZIP, "X-GZip", ""),
        (TEXT, "UTF-8", ""),
        (gzipped(TEXT[:3]) + gzipped(TEXT[3:]) + b"\0\0", "gzip", ""),
        (zlib.compress(TEXT), "deflate", ""),
        (zlib.compress(TEXT, wbits=-15), "deflate", ""),
        (gzipped(zlib.compress(TEXT)), "deflate, identity, gzip", ""),
        (TEXT.decode().encode("koi8-r"), "", '; x="; charset=ascii"; Charset="KOI8-R"'),
        (TEXT.decode().encode("utf-16"), "", ";charset=utf-16"),
        (TEXT.decode().encode("utf-16-be"), "", ";charset=utf-16"),
        (TEXT, "", "; charset=us-ascii"),
        (TEXT, "", "; charset=utf8mb4"),
        (TEXT, "", "; charset=zlib"),
    ],
)
def test_a_body_is_decoded_however_it_is_split(body, coding, charset):
    for pieces in ([body], [bytes([byte]) for byte in body]):
        assert b"".join(decoded(iter(pieces), coding, f"text/plain{charset}")) == TEXT


def test_a_body_that_grows_a_thousandfold_comes_in_pieces():
    sizes = [len(piece) for piece in decoded(iter([gzipped(bytes(8 << 20))]), "gzip", "")]
    assert (sum(sizes), max(sizes)) == (8 << 20, 1 << 20)


@pytest.mark.parametrize(
    "whole",
    [
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + answer(TEXT),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\nA: b\r\n\r\n" % (len(TEXT), TEXT),
        b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + GZIP,
    ],
    ids=["length", "chunks", "gzip"],
)
def test_an_answer_cut_off_at_any_byte_is_an_error(raw, whole):
    for length in range(len(whole)):
        raw.answers["/"] = whole[:length]
        with pytest.raises(WebError, match="cut off"):
            fetch(raw.url)
    raw.answers["/"] = whole
    assert fetch(raw.url) == TEXT


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (answer(b"?", "Content-Encoding: br"), "Content-Encoding br"),
        (answer(TEXT, "Content-Encoding: gzip"), "damaged"),
        (answer(GZIP[:-8] + bytes(8), "Content-Encoding: gzip"), "damaged"),
        (answer(b"\xd1\xe1", "Content-Type: text/plain; charset=nonesuch"), "unknown charset, nonesuch"),
        (answer(b"\xff\xfea", "Content-Type: text/plain; charset=utf-16"), "not written in its charset"),
        (answer(b"abcd", "Content-Length: 2"), "not HTTP"),
    ],
)
def test_an_answer_that_cannot_be_read_is_an_error(raw, given, said):
    raw.answers["/"] = given
    with pytest.raises(WebError, match=said):
        fetch(raw.url)


def test_an_answer_with_no_body_may_name_an_encoding(raw):
    head = b"HTTP/1.1 %d X\r\nContent-Encoding: gzip\r\n\r\n"
    raw.answers = {"/head": head % 200, "/304": head % 304, "/empty": answer(b"", "Content-Encoding: gzip")}
    assert fetch(f"{raw.url}/head", "HEAD") == fetch(f"{raw.url}/304") == fetch(f"{raw.url}/empty") == b""


def test_a_notifier_goes_by_the_final_status(raw):
    raw.answers["/"] = b"HTTP/1.1 103 Early Hints\r\n\r\n" + answer(GZIP, "Content-Encoding: gzip")
    assert post(raw.url, b"x", {}) == TEXT
    raw.answers["/"] = answer(b"too long", status=413)
    with pytest.raises(DeliveryError, match="answered 413 X: too long") as refused:
        post(raw.url, b"x", {})
    assert refused.value.is_refusal


def test_an_international_name_keeps_its_port(site, raw):
    assert run(site, f"http://ｌocalhost:{raw.port}/")["task_message"] == "fine"
    proxy = {"http_proxy": f"me:p%40ss@127.0.0.1:{raw.port}", "no_proxy": ""}
    assert run(site, "http://Straße.испытание:8080/é", proxy)["task_message"] == "fine"
    _, target, headers, _ = raw.requests[-1]
    assert headers["host"] == "xn--strae-oqa.xn--80akhbyknj4f:8080"
    assert (target, headers["proxy-authorization"]) == (f"http://{headers['host']}/%C3%A9", "Basic bWU6cEBzcw==")


def test_a_range_in_no_proxy_is_reached_directly(site, raw, web):
    assert (
        run(site, f"http://{web.address}", {"http_proxy": raw.url, "no_proxy": "a, 127.0.0.0/8"})["task_message"]
        == "OK"
    )


@pytest.mark.parametrize(
    ("entry", "exempt", "other"),
    [
        ("192.0.2.0/25", "192.0.2.9:81", "192.0.2.200"),
        ("2001:db8::/48", "[2001:db8::1]", "[2001:db8:1::1]"),
        ("::1", "[0::1]:81", "127.0.0.1"),
        ("[::1]:81", "[::1]:81", "[::1]"),
        ("0.0.1", "a.0.0.1", "127.0.0.1"),
        ("Example.test", "a.example.test.", "badexample.test"),
        (".example.test", "example.test", "example.test.other"),
        ("*.пример.test:81", "a.xn--e1afmkfd.test:81", "a.пример.test"),
    ],
)
def test_what_an_entry_of_no_proxy_covers(entry, exempt, other):
    environment = {"HTTP_PROXY": "proxy.test:3128", "NO_PROXY": f"x,,{entry}"}
    assert proxy_for(Address.of(f"http://{exempt}"), environment) is None
    assert proxy_for(Address.of(f"http://{other}"), environment).port == 3128
    assert proxy_for(Address.of(f"http://{other}"), environment | {"no_proxy": "*"}) is None


def test_redirects_are_followed_on_request_and_credentials_stay_with_their_origin(site, raw):
    with RawServer() as other:
        raw.answers["/a"] = answer(b"no", f"Location: {raw.url}/b/c", status=307)
        raw.answers["/b/c"] = answer(b"no", "Location: é", status=303)
        raw.answers["/b/%C3%A9"] = answer(b"no", f"Location: {other.url}/d#e", status=302)
        other.answers["/d"] = answer(b"no", f"Location: {raw.url}/back", status=301)
        headers = {"X-Api-Key": "k", "Cookie": "c", "Accept": "text/plain"}
        request = {"url": f"http://me:pw@127.0.0.1:{raw.port}/a", "body": "x", "headers": headers, "redirects": True}
        assert run(site, request)["task_message"] == "fine"
    credentials = {"authorization", "x-api-key", "cookie"}
    assert [
        (method, body, len(credentials & headers.keys()), headers["accept"])
        for method, _, headers, body in raw.requests + other.requests
    ] == [("POST", b"x", 3, "text/plain")] * 2 + [("GET", b"", 3, "text/plain")] + [("GET", b"", 0, "text/plain")] * 2


def test_a_redirect_that_must_not_be_followed_is_an_error(site, raw, web):
    request = {"url": raw.url, "body": "{{ token }}", "redirects": True}
    for location, said in [
        ("/", "more than 20"),
        ("ftp://127.0.0.1/", "not an http"),
        (f"//{web.address}", "a secret"),
    ]:
        raw.answers["/"] = answer(b"moved", f"Location: {location}", status=307)
        assert said in run(site, request)["run_error"]
    assert run(site, request | {"statuses": [307]})["task_message"] == "moved"
    assert web.requests == []


@pytest.fixture
def private_tls(tmp_path):
    """A server's context and the file of its CA, which has only the extensions that `openssl req -x509` needs."""
    now, keys = datetime.datetime.now(datetime.UTC), [ec.generate_private_key(ec.SECP256R1()) for _ in "ab"]
    addresses = [x509.IPAddress(ipaddress.ip_address(each)) for each in ("127.0.0.1", "::1")]
    extensions = x509.BasicConstraints(True, None), x509.SubjectAlternativeName(addresses)
    for name, key, extension in zip(("ca", "server"), keys, extensions, strict=True):
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("ca", name))
        day = datetime.timedelta(1)
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), len(name), now - day, now + day)
        certificate = builder.add_extension(extension, critical=False).sign(keys[0], hashes.SHA256())
        (tmp_path / f"{name}.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "key.pem").write_bytes(keys[1].private_bytes(*form))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "key.pem")
    return context, str(tmp_path / "ca.pem")


def test_a_private_authority_that_curl_accepts_is_trusted(site, raw, private_tls, monkeypatch):
    raw.tls, authority = private_tls
    with WebServer(raw.tls) as web:
        url, trust = f"https://{web.address}", {"SSL_CERT_FILE": authority}
        assert run(site, url, trust)["task_message"] == "OK"
        assert "cannot read certificates from /none" in run(site, url, {"SSL_CERT_FILE": "/none"})["run_error"]
        monkeypatch.setenv("SSL_CERT_FILE", authority)
        assert post(url, b"x", {}) == b"OK"
        web.status, web.answer_headers = 302, {"Location": raw.url}
        assert "from https to http" in run(site, {"url": url, "redirects": True}, trust)["run_error"]
    assert run(site, "https://[::1]:8443/", trust | {"https_proxy": raw.url, "no_proxy": ""})["task_message"] == "fine"
    assert [request[:2] for request in raw.requests] == [("CONNECT", "[::1]:8443"), ("GET", "/")]


def test_bytes_that_are_not_utf8_reach_the_server_unchanged(site, raw):
    value, get = "{{ v }}", {"shell": r'printf "caf\351"', "parse": {"var": "v"}}
    send = {"http": {"url": f"{raw.url}/{value}", "query": {"q": value}, "headers": {"A": value}, "body": value}}
    site.run(json.dumps({"vars": {"v": {"type": "string"}}, "steps": {"a": {"action": get}, "b": {"action": send}}}))
    ((_, target, headers, body),) = raw.requests
    assert (target, headers["a"], body) == ("/caf%E9?q=caf%E9", "caf\xe9", b"caf\xe9")
