import json
import os
import signal
import socket
import sqlite3
import subprocess
import uuid
from contextlib import closing

import pytest

from checkerd.base import sockets
from tests.harness import until


def refusal_of_daemon(site):
    done = subprocess.run(["checkerd"], env=site.env, capture_output=True, text=True, timeout=30)
    assert done.returncode != 0 and "Traceback" not in done.stderr
    return done.stderr


def test_systemd_hears_of_readiness_status_watchdog_reload_and_stop(site):
    address = f"checkerd-test-{uuid.uuid4()}"
    site.env |= {"NOTIFY_SOCKET": f"@{address}", "WATCHDOG_USEC": "3000000"}
    site.write("задача", "steps: {s: {action: {const: 1}}}")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{address}")
        manager.settimeout(30)

        def hear(start):
            return next(
                message for message in iter(lambda: manager.recv(4096).decode(), None) if message.startswith(start)
            )

        site.start()
        assert manager.recv(4096) == b"READY=1"
        assert hear("STATUS=").startswith("STATUS=1 procedures")
        hear("WATCHDOG=1")
        site.daemon.send_signal(signal.SIGHUP)
        hear("RELOADING=1")
        hear("READY=1")
        site.daemon.terminate()
        hear("STOPPING=1")
    assert site.daemon.wait() == 0


def test_reload_applies_the_config_and_keeps_the_old_one_if_it_is_bad(site):
    site.write("job", "steps: {s: {action: {shell: mark $WORD}}}")
    site.start()
    site.configure("defaults: {env: {WORD: new}}")
    assert site.checker("reload").returncode == 0
    site.configure("max-comands: 2")
    done = site.checker("reload")
    assert done.returncode == 2 and "did you mean 'max-commands'" in done.stderr
    assert site.json("status")["faults"]
    site.wait(site.execute("job"))
    assert site.marks == ["new"]


def test_config_text_may_come_from_a_file_or_the_environment(site):
    (site.root / "name").write_text("from-a-file\n")
    site.env["THE_UUID"] = "from-the-environment"
    site.configure("node: {name: {from-file: name}, uuid: {from-env: THE_UUID}}")
    site.start()
    status = site.json("status")
    assert (status["node"], status["node_uuid"]) == ("from-a-file", "from-the-environment")


def test_a_second_daemon_is_refused(site):
    site.start()
    assert f"another checkerd (process {site.daemon.pid})" in refusal_of_daemon(site)
    assert site.json("status")["pid"] == site.daemon.pid


@pytest.mark.parametrize("name", ["procedures", "checkerd.yaml"])
def test_a_world_writable_folder_or_config_is_refused(site, name):
    (site.root / name).chmod(0o777)
    assert "chmod o-w" in refusal_of_daemon(site)


@pytest.mark.parametrize(("name", "said"), [("log", "or set 'log-dir'"), ("run/control.sock/x", "cannot listen on")])
def test_a_file_in_the_way_of_a_folder_or_a_socket_is_named(site, name, said):
    (site.root / name).parent.mkdir(parents=True, exist_ok=True)
    (site.root / name).touch()
    assert said in refusal_of_daemon(site)


def test_a_corrupt_database_is_named(site):
    (site.root / "state").mkdir()
    (site.root / "state/checkerd.db").write_bytes(b"not a database" * 100)
    assert "checkerd.db: file is not a database" in refusal_of_daemon(site)


def test_the_state_and_the_socket_are_closed_to_others(site):
    site.start()
    assert not any(os.stat(site.root / name).st_mode & 0o007 for name in ("state", "run/control.sock"))


def test_the_socket_survives_nonsense_and_starts_one_task_for_one_id(site):
    site.write("job", "steps: {s: {action: {apicall: mark ran}}}\nconfig: {lock: false}")
    site.start()
    task = str(uuid.uuid4())
    request = json.dumps({"op": "procedure.execute", "args": {"name": "job", "task_id": task}}).encode()
    with sockets.connect(str(site.root / "run/control.sock")).makefile("rwb") as connection:

        def ask(line):
            connection.write(line + b"\n")
            connection.flush()
            return json.loads(connection.readline())

        for nonsense in (b"\xff", b"[]", b'{"op": "nothing"}', b'{"op": "task.show", "args": {"task": 1}}'):
            assert ask(nonsense)["exit_status"] == 2
        assert ask(request) == ask(request) == {"result": {"task_uuid": task}}
        site.wait(task)
        assert ask(request) == {"result": {"task_uuid": task}}
    assert (len(site.tasks()), site.marks) == (1, ["ran"])


def test_the_log_has_one_line_per_event(site):
    site.write("job", "steps: {s: {action: {shell: 'echo one >&2; echo two >&2; exit 1'}}}")
    site.start()
    site.wait(site.execute("job"))
    line = until(lambda: [line for line in site.daemon_log.splitlines() if "task ended" in line])[0]
    assert "level=error" in line and "status=ERROR" in line and r"one\ntwo" in line


def test_a_syntax_error_in_the_config_does_not_cut_clients_off(site):
    site.start()
    site.configure("vars: {a: [")
    assert site.json("status")["pid"] == site.daemon.pid


def test_a_deleted_socket_is_made_again(site):
    site.start()
    (site.root / "run/control.sock").unlink()
    until(lambda: site.checker("status").returncode == 0)


@pytest.mark.parametrize("more", ["", ", next: {action: {apicall: mark never}}"])
def test_a_value_that_cannot_be_stored_harms_no_other_run(site, more):
    (site.root / "huge").write_text(json.dumps([int("9" * 4299)] * 20))
    action = "{apicall: cat huge, parse: {filter: sum(@), var: n}}"
    site.write("odd", f"vars: {{n: 0}}\nsteps: {{s: {{action: {action}}}{more}}}")
    site.write("plain", "steps: {s: {action: {apicall: mark plain}}}")
    site.start()
    assert site.wait(site.execute("odd"))["task_status"] == ("ERROR" if more else "SUCCESS")
    site.wait(site.execute("plain"))
    site.restart()
    assert site.marks == ["plain"]


def test_a_database_that_cannot_be_written_starts_nothing_and_recovers(site):
    site.write("job", "steps: {a: {action: {apicall: gate g}}, b: {action: {apicall: mark next}}}")
    site.write("other", "steps: {s: {action: {apicall: mark other}}}")
    site.start()
    site.execute("job")
    site.reach_gate("g")
    with closing(sqlite3.connect(site.root / "state/checkerd.db", isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        site.open_gate("g")
        done = site.checker("procedure", "execute", "other")
        assert done.returncode == 1 and "nothing was started" in done.stderr
        assert site.json("status")["faults"] and site.marks == ["g"]
    assert (site.wait("job")["task_status"], site.marks) == ("SUCCESS", ["g", "next"])
