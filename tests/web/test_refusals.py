import pytest

from checkerd.base.errors import NotFound, Refused
from checkerd.runner.procedure_catalog import CatalogEntry
from checkerd.service.jobs.masked_source import shown_source
from checkerd.web import wording
from checkerd.web.keys import Keys
from checkerd.web.logs import open_log


def test_a_bad_request_gets_its_status_and_reason(site, dashboard):
    site.write("job", "steps: {s: {action: {const: 1}}}")
    api = dashboard.with_token()
    for answer, status, problem in (
        (api.post("/procedures/job/run?now=true"), 400, "as a JSON body"),
        (api.post("/procedures/job/run", content=b"[1]"), 400, "must be a JSON object"),
        (api.post("/procedures/job/run", content=b" " * ((1 << 20) + 1)), 413, "over the limit of 1 MiB"),
        (api.post("/procedures/job/pause", json={"until": "soon"}), 400, "'soon' is not a time"),
        (api.get("/procedures/job?user=nobody"), 404, "no wrapped job 'job' of nobody"),
        (api.get("/nothing"), 404, "there is no such page"),
    ):
        assert answer.status_code == status and problem in answer.json()["error"]
    assert site.tasks() == []
    assert site.checker("web", "token", "list").stdout.splitlines()[1].split()[::2] == ["ci", "act", "all"]


def test_a_long_step_keeps_its_failures_in_the_timeline(site, dashboard):
    calls = [*["'true'"] * 40, "seq-of flaky FAIL ok", *["'true'"] * 40]
    action = f"{{apicall: [{', '.join(calls)}], attempts: {{max: 2, interval: 0.01}}}}"
    site.write("job", f"steps: {{s: {{action: {action}}}}}")
    task = site.execute("job")
    assert site.wait(task)["task_status"] == "SUCCESS"
    (step,) = dashboard.with_token().get(f"/tasks/{task}/timeline").json()["steps"]
    assert (len(step["entries"]), step["calls"], step["failed_calls"]) == (60, 82, 1) and step["left_out"] >= 22
    assert [entry["note"] for entry in step["entries"] if entry["status"] == "ERROR"] == ["exit status 3"]


def test_source_that_cannot_be_searched_for_secrets_is_withheld_or_loses_its_urls(tmp_path):
    entry = CatalogEntry("job", str(path := tmp_path / "job.yaml"), None, "broken")
    with pytest.raises(Refused, match="cannot be read"):
        shown_source(entry)
    path.write_text("steps: {", encoding="utf-16")
    with pytest.raises(Refused, match="not UTF-8"):
        shown_source(entry)
    path.write_text("notify: [https://hooks.example.com/token\n")
    assert shown_source(entry) == "notify: [https://***\n"


def test_a_world_writable_key_folder_is_refused(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.raises(Refused, match="anyone could log in"):
        Keys(str(tmp_path))


def test_another_users_wrapped_log_is_not_opened():
    with pytest.raises(NotFound, match="read it as that user"):
        open_log("/etc", "someone-else", "passwd")


@pytest.mark.parametrize(
    ("count", "words"), [(1023, "1023 bytes"), (1536, "1.5 KiB"), (5 << 20, "5.0 MiB"), (3 << 30, "3.0 GiB")]
)
def test_sizes(count, words):
    assert wording.size(count) == words
