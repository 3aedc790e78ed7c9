"""Each trouble is named, passes for no success, loses nothing that was acknowledged, and ends with its cause."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from checkerd.base import sockets
from tests.harness import until

TWO_STEPS = "steps: {a: {action: {apicall: gate g}}, b: {action: {apicall: mark next}}}"
PLAIN = "steps: {s: {action: {apicall: mark plain}}}"


class SmallDisk:
    """One of the site's folders, on a tmpfs that only the daemon sees. It outlasts a restart."""

    def __init__(self, site, name):
        self._folder = site.root / name
        self._folder.mkdir()
        script = 'mount -t tmpfs -o size=2m,mode=755 small "$0" && echo mounted && exec sleep 600'
        holder = subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script, self._folder], env=site.env, stdout=subprocess.PIPE
        )
        assert holder.stdout.readline() == b"mounted\n"
        self.launcher = "nsenter", "--mount", "--target", str(holder.pid)
        self.path = Path(f"/proc/{holder.pid}/root{self._folder}")

    def fill(self):
        with pytest.raises(OSError, match="No space"):
            (self.path / "ballast").write_bytes(bytes(4 << 20))

    def free(self):
        (self.path / "ballast").unlink()

    def remount(self, mode):
        subprocess.run([*self.launcher, "mount", "-o", f"remount,bind,{mode}", self._folder], check=True)


def faults(site):
    return "\n".join(site.json("status")["faults"])


def status_of(site, name):
    return site.json("procedure", "execute", name, "--wait")["task_status"]


def connect(site):
    return sockets.connect(str(site.root / "run/control.sock"))


def request(operation, **arguments):
    return json.dumps({"op": operation, "args": arguments}).encode() + b"\n"


def descriptors(site):
    return len(os.listdir(f"/proc/{site.daemon.pid}/fd"))


def test_a_full_state_disk_starts_nothing_and_loses_neither_an_outcome_nor_its_alert(site, web, root_only):
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}/ping', on: failure}}}}")
    site.write("job", TWO_STEPS)
    site.write("plain", PLAIN)
    disk = SmallDisk(site, "state")
    site.start(*disk.launcher)
    task = site.execute("job")
    site.reach_gate("g")
    disk.fill()
    site.open_gate("g", 3)
    until(lambda: "disk is full" in faults(site))
    refused = site.checker("procedure", "execute", "plain")
    assert refused.returncode == 1 and "nothing was started" in refused.stderr
    site.daemon.kill()
    site.daemon.wait()
    disk.free()
    site.start(*disk.launcher)
    assert "exited with status 3" in site.wait(task)["run_error"]
    until(lambda: web.paths == ["/ping/fail"])
    disk.fill()
    assert "nothing was started" in site.checker("procedure", "execute", "plain").stderr
    disk.free()
    until(lambda: not faults(site))
    assert (status_of(site, "plain"), site.marks) == ("SUCCESS", ["g", "plain"])


def test_a_full_disk_at_the_start_is_not_taken_for_a_damaged_database(site, root_only):
    disk = SmallDisk(site, "state")
    disk.fill()
    site.launch(*disk.launcher)
    assert site.daemon.wait(30) == 1
    assert "free space" in site.daemon_log and "afresh" not in site.daemon_log


@pytest.mark.parametrize("trouble", ["full", "read-only"])
def test_logs_that_cannot_be_written_change_no_outcome(site, root_only, trouble):
    site.write("good", "steps: {s: {action: {shell: seq 9999; echo END, marker: END}}}")
    site.write("bad", "steps: {s: {action: {shell: echo it broke >&2; exit 3}}}")
    disk = SmallDisk(site, "log")
    site.start(*disk.launcher)
    disk.fill() if trouble == "full" else disk.remount("ro")
    assert status_of(site, "good") == "SUCCESS" and "output was lost" in site.daemon_log
    assert site.wait(site.execute("bad"))["run_error"].endswith("status 3: it broke")
    disk.free() if trouble == "full" else disk.remount("rw")
    assert status_of(site, "good") == "SUCCESS"
    assert (disk.path / "good/latest/stdout").read_text().endswith("9999\nEND\n")


