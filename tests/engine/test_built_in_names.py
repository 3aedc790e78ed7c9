import signal

from tests.harness import until

SLOW = "vars: {name: {type: string, visibility: public}}\nsteps: {s: {action: {apicall: 'gate {{ name }}'}}}"


def test_a_name_means_the_same_task_after_a_restart(site):
    site.write("slow", SLOW)
    site.write("waiter", "steps: {s: {action: {apicall: checker task wait slow}}}")
    site.start()
    first = site.execute("slow", "--var", "name=first")
    site.execute("waiter")
    until(lambda: first in (site.show("waiter")["waiting_for"] or ""))
    site.execute("slow", "--var", "name=second")
    site.restart()
    site.open_gate("first", 1)
    site.open_gate("second")
    assert f"({first}) ended in ERROR" in site.wait("waiter")["run_error"]


def test_a_cancel_names_its_author_and_spares_a_newer_run_after_a_restart(site):
    site.write("slow", SLOW + "\nfinally: {tidy: {action: {apicall: 'gate tidy-{{ name }}'}}}")
    site.write("stopper", "steps: {s: {action: {apicall: checker task cancel slow}}}")
    site.start()
    first = site.execute("slow", "--var", "name=first")
    site.reach_gate("first")
    stopper = site.execute("stopper")
    site.reach_gate("tidy-first")
    second = site.execute("slow", "--var", "name=second")
    site.restart()
    site.open_gate("tidy-first")
    assert site.wait(stopper)["task_status"] == "SUCCESS"
    assert site.wait(first)["run_error"] == f"Cancelled: by request of task {stopper}"
    assert site.show(second)["task_status"] == "RUNNING"


def test_the_command_lines_cancel_spares_a_newer_run_when_it_asks_again(site):
    site.write("slow", SLOW + "\nfinally: {tidy: {action: {apicall: 'gate tidy-{{ name }}'}}}")
    site.start()
    first = site.execute("slow", "--var", "name=first")
    site.reach_gate("first")
    with site.spawn("task", "cancel", "slow") as cancel:
        site.reach_gate("tidy-first")
        cancel.send_signal(signal.SIGSTOP)
        site.restart()
        second = site.execute("slow", "--var", "name=second")
        cancel.send_signal(signal.SIGCONT)
        assert first in cancel.communicate()[0]
    site.open_gate("second")
    site.open_gate("tidy-second")
    assert site.wait(second)["task_status"] == "SUCCESS"


def test_a_procedure_approves_retries_and_reschedules_by_name(site):
    site.write("asks", "steps: {s: {approve: sure, action: {apicall: seq-of asks FAIL ok}}}")
    site.start()
    for call, runs in (("task approve asks", 1), ("task retry asks", 2), ("task approve asks", 2)):
        if not site.tasks():
            site.execute("asks")
        until(lambda: site.show("asks")["question"] or site.show("asks")["finished_at"])
        assert by_procedure(site, call) == "SUCCESS"
        until(lambda: site.show("asks")["question"] or site.show("asks")["finished_at"])
        assert len(site.tasks("--procedure", "asks")) == runs
    assert (
        site.wait("asks")["task_status"] == by_procedure(site, "scheduler request reschedule --task asks") == "SUCCESS"
    )
    assert site.show("asks")["trigger"] == "reschedule"


def by_procedure(site, words):
    site.write("caller", f"steps: {{s: {{action: {{apicall: checker {words}}}}}}}")
    return site.wait(site.execute("caller"))["task_status"]
