import shutil
import subprocess
import time

import pytest

from tests.harness import until

JOB = "steps: {s: {action: {apicall: seq-of job ok FAIL FAIL}}}"


def test_outcomes_are_counted_and_outlast_a_restart(site):
    site.write("job", JOB)
    site.start()
    assert ("last_run_success", "job") not in until(site.metrics)
    for _ in range(3):
        site.wait(site.execute("job"))
    site.stop()
    shutil.rmtree(site.root / "prom")
    site.start()
    metrics = until(lambda: ("valid", "job") in (metrics := site.metrics()) and metrics)
    assert [metrics["runs_total", "job", status] for status in ("success", "error", "timeout")] == [1, 2, 0]
    assert (metrics["last_run_success", "job"], metrics["consecutive_failures", "job"]) == (0, 2)
    assert metrics["last_success_timestamp_seconds", "job"] < metrics["last_run_timestamp_seconds", "job"] < time.time()
    for name in ("duration_seconds", "cpu_seconds", "max_rss_bytes"):
        assert metrics[f"last_run_{name}", "job"] > 0
    assert {path.stat().st_mode & 0o777 for path in (site.root / "prom").glob("*.prom")} == {0o644}


def test_a_running_run_shows_and_a_skipped_one_only_counts(site):
    site.write("job", "steps: {s: {action: {apicall: gate g}}}")
    site.start()
    site.execute("job")
    before = until(lambda: (metrics := site.metrics()).get(("running", "job")) == 1 and metrics)
    assert before["running_since_timestamp_seconds", "job"] < time.time()
    site.execute("job")
    after = until(lambda: ("runs_total", "job", "skipped") in (metrics := site.metrics()) and metrics)
    changed = {key for key in after if after[key] != before.get(key)} - {("heartbeat_timestamp_seconds",)}
    assert changed == {("runs_total", "job", "skipped")}


def test_the_heartbeat_goes_on_and_deleted_procedures_go(site):
    for number in range(450):
        site.write(f"job{number}", JOB)
    site.start()
    until(lambda: sum(key[0] == "valid" for key in site.metrics()) == 450)
    first = site.metrics()
    until(lambda: site.metrics()["heartbeat_timestamp_seconds",] > first["heartbeat_timestamp_seconds",])
    site.stop()
    for number in range(2, 450):
        (site.procedures / f"job{number}.yaml").unlink()
    site.start()
    (site.procedures / "job1.yaml").unlink()
    until(lambda: {key[1] for key in site.metrics() if key[0] == "valid"} == {"job0"})


def test_instances_keep_one_databases_success_from_hiding_anothers_failure(site):
    site.write(
        "dump",
        """
        vars: {db: {type: string, visibility: public}}
        steps: {s: {action: {apicall: "seq-of {{ db }} {{ db }}"}}}
        config: {instance: "{{ db }}"}
        """,
    )
    site.start()
    for database in ("FAIL", "shop"):
        site.wait(site.execute("dump", "--var", f"db={database}"))
    until(lambda: site.metrics().get(("last_run_success", "dump", "shop")) == 1)
    assert site.metrics()["last_run_success", "dump", "FAIL"] == 0
    assert site.listed()["dump"]["failing"]


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Prometheus")
def test_promtool_accepts_them_whatever_the_names(site):
    name = 'ночь "a\\b"'
    site.write(name, JOB + "\nconfig: {schedule: '@yearly'}")
    site.start()
    site.wait(site.execute(name))
    until(lambda: site.metrics().get(("last_run_success", name)) == 1)
    text = b"".join(path.read_bytes() for path in (site.root / "prom").glob("*.prom"))
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")


def test_a_folder_that_cannot_be_written_is_a_fault_that_clears(site):
    (site.root / "prom").write_text("a file in the way")
    site.start()
    assert "metrics" in until(lambda: site.json("status")["faults"])[0]
    (site.root / "prom").unlink()
    until(site.metrics)


def test_deleted_files_come_back(site):
    site.write("job", JOB)
    site.start()
    until(lambda: ("valid", "job") in site.metrics())
    (site.root / "prom/checkerd-procedures-1.prom").unlink()
    until(lambda: ("valid", "job") in site.metrics())


def test_a_run_with_other_values_does_not_clear_a_failure_of_the_scheduled_ones(site):
    steps = "steps: {s: {action: {apicall: 'seq-of job FAIL ok'}}}"
    site.write("job", f"vars: {{db: {{visibility: public, default: shop}}}}\n{steps}\nconfig: {{schedule: '@yearly'}}")
    site.start()
    site.json("procedure", "schedule", "job", "--at", "1s")
    until(lambda: site.tasks("--status", "error"))
    for successes, words, success in ((1, ["--var", "db=test"], 0), (2, [], 1)):
        site.wait(site.execute("job", *words))
        until(lambda wanted=successes: site.metrics().get(("runs_total", "job", "success")) == wanted)
        assert site.metrics()["last_run_success", "job"] == success
