"""Grafana itself is not run: the dashboard's queries are filled in as it would, and sent to Prometheus."""

import json
import re
import time
from itertools import product

from tests.cluster.conftest import make_cluster  # noqa: F401
from tests.harness import REPOSITORY, until
from tests.metrics.monitoring import Monitoring, hours_ago, needs_servers, start_late_wrapped_jobs

DASHBOARD = json.loads((REPOSITORY / "etc/grafana/checkerd.json").read_text())
*_GENERAL, _ROW = DASHBOARD["panels"]
PANELS = {panel["title"]: panel for panel in (*_GENERAL, *_ROW["panels"])}
OF_A_CLUSTER = [panel["title"] for panel in _ROW["panels"]]
VARIABLES = {variable["name"]: variable for variable in DASHBOARD["templating"]["list"]}
ALL = None
ODD = "db.dump (eu+us) [1]"


def filled(query, **chosen):
    values = {"__range": "60s", "__interval": "1s"}
    for name in ("host", "procedure"):
        # Escaped for the regex, and that again for PromQL's string.
        escaped = [re.sub(r"[][$^*{}+?.()|]", r"\\\\\g<0>", value) for value in chosen.get(name) or ()]
        values[name] = (
            f"({'|'.join(escaped)})" if escaped[1:] else escaped[0] if escaped else VARIABLES[name]["allValue"]
        )
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], query)


def answers(monitoring, title, **chosen):
    """The series of each of the panel's queries."""
    now, found = time.time(), {}
    for target in PANELS[title]["targets"]:
        path, times = ("query_range", {"start": now - 60, "end": now, "step": 1}) if target["range"] else ("query", {})
        found[target["refId"]] = monitoring.api(path, query=filled(target["expr"], **chosen), **times)["result"]
    return found


def options(monitoring, name, **chosen):
    selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", VARIABLES[name]["query"]).groups()
    return monitoring.api(f"label/{label}/values", **{"match[]": filled(selector, **chosen)})


def figures(monitoring, **chosen):
    stats = [title for title, panel in PANELS.items() if panel["type"] == "stat" and title not in OF_A_CLUSTER]
    return {title: int(one["value"][1]) for title in stats for one in answers(monitoring, title, **chosen)["A"]}


def states(monitoring):
    """As the table of jobs words them."""
    state = PANELS["Every job"]["fieldConfig"]["overrides"][0]
    words = state["properties"][0]["value"][0]["options"]
    rows = answers(monitoring, "Every job")["A"]
    return {row["metric"]["procedure"]: words[row["value"][1]]["text"] for row in rows}


