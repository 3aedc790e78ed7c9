"""Holds the text that checkerd renders itself to prometheus-client's parser."""

import math

from hypothesis import example, given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from checkerd.metrics.exposition import ProcedureFigures, procedures_text
from checkerd.metrics.gauges import gauges_text

TEXTS = st.text(st.sampled_from('\n\r\t"\\{},=# nя\x1b\u2028'), min_size=1)
NUMBERS = st.floats() | st.integers(-(2**63), 2**63)


def parsed(text):
    return {family.name: family for family in text_string_to_metric_families(text.decode())}


def is_same(read, written):
    return read == written or (math.isnan(read) and math.isnan(written))


@given(TEXTS, TEXTS, NUMBERS)
@example('a\\"\n}', "\\n", math.nan)
@example("a", "b", math.inf)
@example("a", "b", -math.inf)
@example("a", "b", 5e-324)
@example("a", "b", 1.7976931348623157e308)
def test_a_jobs_labels_and_figures_read_back(name, instance, number):
    run = {"status": "ERROR", "finished": number, "duration": number, "cpu_seconds": 0.5, "max_rss_bytes": 2**40}
    series = {"totals": {"ERROR": 2}, "last_run": run, "last_success": number}
    job = ProcedureFigures({"procedure": name}, True, False, {instance: series}, {instance: [1.5]}, {instance: number})
    families = {
        key.removeprefix("checkerd_procedure_"): family for key, family in parsed(procedures_text([job])).items()
    }
    runs = families.pop("runs")
    assert runs.type == "counter" and [family.type for family in families.values()] == ["gauge"] * 13
    assert {each.labels["status"]: each.value for each in runs.samples} == {"success": 0, "error": 2, "timeout": 0}
    for key in ("last_run_duration_seconds", "last_success_timestamp_seconds", "next_run_timestamp_seconds"):
        (sample,) = families[key].samples
        assert sample.labels == {"procedure": name, "procedure_instance": instance} and is_same(sample.value, number)


@given(TEXTS, TEXTS, NUMBERS)
@example("\\", "a\\n\nb", math.nan)
@example("a", "b", -math.inf)
def test_a_gauges_labels_help_and_value_read_back(label, meaning, number):
    gauge = {"name": "size", "labels": {"disk": label}, "value": number, "help": meaning}
    (family,) = parsed(gauges_text([({"procedure": "job"}, gauge)])).values()
    (sample,) = family.samples
    assert (family.name, family.type) == ("size", "gauge")
    assert family.documentation == (meaning.strip() or "Set by a procedure.")
    assert sample.labels == {"disk": label, "procedure": "job"} and is_same(sample.value, number)
