"""A retry that could repeat work or go wrong is refused, and says why."""

CHILD = "steps: {s: {action: {apicall: gate child}}}"
PARENT = "steps: {s: {action: {apicall: checker procedure execute child %s}}}"


def refusal_of_retry(site, name):
    done = site.checker("task", "retry", name)
    assert done.returncode == 2
    return done.stderr


def test_a_value_no_longer_fits_its_variable(site):
    job = "vars: {n: {type: %s}}\nsteps: {a: {action: {const: word, parse: {var: n}}}, b: {action: {apicall: 'false'}}}"
    site.write("job", job % "string")
    site.start()
    site.wait(site.execute("job"))
    site.write("job", job % "number")
    assert "the file has changed too much" in refusal_of_retry(site, "job")


def test_the_step_of_a_failed_child_has_gone(site):
    site.write("child", CHILD)
    site.write("job", PARENT % ", parse: {op: push, var: '@deps'}")
    site.open_gate("child", status=1)
    site.start()
    site.wait(site.execute("job"))
    site.write("child", CHILD.replace("{s:", "{other:"))
    assert "cannot be retried: 'child' has no step 's'" in refusal_of_retry(site, "job")


def test_its_child_is_being_retried_by_hand(site):
    site.write("child", CHILD)
    site.write("job", PARENT % "--wait")
    site.open_gate("child", status=1)
    site.start()
    site.wait(site.execute("job"))
    (site.root / "child.open").unlink()
    by_hand = site.json("task", "retry", "child")["task_uuid"]
    assert f"is being retried as {by_hand}" in refusal_of_retry(site, "job")