def test_a_full_textfile_disk_is_a_fault_and_leaves_whole_files(site, root_only):
    site.write("plain", PLAIN)
    disk = SmallDisk(site, "prom")
    site.start(*disk.launcher)
    page = disk.path / "checkerd-procedures-1.prom"
    until(page.exists)
    disk.fill()
    until(lambda: "No space left" in faults(site))
    before = page.read_text()
    assert status_of(site, "plain") == "SUCCESS" and page.read_text() == before != ""
    disk.free()
    until(lambda: "last_run_success{" in page.read_text() and not faults(site))


def test_deleted_folders_come_back_and_the_run_under_way_goes_on(site):
    site.write("job", TWO_STEPS)
    site.write("plain", PLAIN)
    site.start()
    task = site.execute("job")
    site.reach_gate("g")
    for name in ("log", "run", "state/receipts", "state/supervisors"):
        shutil.rmtree(site.root / name)
    site.await_daemon()
    assert status_of(site, "plain") == "SUCCESS" and (site.root / "log/plain/latest/stdout").read_text() == "plain\n"
    site.open_gate("g")
    assert (site.wait(task)["task_status"], site.marks) == ("SUCCESS", ["g", "plain", "next"])


def test_nothing_is_acknowledged_into_a_database_that_has_gone(site):
    site.write("plain", PLAIN)
    site.start()
    (site.root / "state").rename(site.root / "aside")
    until(lambda: "was deleted or replaced" in site.checker("procedure", "execute", "plain").stderr)
    (site.root / "aside").rename(site.root / "state")
    until(lambda: not faults(site))
    done = site.json("procedure", "execute", "plain", "--wait")
    (site.root / "state/checkerd.db-wal").unlink()
    until(lambda: "was deleted or replaced" in site.checker("procedure", "execute", "plain").stderr)
    site.restart()
    assert site.show(done["task_uuid"])["task_status"] == "SUCCESS"


def test_a_damaged_record_is_named_and_stops_no_run(site):
    site.write("plain", PLAIN + "\nconfig: {keep: {runs: 1}}")
    site.start()
    first = site.wait(site.execute("plain"))["task_uuid"]

    def damage(table):
        with closing(sqlite3.connect(site.root / "state/checkerd.db")) as database, database:
            database.execute(f"UPDATE {table} SET data = x'7b7b'")

    damage("tasks")
    assert "is damaged" in site.checker("task", "show", first).stderr
    assert status_of(site, "plain") == "SUCCESS"
    until(lambda: "cannot prune" in faults(site))
    site.stop()
    damage("series")
    site.launch()
    assert site.daemon.wait(30) == 1
    assert "is damaged" in site.daemon_log.splitlines()[-1] and "Traceback" not in site.daemon_log


