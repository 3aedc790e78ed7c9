"""No job, notifier or refused message holds up another, and senders stay few."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import pytest

from checkerd.notify.delivery_queue import Delivery, DeliveryQueue, Notification
from checkerd.notify.notice import Notice
from checkerd.notify.throttle import _FOR_A_NOTIFIER, Throttle, _Limit
from tests.harness import is_alive, until
from tests.peers import WebServer

FAILING = "steps: {s: {action: {apicall: 'false'}}}"
TALKING = "steps: {s: {action: {shell: 'cat $SITE/words | tee /dev/stderr; exit 1'}}}"


def fail_with(site, words):
    (site.root / "words").write_text(words)
    site.json("procedure", "execute", "job", "--wait")


def drained(site):
    return until(lambda: not (status := site.json("status"))["notifications_pending"] and status)


def hasten_tries(site):
    (site.root / "sitecustomize.py").write_text(
        "import sys\nif sys.orig_argv[-1].endswith('/checkerd'):\n"
        "    from checkerd.notify import outbox\n    outbox._FIRST_PAUSE = 0.05\n"
    )
    site.env["PYTHONPATH"] = str(site.root)


def notice(event="failure", status="ERROR"):
    return Notice(event=event, job={}, run={"task_status": status, "task_uuid": "1"}, subject="s", message="m")


def test_jobs_take_turns_at_a_notifier(site, web):
    permits = threading.Semaphore(0)
    web.status = lambda path, body: permits.acquire(timeout=30) and 200
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}', on: failure}}}}")
    site.write("noisy", FAILING)
    site.write("quiet", FAILING)
    site.start()
    for name in ["noisy"] * 5 + ["quiet"]:
        site.json("procedure", "execute", name, "--wait")
    permits.release(6)
    drained(site)
    assert "Job: quiet" in [request.body.splitlines()[0] for request in web.requests[:3]]


def test_many_notifiers_that_hang_share_one_process_and_hold_up_no_other(site, web):
    with WebServer() as dead:
        dead.is_answering.clear()
        hanging = [{"healthchecks": f"http://{dead.address}/{number}", "on": "failure"} for number in range(70)]
        healthy = {"healthchecks": f"http://{web.address}/ping", "on": "failure"}
        site.write("job", f"{FAILING}\nconfig: {{notify: {json.dumps([*hanging, healthy])}}}")
        site.start()
        site.execute("job")
        until(lambda: web.paths and len(dead.requests) == 70)
        assert not site.json("status")["faults"]  # so none has run out of time yet
        commands = [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in site.processes()]
        assert sum(b"notify.sender_process" in command for command in commands) == 1


def test_a_wrapped_job_tells_its_notifiers_at_once(site, web):
    with WebServer() as dead:
        dead.is_answering.clear()
        notifiers = [{"healthchecks": f"http://{server.address}", "on": "failure"} for server in (dead, web)]
        site.configure(f"defaults: {{notify: {json.dumps(notifiers)}}}")
        wrapper = subprocess.Popen(["checker-wrap", "false"], env=site.env, stderr=subprocess.PIPE)
        until(lambda: web.paths, limit=20)
        dead.is_answering.set()
        assert not wrapper.communicate()[1]


@pytest.fixture(params=["smtp", "sendmail", "healthchecks", "apprise"])
def picky(request, site, web, smtp):
    """A notifier that refuses for good what mentions a lottery. Gives the texts that it has taken."""
    web.status = lambda path, body: 400 if "lottery" in body else 200

    async def on_data(server, session, envelope):
        if b"lottery" in envelope.content:
            return "554 5.7.1 spam"
        smtp.envelopes.append(envelope)
        return "250 OK"

    smtp.handle_DATA = on_data
    smtp.start()
    site.tool("sendmail", 'mail=$(cat); case $mail in *lottery*) exit 65; esac; echo $mail >>"$SITE/marks"')
    target = {
        "smtp": f"mail: {{to: ops@example.com, smtp: '{smtp.url}'}}",
        "sendmail": "mail: ops@example.com",
        "healthchecks": f"healthchecks: 'http://{web.address}'",
        "apprise": f"url: 'json://{web.address}'",
    }[request.param]
    subject = "'{{ @run.task_name }}: {{ @run.run_error }}'"
    site.configure(f"notifiers: {{ops: {{{target}, on: failure, subject: {subject}}}}}\ndefaults: {{notify: ops}}")
    return lambda: (
        site.marks
        + [mail.get_content() for mail in smtp.mails]
        + [each.body for each in web.requests if each.status == 200]
    )


def test_a_refused_message_goes_without_its_output_or_else_is_dropped_with_a_fault(site, picky):
    site.write("job", TALKING)
    site.write("lottery", FAILING)
    site.start()
    fail_with(site, "lottery")
    assert not drained(site)["faults"]
    site.json("procedure", "execute", "lottery", "--wait")
    drained(site)
    fail_with(site, "disk is full")
    (fault,) = drained(site)["faults"]
    assert "cannot notify 'ops'" in fault and "was dropped" in fault
    bare, whole = picky()
    assert "Status: ERROR" in bare and "left out" in bare and "disk is full" in whole
    assert not site.json("reload")["faults"]


def test_a_message_that_always_fails_for_no_stated_reason_is_passed_by_later_ones(site, web):
    web.status = lambda path, body: 500 if "lottery" in body else 200
    site.configure(f"defaults: {{notify: {{url: 'json://{web.address}'}}}}")
    site.write("job", TALKING)
    hasten_tries(site)
    site.start()
    fail_with(site, "lottery")
    fail_with(site, "disk is full")
    drained(site)
    whole, bare = (request.body for request in web.requests if request.status == 200)
    assert "disk is full" in whole and "left out" in bare


@pytest.mark.parametrize(("status", "count"), [(429, 4), (500, 2)])
def test_a_rate_limit_or_brief_trouble_is_no_refusal_and_keeps_the_order(site, web, status, count):
    web.status = lambda path, body: 200 if len(web.requests) >= count else status
    web.is_answering.clear()
    site.configure(f"defaults: {{notify: {{url: 'json://{web.address}'}}}}")
    site.write("job", "steps: {s: {action: {apicall: seq-of job FAIL ok}}}")
    hasten_tries(site)
    site.start()
    for _ in range(2):
        site.json("procedure", "execute", "job", "--wait")
    web.is_answering.set()
    assert not drained(site)["faults"]
    failure, recovery = (request.body for request in web.requests if request.status == 200)
    assert "----- stderr" in failure and "job recovered" in recovery


def test_one_recipient_that_is_refused_does_not_end_the_silence_of_remind(site, smtp):
    async def on_recipient(server, session, envelope, address, options):
        if address.startswith("gone"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    smtp.handle_RCPT = on_recipient
    smtp.start()
    mail = f"{{to: [ops@example.com, gone@example.com], smtp: '{smtp.url}'}}"
    site.configure(f"defaults: {{notify: {{mail: {mail}, remind: 6h}}}}")
    site.write("job", TALKING)
    site.start()
    for words in ("first", "second"):
        fail_with(site, words)
        assert "gone@example.com" in drained(site)["faults"][0]
    assert len(smtp.mails) == 1


def test_repeated_tries_that_hang_leave_a_notifier_room_for_other_jobs(monkeypatch):
    monkeypatch.setattr("checkerd.notify.throttle._FOR_A_NOTIFIER", _FOR_A_NOTIFIER[:1])  # without its pacing

    async def enter_among_repeats():
        throttle, destination = Throttle(), {"kind": "url", "url": "json://host"}

        async def hang():
            async with throttle.slot("ops", destination, is_repeat=True):
                await asyncio.Event().wait()

        repeats = [asyncio.create_task(hang()) for _ in range(8)]
        await asyncio.sleep(0)
        async with asyncio.timeout(20), throttle.slot("ops", destination, is_repeat=False):
            return [each.done() for each in repeats]

    assert not any(asyncio.run(enter_among_repeats()))


def test_a_slow_try_gives_up_its_slot_once(monkeypatch):
    monkeypatch.setattr("checkerd.notify.throttle._FOR_A_NOTIFIER", [_Limit(1, seconds=0.01)])

    async def overtake():
        throttle = Throttle()
        slot = partial(throttle.slot, "ops", {"kind": "url", "url": "json://host"}, is_repeat=False)
        async with asyncio.timeout(20), slot():
            (semaphore,) = (each for each in throttle._semaphores.values() if each.locked())
            async with slot():
                pass
        await semaphore.acquire()
        return semaphore.locked()

    assert asyncio.run(overtake())


def test_a_dropped_failure_does_not_start_the_silence_of_remind(site, web):
    web.status = 403
    site.configure(f"defaults: {{notify: {{url: 'json://{web.address}', remind: 6h}}}}")
    site.write("job", TALKING)
    site.start()
    fail_with(site, "first")
    drained(site)
    web.status = 200
    fail_with(site, "second")
    drained(site)
    assert len(web.paths) == 1


def test_repeats_are_counted_across_a_restart_and_the_failure_among_them_is_kept(site):
    site.tool("sendmail", '[ -e "$SITE/up" ] || exit 75; echo $(cat) >>"$SITE/mails"')
    site.configure("notifiers: {ops: {mail: ops@example.com, on: [failure, success]}}")
    site.write("job", "steps: {s: {action: {apicall: seq-of job ok FAIL ok}}}\nconfig: {notify: ops}")
    step = {
        "action": {"apicall": "checker procedure execute job --wait"},
        "on-error": [{"error-type": "CommandError", "handler": "_continue"}],
    }
    site.write("many", json.dumps({"steps": {f"s{number}": step for number in range(25)}}))
    site.start()
    site.json("procedure", "execute", "many", "--wait")
    assert site.json("status")["notifications_pending"] == 20
    site.stop()
    (site.root / "up").touch()
    site.start()
    drained(site)
    mails = (site.root / "mails").read_text().splitlines()
    counted = [int(mail.partition("stands for ")[2].split()[0]) for mail in mails if "stands for" in mail]
    assert len(mails) + sum(counted) == 25 and sum("job failed" in mail for mail in mails) == 1


def test_routine_news_never_makes_failures_fold_and_the_first_failure_stays():
    queue = DeliveryQueue()

    def add(*args):
        queue.deliveries.append(Delivery(Notification("ops", "mail", None, notice(*args), 0), None, is_sealed=False))
        return queue.deliveries[-1]

    failures = [add() for _ in range(20)]
    success = add("success", "SUCCESS")
    assert queue.find_repeat() is None
    later = add("success", "SUCCESS")
    assert queue.find_repeat() == (success, later)
    queue.deliveries.remove(success)
    add()
    assert queue.find_repeat() == (failures[1], failures[2])
    failures[0].notification.notice.event = "missed"
    assert queue.find_repeat() == (failures[2], failures[3])


def test_with_no_daemon_left_a_sender_still_ends_sendmail_and_stuck_or_slow_tries_at_the_limit(site):
    def answer_slowly(server):
        with suppress(OSError), server, server.accept()[0] as client:
            while client.send(b"2"):
                time.sleep(0.1)

    slow = socket.create_server(("127.0.0.1", 0))
    smtp_url = f"smtp://127.0.0.1:{slow.getsockname()[1]}"
    threading.Thread(target=answer_slowly, args=[slow], daemon=True).start()
    site.tool("sendmail", 'sleep 300 & echo $! >"$SITE/mailer.pid"; wait')
    stuck = msgspec.structs.replace(notice(), with_output=True, run={"log_dir": str(site.root)})
    subprocess.run(["mkfifo", site.root / "stderr"], check=True)
    mail = {"kind": "mail", "to": ["ops@example.com"], "from_": None, "smtp": None}
    shorter = "from checkerd.notify import limit; limit.DELIVERY_LIMIT = 3; import runpy"
    done = subprocess.run(
        [sys.executable, "-c", f"{shorter}; runpy.run_module('checkerd.notify.sender_process', run_name='__main__')"],
        input=msgspec.json.Encoder().encode_lines(
            [(0, mail | {"smtp": smtp_url}, notice()), (1, mail, notice()), (2, mail, stuck)]
        ),
        env=site.env,
        capture_output=True,
        timeout=30,
    )
    results = dict(map(json.loads, done.stdout.splitlines()))
    assert "no answer" in results[1]["problem"] and results[2]["is_still_trying"]
    assert "no answer" in results[0]["problem"] and "is_still_trying" not in results[0]
    until(lambda: not is_alive(site.pid("mailer")))
