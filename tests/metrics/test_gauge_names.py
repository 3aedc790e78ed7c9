import pytest

from checkerd.language.gauge import owner_of
from checkerd.metrics.exposition import ProcedureFigures
from checkerd.metrics.gauges import gauges_of


@pytest.mark.parametrize(
    "name", ["up", "ALERTS", "scrape_samples_scraped", "node_entropy_available_bits", "checkerd_x", "push_time_seconds"]
)
def test_names_that_others_export_are_taken(name):
    assert owner_of(name)


@pytest.mark.parametrize("name", ["uptime_seconds", "db_up", "nodes_ready", "process_count", "scrape_pages", "job_up"])
def test_names_that_only_look_like_them_are_free(name):
    assert not owner_of(name)


def test_a_taken_name_is_refused_when_it_is_loaded_or_computed(site):
    written = site.checker("lint", site.write("job", "steps: {s: {action: {metric: {name: up, value: 1}}}}"))
    assert "Prometheus's own" in written.stderr and "job_up" in written.stderr
    computed = site.run("""steps: {s: {action: {metric: {name: "node_{{ 'os_info' }}", value: 1}}}}""")
    assert "node_exporter's own" in computed["run_error"]


def test_a_stored_gauge_with_a_taken_name_is_not_exported():
    gauges = {name: {"name": name, "labels": {}, "value": 1, "help": None, "key": name} for name in ("up", "size")}
    figures = ProcedureFigures({}, True, False, {"": {"gauges": gauges}}, {}, {})
    assert [gauge["name"] for _, gauge in gauges_of(figures)] == ["size"]
