from tests.harness import until

FAILING = "steps: {s: {action: {apicall: 'false'}}}"


def test_a_notification_outlasts_a_dead_server_and_a_crash(site, smtp):
    site.configure(
        f"notifiers: {{ops: {{mail: {{to: ops@example.com, smtp: '{smtp.url}'}}}}}}\ndefaults: {{notify: ops}}"
    )
    site.write("job", FAILING)
    site.start()
    site.wait(site.execute("job"))
    site.restart()
    assert "cannot notify 'ops'" in until(lambda: site.json("status")["faults"])[0]
    until(lambda: site.metrics().get(("notifications_pending",)) == 1)
    smtp.start()
    until(lambda: site.metrics()["notifications_pending",] == 0)
    assert len(smtp.mails) == 1 and not site.json("status")["faults"]


def test_a_server_that_hangs_delays_no_run_and_no_other_notifier_and_is_given_up_on(site, web, smtp):
    web.is_answering.clear()
    smtp.start()
    notify = f"[{{healthchecks: 'http://{web.address}/x', on: failure}}, {{mail: {{to: ops@example.com, smtp: '{smtp.url}'}}}}]"
    site.write("job", f"{FAILING}\nconfig: {{notify: {notify}}}")
    site.start()
    assert [site.wait(site.execute("job"))["task_status"] for _ in range(2)] == ["ERROR", "ERROR"]
    until(lambda: len(smtp.mails) == 2)
    assert "no answer within 30 s" in until(lambda: site.json("status")["faults"], limit=60)[0]


def test_what_waits_for_a_notifier_that_was_removed_is_dropped_and_what_cannot_be_read_is_a_fault(site, web):
    web.status = 503
    site.configure(f"notifiers: {{ops: {{url: 'json://{web.address}'}}}}\ndefaults: {{notify: ops}}")
    site.write("named", FAILING)
    site.write("own", f"{FAILING}\nconfig: {{notify: {{url: 'json://{web.address}'}}}}")
    site.start()
    for name in ("named", "own"):
        site.wait(site.execute(name))
    site.stop()
    site.configure("")
    (key,) = (site.root / "state").glob("*key")
    key.unlink()
    site.start()
    (fault,) = until(lambda: not (status := site.json("status"))["notifications_pending"] and status)["faults"]
    assert "a notification that was waiting is lost" in fault and "no longer has this notifier" in site.daemon_log


def test_a_stale_success_is_not_delivered_to_a_dead_mans_switch(site, web):
    site.use_fake_clock()
    site.set_clock("2031-01-01T00:00:00")
    site.configure(
        f"notifiers: {{ping: {{healthchecks: 'http://{web.address}/secret-token'}}}}\ndefaults: {{notify: ping}}"
    )
    site.write("good", FAILING.replace("false", "true"))
    site.write("bad", FAILING)
    web.status = 503
    site.start()
    for name in ("good", "bad"):
        site.wait(site.execute(name))
    site.stop()
    site.set_clock("2031-01-01T00:10:00")
    web.status = 200
    site.start()
    until(lambda: not site.json("status")["notifications_pending"])
    assert web.paths == ["/secret-token/fail"]
    stored = b"".join(path.read_bytes() for path in (site.root / "state").glob("checkerd.db*"))
    assert b"secret-token" not in stored and "secret-token" not in site.daemon_log
