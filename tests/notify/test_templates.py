import pytest

from checkerd.language.expressions.scanner import scan_text
from checkerd.language.expressions.template import Template
from checkerd.language.notifiers import RUN_FIELDS
from checkerd.store.task import Task


def test_the_known_fields_are_those_of_a_record():
    task = Task(seq=0, uuid="", name="", status="", trigger="", node="", steps_total=0, created=0, updated=0)
    assert set(RUN_FIELDS) == {*task.record(), "event", "description"}


@pytest.mark.parametrize(
    ("source", "fields"),
    [
        ("@run.a", "a"),
        ("@run.vars.db", "vars"),
        ("@run | a", "a"),
        ("@run.[a, b]", "a b"),
        ("@run.{x: a}.x", "a"),
        ("not_null(@run.a, @run.b.c)", "a b"),
        ("@run.approvals[0].by", "approvals"),
        ("@run.approvals[?by == 'x'].at", "approvals"),
        ("@run | sort_by(approvals, &at)", "approvals"),
        ("@run.*.a", ""),
        ("'@run.a'", ""),
    ],
)
def test_which_fields_a_template_reads(source, fields):
    (expression,) = Template(scan_text(f"{{{{ {source} }}}}", ["@run"])).expressions
    assert expression.fields_of("@run") == set(fields.split())


@pytest.mark.parametrize(
    "notifier",
    ["{mail: root, subject: '%s'}", "{mail: root, message: '%s'}", "{zabbix: {item: '%s'}}"],
)
def test_an_unknown_field_is_a_load_error_in_a_procedure_and_in_the_config(site, notifier):
    notifier %= "{{ @run.task_nmae }}"
    said = "@run has no field 'task_nmae'; did you mean 'task_name'?"
    problem = site.checker(
        "lint", site.write("job", f"steps: {{s: {{action: {{const: 1}}}}}}\nconfig: {{notify: {notifier}}}")
    )
    assert "job.yaml:2:" in problem.stderr and said in problem.stderr
    site.configure(f"notifiers: {{ops: {notifier}}}")
    problem = site.checker("notify", "test", "ops")
    assert "checkerd.yaml:6:" in problem.stderr and said in problem.stderr
