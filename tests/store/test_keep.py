from pathlib import Path

from tests.harness import until
from tests.schedule.waits import confirm_steps_after

JOB = "steps: {s: {action: {apicall: seq-of job %s}}}\nconfig: {keep: {%s}}"


def folders(site, name="job"):
    return {str(path) for path in (site.root / "log" / name).glob("2*")}


def test_old_runs_and_their_logs_go_but_not_the_counters(site):
    site.write("job", JOB % ("ok ok ok FAIL", "runs: 2"))
    site.start()
    records = [site.wait(site.execute("job")) for _ in range(7)]
    until(lambda: site.tasks() == records[:0:-1])  # open failures stay
    site.json("job", "acknowledge", "job")
    kept = [records[6], records[5], records[2], records[1]]
    until(lambda: site.tasks() == kept)
    assert folders(site) == {record["log_dir"] for record in kept}
    site.restart()
    until(lambda: site.metrics().get(("runs_total", "job", "error")) == 4)


def test_failures_are_counted_apart_from_other_runs(site):
    steps = "steps: {s: {action: {apicall: job}}}\nconfig: {timeout: 1s, keep: {runs: 2}}"
    site.tool("job", 'exec $(seq-of job false "sleep 30" false true)')
    site.write("job", steps)
    site.start()
    records = [site.wait(site.execute("job")) for _ in range(7)]
    assert [record["task_status"] for record in records[:4]] == ["ERROR", "TIMEOUT", "ERROR", "SUCCESS"]
    until(lambda: site.tasks() == [records[6], records[5], records[2], records[1]])


def test_skipped_runs_push_out_neither_failures_nor_the_latest_success(site):
    site.tool("job", 'exec $(seq-of job false false true true "gate held")')
    site.write("job", "steps: {s: {action: {apicall: job}}}\nconfig: {keep: {runs: 2}}")
    site.start()
    for _ in range(4):
        site.wait(site.execute("job"))
    site.execute("job")
    site.reach_gate("held")
    for _ in range(3):
        site.checker("procedure", "execute", "job")
    kept = ["SKIPPED", "SKIPPED", "RUNNING", "SUCCESS", "ERROR", "ERROR"]
    until(lambda: [task["task_status"] for task in site.tasks()] == kept)


def test_the_wrapper_counts_failures_apart_and_reads_few_events(site):
    site.configure("defaults: {keep: {runs: 10}}")

    def wrap(number, status):
        site.wrap("--name", "job", "sh", "-c", f"printf {number}; exit {status}")
        return sorted(int(path.read_text()) for path in site.root.glob("log/job/2*/stdout"))

    for number in range(24):
        kept = wrap(number, int(number < 12))
    assert kept == [*range(2, 12), *range(14, 24)]
    # Only a pruning that does not read these again can still tell that they are the wrapper's failures.
    failed = [path for path in site.root.glob("log/job/2*/events.jsonl") if "ERROR" in path.read_text()]
    events = {path: path.read_text() for path in failed}
    for path in failed:
        path.write_text("")
    assert wrap(24, 1) == [*range(3, 12), *range(14, 25)]
    for path in filter(Path.exists, failed):
        path.write_text(events[path])
    for number, damage in enumerate(('{"2031', "[]", '{"a": 1}'), start=25):
        (site.root / "log/job/.endings").write_text(damage)
        assert wrap(number, 1) == [*range(number - 21, 12), *range(14, number + 1)]


def test_a_run_whose_logs_cannot_be_removed_stays_and_shows_as_a_fault(site):
    site.write("job", JOB % ("ok", "runs: 1"))
    site.start()
    first = site.wait(site.execute("job"))
    Path(first["log_dir"], "in-the-way").mkdir()
    site.wait(site.execute("job"))
    until(lambda: "cannot prune the logs of 'job'" in "".join(site.json("status")["faults"]))
    assert site.show(first["task_uuid"]) == first


def test_runs_go_by_age_but_not_the_latest_failure(site):
    site.use_fake_clock()
    site.set_clock("2031-01-01T00:00:00")
    site.write("job", JOB % ("FAIL FAIL ok", "days: 0.25"))
    site.write("once-ahead", JOB.replace("seq-of job", "echo") % ("", ""))
    site.start()
    site.set_clock("2041-01-01T00:00:00")
    site.wait(site.execute("once-ahead"))
    site.set_clock("2031-01-01T00:00:00")
    records = [site.wait(site.execute("job")) for _ in range(3)]
    site.set_clock("2031-01-01T04:00:00")
    records += [site.wait(site.execute("job")) for _ in range(2)]
    site.set_clock("2031-01-01T08:00:00")
    confirm_steps_after(site, 0)
    site.restart()
    until(lambda: site.tasks("--procedure", "job") == [records[4], records[3], records[1]])


def test_a_waiting_parents_children_and_unfinished_runs_stay(site):
    site.write(
        "child",
        "vars: {n: {visibility: public}}\nsteps: {s: {action: {apicall: 'gate {{ n }}'}}}\nconfig: {keep: {runs: 1}}",
    )
    site.write("other", JOB % ("ok", "runs: 1"))
    site.write(
        "parent",
        """
        vars: {names: [slow, a, b, c]}
        steps:
          start: {action: {apicall: "checker procedure execute child --var n={{*names}}", parse: {var: "@deps"}}}
          look: {action: {const: 1, log: "{{ @deps_status[?task_status == 'SUCCESS'] | length(@) }}"}}
        """,
    )
    for name in "abc":
        site.open_gate(name)
    site.start()
    site.execute("parent")
    until(lambda: len(site.tasks("--status", "success")) == 3)
    for _ in range(2):
        site.wait(site.execute("other"))
    until(lambda: len(site.tasks("--procedure", "other")) == 1)
    site.open_gate("slow")
    assert site.wait("parent")["task_message"] == "4"


def test_checker_run_prunes_its_own_folders_only(site):
    path = site.write("job", JOB % ("ok FAIL FAIL ok", "runs: 1"))
    site.start()
    daemons = site.wait(site.execute("job"))["log_dir"]
    own = [site.json("run", path)["log_dir"] for _ in range(4)]
    assert folders(site) == {daemons, own[1], own[3]}
    assert Path(own[3]) == (site.root / "log/job/latest").resolve()
