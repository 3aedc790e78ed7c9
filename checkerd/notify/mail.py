"""Sends mail, through sendmail or SMTP."""

import base64
import ipaddress
import os
import re
import shutil
import signal
import smtplib
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from typing import TypedDict
from urllib.parse import unquote, urlsplit

from checkerd.base.syscalls import memory_file
from checkerd.base.users import user_name
from checkerd.notify.limit import NO_ANSWER, time_left
from checkerd.notify.notice import DeliveryError, Notice
from checkerd.process.tls import shared_context

# Half of what Postfix takes by default. Encoding can make output nine times its size.
_MOST_BYTES = 5_000_000
_ROOM_FOR_HEADERS = 4000
# The other statuses are of trouble on this host, or, like EX_NOHOST, are also given while the network is down.
_REFUSALS = (os.EX_USAGE, os.EX_DATAERR, os.EX_NOUSER, os.EX_UNAVAILABLE, os.EX_PROTOCOL, os.EX_NOPERM)
_GOODBYE_WAIT = 2


class MailDestination(TypedDict):
    to: list[str]
    from_: str | None
    smtp: str | None


def deliver(destination: MailDestination, notice: Notice) -> None:
    sender = destination["from_"] and _with_ascii_domain(destination["from_"])
    recipients = list(map(_with_ascii_domain, destination["to"]))
    if not destination["smtp"]:
        _send_by_sendmail(sender, recipients, _compose(sender, recipients, notice, _MOST_BYTES))
        return
    if not (waiting := [address for address in recipients if address not in notice.reached]):
        return
    with _smtp_session(destination["smtp"]) as server:
        mail = _compose(sender, recipients, notice, _size_limit(server))
        try:
            refused = server.send_message(mail, to_addrs=waiting)
        except smtplib.SMTPRecipientsRefused as error:
            refused = error.recipients
        except (smtplib.SMTPSenderRefused, smtplib.SMTPDataError) as error:
            said = error.smtp_error if isinstance(error.smtp_error, str) else error.smtp_error.decode(errors="replace")
            problem = f"the server refused the mail: {error.smtp_code} {said}"
            raise DeliveryError(problem, is_refusal=error.smtp_code >= 500) from None
        else:
            notice.reached += [address for address in waiting if address not in refused]
    if refused:
        reasons = (f"{address} ({code} {said.decode(errors='replace')})" for address, (code, said) in refused.items())
        is_refusal = all(code >= 500 for code, _ in refused.values())
        problem = f"the server refused the mail for {', '.join(reasons)}"
        raise DeliveryError(problem, is_refusal=is_refusal, is_busy=not is_refusal)


def find_sendmail(path: str) -> str | None:
    # Cron's PATH has no sbin.
    return shutil.which("sendmail", path=f"{path}:/usr/sbin:/usr/lib")


def _with_ascii_domain(address: str) -> str:
    return re.sub(r"(?<=@)[\w.-]+(?=>?$)", lambda domain: domain[0].encode("idna").decode(), address)


def _compose(sender: str | None, recipients: list[str], notice: Notice, most_bytes: int) -> EmailMessage:
    host = socket.gethostname()
    mail = EmailMessage()
    mail["From"] = sender or f"checkerd <{user_name(os.geteuid())}@{host}>"
    mail["To"] = ", ".join(recipients)
    # The library would decode an encoded word, line breaks and all.
    mail["Subject"] = " ".join(notice.subject.replace("=?", "= ?").split())[:500]
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = make_msgid(domain=host)
    mail["Auto-Submitted"] = "auto-generated"
    mail["X-Checkerd-Event"] = notice.event
    # Quoted-printable carries lines of any length, and stays readable in a raw mailbox.
    mail.set_content(notice.text_within(most_bytes - _ROOM_FOR_HEADERS, _quoted_size), cte="quoted-printable")
    return mail


def _quoted_size(text: str) -> int:
    """Returns an upper bound: three bytes for each that is not plainly printable, and three to break a long line."""
    data = text.encode()
    size = len(data) + 2 * len(data.translate(None, bytes(range(33, 127)).replace(b"=", b"")))
    return size + size // 20


def _send_by_sendmail(sender: str | None, recipients: list[str], mail: EmailMessage) -> None:
    if not (sendmail := find_sendmail(os.environ.get("PATH", ""))):
        raise DeliveryError("there is no sendmail; install a mail server, or give the notifier an 'smtp' URL")
    # Relays and SPF judge the envelope's sender, which sendmail does not take from the header.
    envelope = ["-f", address] if (address := parseaddr(sender or "")[1]) else []
    # Not pipes: our death would cut the mail short, and a sendmail that goes on in the background holds one open.
    with open(memory_file(b"mail"), "w+b") as text, open(memory_file(b"sendmail"), "w+", errors="replace") as said:
        text.write(mail.as_bytes())
        text.seek(0)
        words = [sendmail, "-i", *envelope, "--", *recipients]
        process = subprocess.Popen(words, stdin=text, stdout=said, stderr=said, process_group=0)
        try:
            status = process.wait(time_left())
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise DeliveryError(NO_ANSWER) from None
        if status:
            said.seek(0)
            problem = f"sendmail exited with status {status}: {said.read(500).strip()}"
            raise DeliveryError(problem, is_refusal=status in _REFUSALS, is_busy=status == os.EX_TEMPFAIL)


@contextmanager
def _smtp_session(url: str) -> Iterator[smtplib.SMTP]:
    """Yields a connection that is greeted, and encrypted and logged in where the URL calls for that."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if parts.scheme == "smtps":
        server: smtplib.SMTP = smtplib.SMTP_SSL(host, parts.port or 465, context=shared_context())
    else:
        server = smtplib.SMTP(host, parts.port or 25)
    with closing(server):
        server.ehlo_or_helo_if_needed()
        # A local relay usually has a self-signed certificate, and nothing to gain from TLS.
        if parts.scheme == "smtp" and (parts.username or not _is_local(host)):
            if server.has_extn("starttls"):
                server.starttls(context=shared_context())
                server.ehlo_or_helo_if_needed()
            elif parts.username and not _is_local(host):
                raise DeliveryError(f"{host} offers no TLS, so the password was not sent; try smtps://")
        if parts.username:
            _log_in(server, unquote(parts.username), unquote(parts.password or ""))
        yield server
        # The mail is taken by now, and a failure would have it sent again.
        with suppress(OSError):
            if server.sock:
                server.sock.settimeout(_GOODBYE_WAIT)
            server.quit()


def _size_limit(server: smtplib.SMTP) -> int:
    size = server.esmtp_features.get("size", "")
    return min(int(size), _MOST_BYTES) if size.isdecimal() and int(size) else _MOST_BYTES


def _log_in(server: smtplib.SMTP, user: str, password: str) -> None:
    if (user + password).isascii():
        server.login(user, password)
        return
    # The library sends only ASCII, though PLAIN is defined over UTF-8.
    code, said = server.docmd("AUTH", "PLAIN " + base64.b64encode(f"\0{user}\0{password}".encode()).decode())
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, said)


def _is_local(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
