import ssl
from urllib.parse import quote

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from tests.harness import until


def mail_of_failure(site, smtp, script, name="job", notifier=""):
    smtp.start()
    site.tool("work", f"{script}\nexit 3")
    site.configure(
        f"notifiers: {{ops: {{mail: {{to: [ops@example.com, dev@example.com], smtp: '{smtp.url}'}}, {notifier}}}}}"
    )
    site.write(name, "steps: {s: {action: {apicall: work}}}\nconfig: {notify: ops, description: Nightly dump}")
    site.start()
    site.execute(name)
    return until(lambda: smtp.mails)[0]


def test_a_failure_mail_has_full_headers_the_facts_and_the_last_lines(site, smtp):
    mail = mail_of_failure(site, smtp, "seq 15000; seq -f 'e%g' 3 >&2", name="копия")
    assert smtp.envelopes[0].rcpt_tos == ["ops@example.com", "dev@example.com"]
    assert all(mail[header] for header in ("From", "To", "Date", "Message-ID", "MIME-Version", "Auto-Submitted"))
    assert mail["Subject"].startswith("копия failed on ")
    lines = mail.get_content().splitlines()
    for field in (
        "Description: Nightly dump",
        "Host: ",
        "Trigger: manual",
        "Started: ",
        "Ended: ",
        "Duration: ",
        "Error: ",
    ):
        assert any(line.startswith(field) for line in lines)
    assert lines[lines.index("----- stderr -----") + 1 :][:3] == ["e1", "e2", "e3"]
    assert lines[lines.index("----- stdout -----") + 1 :] == [
        "[… earlier output left out]",
        *map(str, range(5001, 15001)),
    ]


def test_the_body_survives_any_output_within_a_size_limit(site, smtp):
    mail = mail_of_failure(site, smtp, r"head -c 20M /dev/zero | tr '\0' y; printf '\n%02000d\n.\na\rb\377\0\nend\n' 7")
    raw = smtp.envelopes[0].content
    assert len(raw) < 4 << 20 and max(map(len, raw.split(b"\r\n"))) <= 998 and b"\r" not in raw.replace(b"\r\n", b"")
    assert mail.get_content().splitlines()[-4:] == ["7".zfill(2000), ".", "b\ufffd\ufffd", "end"]


def test_output_stays_text_in_the_subject(site, smtp):
    script = r"printf 'x\r\nBcc: other@example.com =?utf-8?q?=0D=0AX-Added:_1?=' >&2"
    mail = mail_of_failure(site, smtp, script, notifier="subject: '{{ @run.run_error }}'")
    assert "Bcc: other@example.com" in mail["Subject"] and not mail["Bcc"] and not mail["X-Added"]


@pytest.mark.parametrize(("scheme", "password"), [("smtp", "p/w"), ("smtps", "p/wя")])
@pytest.mark.filterwarnings("ignore:.*(login_data|Requiring AUTH)")
def test_tls_and_login(site, smtp, scheme, password):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(site.root / "ca.pem")
    tls = (
        {"tls_context": context, "require_starttls": True}
        if scheme == "smtp"
        else {"ssl_context": context, "auth_require_tls": False}
    )
    smtp.start(
        auth_required=True,
        authenticator=lambda *args: AuthResult(success=tuple(args[-1]) == (b"me@example.com", password.encode())),
        **tls,
    )
    site.configure(
        f"notifiers: {{ops: {{mail: {{to: ops@example.com, smtp: '{scheme}://me%40example.com:{quote(password, safe='')}@127.0.0.1:{smtp.port}'}}}}}}"
    )
    untrusted = site.checker("notify", "test", "ops")
    assert untrusted.returncode == 1 and "certificate" in untrusted.stderr and not smtp.mails
    site.env["SSL_CERT_FILE"] = str(site.root / "ca.pem")
    assert site.checker("notify", "test", "ops").returncode == 0 and len(smtp.mails) == 1


def test_sendmail(site):
    site.configure("notifiers: {ops: {mail: {to: 'Ops <ops@example.com>, root', from: jobs@example.com}}}")
    site.tool("sendmail", 'mark "$@"; grep ^From: >>"$SITE/marks"')
    assert site.checker("notify", "test", "ops").returncode == 0
    assert site.marks == ["-i|-f|jobs@example.com|--|ops@example.com|root", "From: jobs@example.com"]
    site.tool("sendmail", "echo queue is full >&2; exit 75")
    assert "queue is full" in site.checker("notify", "test", "ops").stderr


@pytest.mark.parametrize("size_limit", [10_240_000, 50_000])
def test_a_mail_is_cut_to_the_size_that_the_server_takes(site, smtp, size_limit):
    smtp.start(data_size_limit=size_limit)
    site.tool("work", r"for fd in 1 2; do head -c 1M /dev/zero | tr '\0' '\377' >&$fd; done; echo the end; exit 3")
    site.configure(f"notifiers: {{ops: {{mail: {{to: ops@example.com, smtp: '{smtp.url}'}}}}}}")
    site.write("job", "steps: {s: {action: {apicall: work}}}\nconfig: {notify: ops}")
    site.start()
    site.execute("job")
    until(lambda: smtp.envelopes or site.json("status")["faults"])
    assert smtp.mails[0].get_content().rstrip().endswith("the end")


def test_a_recipient_who_is_put_off_gets_it_later_and_the_others_once(site, smtp):
    answers = {"dev@example.com": ["450 greylisted"]}

    async def on_recipient(server, session, envelope, address, options):
        if answers.get(address):
            return answers[address].pop()
        envelope.rcpt_tos.append(address)
        return "250 OK"

    smtp.handle_RCPT = on_recipient
    mail_of_failure(site, smtp, "true")
    until(lambda: not site.json("status")["notifications_pending"])
    assert [each.rcpt_tos for each in smtp.envelopes] == [["ops@example.com"], ["dev@example.com"]]


def test_a_plain_old_server_that_ends_rudely_has_still_taken_the_mail(site, smtp):
    async def no_ehlo(server, session, envelope, hostname, responses):
        session.host_name = None
        return ["502 not implemented"]

    async def rude_end(server, session, envelope):
        return "421 closing"

    smtp.handle_EHLO, smtp.handle_QUIT = no_ehlo, rude_end
    smtp.start()
    site.configure(f"notifiers: {{ops: {{mail: {{to: ops@пример.example, smtp: '{smtp.url}'}}}}}}")
    done = site.checker("notify", "test", "ops")
    assert done.returncode == 0, done.stderr
    assert [each.rcpt_tos for each in smtp.envelopes] == [["ops@xn--e1afmkfd.example"]]
