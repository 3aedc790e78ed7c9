import json
from pathlib import Path

import pytest

from tests.harness import until


def test_stdin_exit_codes_and_marker(site):
    record = site.run(r"""
        vars: {name: мир}
        steps:
          fed: {action: {shell: cat /dev/stdin; exit 3, stdin: "hello {{ name }}", exit-codes: [0, 3], log: "{{ @result }}"}}
          marked: {action: {shell: 'printf "work\n  ALL "; sleep 0.05; printf "DONE\r\nbye"', marker: ALL DONE}}
          zero: {action: {apicall: "true", exit-codes: 1}, on-error: {handler: note}}
          silent: {action: {apicall: "true", marker: DONE}, on-error: {handler: note}}
          part: {action: {apicall: echo NOT DONE, marker: DONE}, on-error: {handler: note}}
        error-handlers: {note: {log: "{{ @error.message }}", control-flow: continue}}
    """)
    assert record["task_message"].splitlines() == [
        "hello мир",
        "true exited with status 0",
        "true did not print the line 'DONE'; its output was empty",
        "echo NOT DONE did not print the line 'DONE'; its output ends with: NOT DONE",
    ]


def test_keep_going_makes_every_call_and_a_retry_only_the_failed(site):
    site.write(
        "p",
        "steps: {s: {action: {apicall: [seq-of a FAIL ok, seq-of b ok, gate c, seq-of d FAIL ok], keep-going: true}}}",
    )
    site.start()
    task = site.execute("p")
    site.reach_gate("c")
    site.restart()
    site.open_gate("c")
    error = site.wait(task)["run_error"]
    assert error.startswith("CommandError: 2 of 4 calls failed: seq-of a FAIL ok exited") and "; seq-of d" in error
    assert site.json("task", "retry", task, "--wait")["task_status"] == "SUCCESS"
    assert site.marks == ["a", "b", "c", "d", "a", "d"]


def test_a_sleep_keeps_its_end_across_a_restart(site):
    site.write(
        "p",
        'vars: {t: 1s}\nsteps: {s: {action: {sleep: "{{ t }}", log: {before: lying down, after: "{{ @result }}"}}}}',
    )
    site.write("long", "steps: {s: {action: {sleep: 1h}}}")
    site.start()
    long, task = site.execute("long"), site.execute("p")
    until(lambda: site.show(long)["waiting_for"] == "a sleep of 1h")
    site.restart(how=15)
    record = site.wait(task)
    assert (record["task_message"], record["duration_seconds"] >= 1) == ("lying down\nnull", True)
    assert site.show(long)["waiting_for"] == "a sleep of 1h"


def test_gauges_are_replaced_by_a_success_and_only_updated_by_a_failure(site):
    text = """
        vars: {{disks: {disks}}}
        steps:
          export: {{action: {{metric: {{name: disk_used, value: "{value}", labels: {{disk: "{{{{*disks}}}}"}}, help: {help}}}}}}}
          judge: {{action: {{apicall: "{ending}"}}}}
    """

    def gauges():
        return {key[1:]: value for key, value in site.metrics().items() if key[0] == "disk_used"}

    def run(name, disks, value, ending="true"):
        site.write(name, text.format(disks=json.dumps(disks), value=value, ending=ending, help=name))
        site.wait(site.execute(name))

    site.start()
    run("p", ["a", 'b"\n'], 1)
    run("q", ["a"], "true")
    run("p", ["a"], 95.5, "false")
    until(lambda: gauges() == {("a", "p"): 95.5, ('b"\n', "p"): 1, ("a", "q"): 1})
    assert Path(site.root, "prom/checkerd-gauges.prom").read_text().count("# HELP") == 1
    run("p", ["c"], 2)
    site.stop()
    (site.procedures / "q.yaml").unlink()
    site.start()
    until(lambda: gauges() == {("c", "p"): 2})


def test_a_run_with_other_values_leaves_the_scheduled_gauge_alone(site):
    site.write(
        "p",
        """
        vars: {v: {default: 0, visibility: public}}
        steps: {s: {action: {metric: [{name: ok, value: "{{ v }}"}, {name: own, value: 1, labels: {v: "{{ v }}"}}]}}}
        config: {schedule: "0 0 29 2 *"}
    """,
    )
    site.start()
    site.wait(site.execute("p"))
    site.wait(site.execute("p", "--var", "v=1"))
    until(lambda: ("own", "1", "p") in site.metrics())
    assert site.metrics()["ok", "p"] == 0


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("sleep: soon", "not a duration"),
        ("sleep: 1, timeout: 1", "does nothing for 'sleep'"),
        ("http: example.com", "not an http or https URL"),
        ("http: 'http://x', ssh: far", "does nothing for 'http'"),
        ("http: {url: 'http://x', json: 1, body: a}", "cannot go together"),
        ("metric: {name: a-b, value: 1}", "cannot name a metric"),
        ("metric: {name: a, value: much}", "a number or a boolean"),
        ("metric: {name: a, value: 1, labels: {procedure: x}}", "set by checkerd"),
        ("metric: {name: checkerd_procedure_valid, value: 1}", "checkerd's or node_exporter's own"),
        ("metric: {name: checkerd_cluster_database_up, value: 1}", "checkerd's or node_exporter's own"),
        ("metric: {name: node_load1, value: 1}", "node_exporter's own"),
        ("apicall: x, env: {A: {from-file: f}}", "declare a variable with this source"),
        ("apicall: x, exit-codes: [256]", "not an exit status"),
        ("apicall: x, ssh: 'a b'", "not an ssh target"),
        ("apicall: x, attempts: {backoff: 0.5}", "not a factor"),
    ],
)
def test_load_errors(site, command, said):
    done = site.checker("lint", site.write("p", f"steps: {{s: {{action: {{{command}}}}}}}"))
    assert done.returncode == 2 and said in done.stderr


def test_a_dry_run_shows_a_metric_as_prometheus_would(site):
    path = site.write("job", "steps: {s: {action: {metric: {name: size, value: 2, labels: {disk: a}}}}}")
    assert 'metric size{disk="a"} 2' in site.checker("run", "--dry-run", path).stdout