def test_with_no_descriptors_left_runs_fail_aloud_and_clients_wait(site, web):
    site.configure(f"defaults: {{notify: {{healthchecks: 'http://{web.address}/ping', on: failure}}}}")
    site.write("job", TWO_STEPS)
    site.write("plain", PLAIN)
    site.start()
    task = site.execute("job")
    site.reach_gate("g")
    with connect(site).makefile("rwb", buffering=0) as early:

        def ask(operation, **arguments):
            early.write(request(operation, **arguments))
            return json.loads(early.readline())

        ask("status")
        usual = resource.prlimit(site.daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(site.daemon.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
        late = site.spawn("status")
        starved = ask("procedure.execute", name="plain")["result"]["task_uuid"]
        (record,) = ask("task.wait", tasks=[starved])["result"]
        assert record["task_status"] == "ERROR" and "Too many open files" in record["run_error"]
        until(lambda: "cannot take a connection" in site.daemon_log)
    resource.prlimit(site.daemon.pid, resource.RLIMIT_NOFILE, usual)
    assert late.wait(30) == 0
    site.open_gate("g")
    assert (site.wait(task)["task_status"], status_of(site, "plain")) == ("SUCCESS", "SUCCESS")
    until(lambda: web.paths == ["/ping/fail"] and not faults(site))
    assert site.marks == ["g", "next", "plain"] and "Traceback" not in site.daemon_log


def test_clients_that_stall_or_leave_hold_up_nobody_and_leave_nothing(site):
    site.write("job", TWO_STEPS)
    site.write("large", f"vars: {{text: {'x' * 60_000}}}\n{PLAIN}")
    site.start()
    site.wait(site.execute("large"))
    task = site.execute("job")
    site.reach_gate("g")
    before = descriptors(site)
    with connect(site) as silent, connect(site) as deaf, connect(site) as waiting:
        silent.sendall(b'{"op": "sta')
        waiting.sendall(request("task.wait", tasks=[task]))
        deaf.setblocking(False)
        with suppress(BlockingIOError):
            deaf.sendall(request("task.show", task="large") * 100_000)
        assert status_of(site, "large") == "SUCCESS"
        assert int(Path(f"/proc/{site.daemon.pid}/status").read_text().split("VmHWM:")[1].split()[0]) < 150 << 10
    until(lambda: descriptors(site) <= before + 1)  # a second supervisor stays
    site.open_gate("g")
    assert site.wait(task)["task_status"] == "SUCCESS"


def test_requests_sent_without_waiting_are_all_answered(site):
    site.start()
    with connect(site) as connection, connection.makefile("rb") as answers:
        connection.sendall(request("status") * 1000)
        assert all(json.loads(answers.readline())["result"]["pid"] == site.daemon.pid for _ in range(1000))


@pytest.mark.parametrize("name", ["control.sock", "report.sock"])
def test_a_message_over_the_limit_is_refused(site, name):
    site.start()
    with sockets.connect(str(site.root / "run" / name)) as connection:
        with pytest.raises(ConnectionError):
            connection.sendall(bytes(32 << 20))
        assert b"over the limit of 16 MiB" in connection.recv(1000)
    assert not faults(site)


def test_a_reader_that_leaves_ends_no_run_and_sees_no_success(site):
    site.write("job", "steps: {a: {action: {apicall: seq 99999}}, b: {action: {shell: mark ran; exit 3}}}")
    gone, pipe = os.pipe()
    os.close(gone)
    site.daemon = subprocess.Popen(["checkerd"], env=site.env, stdout=pipe, stderr=pipe)
    until(lambda: site.checker("status").returncode == 0)
    assert site.checker("procedure", "execute", "job", "--follow", stdout=pipe).returncode != 0
    assert site.wait("job")["task_status"] == "ERROR"
    assert site.checker("run", "procedures/job.yaml", stdout=pipe, stderr=pipe).returncode != 0
    assert (
        subprocess.run(["checker-wrap", "sh", "-c", "exit 3"], env=site.env, stdout=pipe, stderr=pipe).returncode == 3
    )
    os.close(pipe)
    assert site.marks == ["ran", "ran"]


def test_a_lock_stays_held_when_its_folder_is_deleted(site):
    site.write("job", PLAIN + "\nconfig: {lock: shared, overlap: skip}")
    site.start()
    holder = subprocess.Popen(["checker-wrap", "--lock-name", "shared", "gate", "g"], env=site.env)
    site.reach_gate("g")
    shutil.rmtree(site.root / "run/locks")
    assert site.wrap("--lock-name", "other", "mark", "other").returncode == 0
    site.wrap("--lock-name", "shared", "mark", "overlap")
    assert "is held by task" in site.wait(site.execute("job"))["run_error"]
    site.open_gate("g")
    assert (holder.wait(), status_of(site, "job"), site.marks) == (0, "SUCCESS", ["g", "other", "plain"])
