"""Renders the gauges that procedures set with `metric`."""

from collections.abc import Iterable

from checkerd.language.gauge import owner_of
from checkerd.metrics.exposition import ProcedureFigures, label_text
from checkerd.metrics.series import StoredGauge

LabelledGauge = tuple[dict[str, str], StoredGauge]  # with its job's labels
_HELP_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n"})


def gauges_of(procedure: ProcedureFigures) -> list[LabelledGauge]:
    return [
        (procedure.labels | ({"procedure_instance": instance} if instance else {}), gauge)
        for instance, series in procedure.series.items()
        for gauge in series.get("gauges", {}).values()
        if not owner_of(gauge["name"])  # it may have been stored before the name was reserved
    ]


def gauges_text(gauges: Iterable[LabelledGauge]) -> bytes:
    """Returns one file's text for the gauges of all jobs, since a name's help may not differ between files."""
    lines: dict[str, list[str]] = {}
    helps: dict[str, str] = {}
    for job, gauge in gauges:
        name = gauge["name"]
        lines.setdefault(name, []).append(f"{name}{{{label_text(gauge['labels'] | job)}}} {gauge['value']}\n")
        helps[name] = helps.get(name) or (gauge["help"] or "").strip().translate(_HELP_ESCAPES)
    return "".join(
        f"# HELP {name} {helps[name] or 'Set by a procedure.'}\n# TYPE {name} gauge\n{''.join(samples)}"
        for name, samples in lines.items()
    ).encode()
