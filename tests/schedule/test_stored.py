import pytest

from tests.harness import until


@pytest.fixture
def daemon(site):
    site.write(
        "job",
        """
        vars: {db: {type: string, visibility: public, default: main}, hidden: 1}
        steps: {s: {action: {apicall: "mark {{ db }}"}}}
        config: {schedule: "@yearly"}
        """,
    )
    site.start()
    return site


def schedules(site):
    return site.json("procedure", "show", "job")["schedules"]


def test_a_stored_schedule_runs_with_its_values_until_it_is_removed(daemon):
    words = ("procedure", "schedule", "job", "--cron", "* * * * * *", "--var", "db=shop")
    stored = daemon.json(*words)["id"]
    assert daemon.json(*words)["id"] == stored
    daemon.restart()
    count = len(daemon.marks)
    until(lambda: len(daemon.marks) > count)
    assert set(daemon.marks) == {"shop"} and daemon.show("job")["instance"] == "db=shop"
    assert daemon.checker("procedure", "unschedule", stored[:6]).returncode == 0
    daemon.restart()
    assert [schedule["cron"] for schedule in schedules(daemon)] == ["@yearly"]


def test_at_runs_once_and_its_failure_stays_in_the_metrics(daemon):
    daemon.tool("mark", "exit 1")
    daemon.checker("procedure", "schedule", "job", "--at", "2s", "--var", "db=shop")
    daemon.restart()
    until(lambda: daemon.tasks("--status", "error"))
    daemon.restart()
    assert len(daemon.tasks()) == len(schedules(daemon)) == 1
    until(lambda: 0 in [value for key, value in daemon.metrics().items() if key[0] == "last_run_success"])


def test_a_tick_whose_values_no_longer_fit_the_file_is_recorded_as_an_error(daemon):
    daemon.json("procedure", "schedule", "job", "--cron", "* * * * * *", "--var", "db=shop")
    daemon.write("job", "steps: {s: {action: {const: 1}}}")
    assert until(lambda: daemon.tasks("--status", "error"))[0]["run_error"].startswith("Refused: ")
    assert daemon.wait(daemon.execute("job"))["task_status"] == "SUCCESS"


def test_a_file_that_was_deleted_with_no_daemon_up_takes_its_schedule_along(daemon):
    daemon.stop()
    (daemon.procedures / "job.yaml").unlink()
    daemon.start()
    assert daemon.json("status")["schedules"] == 0


def test_at_is_read_in_the_given_zone(daemon):
    stored = daemon.json("procedure", "schedule", "job", "--at", "2150-01-01 09:00", "--timezone", "asia/tokyo")
    assert stored["next_run_at"] == "2150-01-01T00:00:00.000Z"


def test_a_procedure_can_schedule_another(daemon):
    daemon.write("planner", "steps: {s: {action: {apicall: checker procedure schedule job --at 1h}}}")
    assert daemon.wait(daemon.execute("planner"))["task_status"] == "SUCCESS"
    assert [schedule["stored"] for schedule in schedules(daemon)] == [False, True]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--cron", "0 0 31 4 *"], "never fire"),
        (["--cron", "2020-01-01"], "never fire again"),
        (["--cron", "often"], "bad schedule"),
        (["--at", "2020-01-01 10:00"], "in the past"),
        (["--at", "soon"], "not a time"),
        (["--at", "1h", "--var", "hidden=2"], "private"),
        (["--at", "1h", "--timezone", "Mars/Base"], "unknown timezone"),
        ([], "either"),
    ],
)
def test_bad_schedules_are_refused(daemon, words, said):
    done = daemon.checker("procedure", "schedule", "job", *words)
    assert done.returncode == 2 and said in done.stderr
    assert len(schedules(daemon)) == 1


def test_a_files_schedule_cannot_be_unscheduled(daemon):
    assert "in the file of 'job'" in daemon.checker("procedure", "unschedule", schedules(daemon)[0]["id"]).stderr