def test_the_file_needs_no_editing_and_its_parts_fit():
    assert (DASHBOARD["uid"], DASHBOARD["id"]) == ("checkerd-jobs", None)
    assert VARIABLES["datasource"]["query"] == "prometheus"
    panels = [*_GENERAL, *_ROW["panels"]]
    assert len({panel["id"] for panel in panels}) == len(PANELS) == len(panels)
    targets = [target for panel in panels for target in panel["targets"]]
    assert {each["datasource"]["uid"] for each in [*panels, *targets, VARIABLES["host"], VARIABLES["procedure"]]} == {
        "${datasource}"
    }
    cells = [
        cell
        for at in (panel["gridPos"] for panel in panels)
        for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert len(set(cells)) == len(cells) and max(cells)[0] < 24
    for table in (panel for panel in panels if panel["type"] == "table"):
        columns = table["transformations"][-1]["options"]["renameByName"].values()
        styled = {override["matcher"]["options"] for override in table["fieldConfig"]["overrides"]}
        assert {*styled, table["options"]["sortBy"][0]["displayName"]} <= set(columns)


@needs_servers
def test_every_query_answers_and_shows_what_happened(site):
    monitoring = Monitoring(site)
    monitoring.wait_for("up == 1")
    assert figures(monitoring) == {}, "with no metrics, a green 0 would be a false success"

    job = "steps: {s: {action: {apicall: %s}}}\nconfig: {%s}"
    site.tool("odd", "case $(seq-of odd pass fail hang) in fail) exit 1;; hang) gate last;; esac")
    site.write(ODD, job % ("odd", "schedule: '@yearly'"))
    site.write("good", job % ("mark good", ""))
    site.write("scheduled", job % ("gate scheduled", "schedule: '* * * * * *'"))
    site.write("new", job % ("mark new", "schedule: '@yearly'"))
    site.write("paused", job % ("mark paused", "schedule: '@yearly'"))
    site.write("broken", "steps: [")
    start_late_wrapped_jobs(site)
    monitoring.wait_for("count(checkerd_procedure_running) == 2")
    assert options(monitoring, "host") == [monitoring.host]
    until(lambda: figures(monitoring).get("Silent hosts") == 0)

    site.start()
    site.wrap("--name", "fails", "false")
    site.checker("procedure", "pause", "paused")
    for name in ("good", ODD, ODD):
        site.checker("procedure", "execute", name, "--wait")
    site.execute(ODD)
    site.reach_gate("last")
    wanted = {ODD: "Failed", "fails": "Failed", "hangs": "Stuck", "forgotten": "Overdue", "broken": "Broken file"}
    wanted |= {"scheduled": "Running", "paused": "Paused", "new": "Not run yet", "good": "OK"}
    counts = {"Silent hosts": 0, "Failed": 2, "Overdue": 1, "Stuck": 1, "Broken files": 1, "Paused": 1}
    counts["Need approval"] = 0
    until(lambda: states(monitoring) == wanted and figures(monitoring) == counts | {"Running": 3, "Jobs": 9})
    until(lambda: set(options(monitoring, "procedure", host=[monitoring.host])) == wanted.keys())

    for host, procedure in [(ALL, ALL), ([monitoring.host], [ODD]), ([monitoring.host, "other"], [ODD, "fails"])]:
        for title in PANELS.keys() - OF_A_CLUSTER:
            chosen = {"host": host, "procedure": procedure}
            found = until(lambda t=title, c=chosen: all((found := answers(monitoring, t, **c)).values()) and found)
            shown = {one["metric"].get("procedure") for series in found.values() for one in series} - {None}
            assert shown <= set(procedure or wanted), title
    assert figures(monitoring, host=["other"]) == {}

    def outcomes():
        series = answers(monitoring, "Runs by outcome", procedure=[ODD, "fails"])["A"]
        return {one["metric"]["status"]: sum(int(value) for _, value in one["values"]) for one in series}

    until(lambda: outcomes() == {"success": 1, "error": 2, "timeout": 0})

    site.stop()
    with hours_ago(site, 1):
        site.start()
        until(
            lambda: (
                states(monitoring)
                == dict.fromkeys(wanted, "Daemon down")
                | {name: wanted[name] for name in ("fails", "hangs", "forgotten")}
            )
        )
    assert until(lambda: figures(monitoring).get("Silent hosts")) == 1
    monitoring.exporter.kill()
    until(lambda: not states(monitoring))
    assert figures(monitoring) == {"Silent hosts": 1}


@needs_servers
def test_the_cluster_s_row_answers_and_a_job_that_ran_elsewhere_says_so(make_cluster):  # noqa: F811
    a, b = cluster = make_cluster()
    cluster.write("placed", "steps: {s: {action: {const: 1}}}\nconfig: {run-on-node: b}")
    monitoring = Monitoring(a)
    cluster.start()
    a.wait(a.execute("placed"))
    until(lambda: states(monitoring) == {"placed": "Ran on another node"})
    b.stop()
    a.execute("placed")

    def has_it_all():
        cut_off, silent, wait, timeline = (answers(monitoring, title)["A"] for title in OF_A_CLUSTER)
        return timeline and [min(float(one["value"][1]), 1) for one in cut_off + silent + wait] == [0, 1, 1]

    until(has_it_all)
