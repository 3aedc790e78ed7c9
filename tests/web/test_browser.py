import os
import pwd
import re

import pytest
from playwright.sync_api import expect

from tests.harness import until

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=30_000)
ME = pwd.getpwuid(os.geteuid()).pw_name
MARKUP = "<img src=x onerror=alert(1)> \"'&?#%41"


def task_of(page):
    page.wait_for_url(re.compile("/tasks/"))
    return page.url.rpartition("/")[2]


def test_run_approve_fail_and_retry(site, page):
    site.write(
        "deploy",
        """
        vars:
          release: {type: string, visibility: public}
          count: {default: 2, visibility: public}
          ring: {choices: [canary, all], default: canary, visibility: public}
          hosts: {default: [a], visibility: public}
          key: {default: old-Pw, secret: true, visibility: public}
        steps:
          ask: {approve: "Ship {{ release }}?"}
          ship: {action: {apicall: ["mark {{ release }} {{ count }} {{ ring }} {{ hosts }} {{ key }}", seq-of ship FAIL shipped]}}
    """,
    )
    page.get_by_role("link", name="deploy").click()
    page.get_by_role("link", name="Run…").click()
    page.get_by_label("release").fill("1.10")
    page.get_by_label("ring").select_option("all")
    page.get_by_label("hosts").fill("not JSON")
    page.get_by_role("button", name="Start the run").click()
    expect(page.get_by_role("alert")).to_contain_text("variable 'hosts' is of type array")
    page.get_by_label("hosts").fill('["b"]')
    page.get_by_label("key").fill("new-Pw")
    page.get_by_role("button", name="Start the run").click()
    first = task_of(page)
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#error")).to_contain_text("it broke")
    expect(page.locator("#timeline")).to_contain_text("exit status 3")
    page.get_by_text("Retry…").click()
    page.get_by_role("button", name="Retry the run").click()
    expect(page.locator("#status")).to_have_text("Success")
    expect(page.locator("#stdout")).to_contain_text("shipped")
    assert site.marks == ['1.10|2|all|["b"]|new-Pw', "ship", "ship"]
    askers = (
        site.show(first)["requested_by"],
        site.show(first)["approvals"][0]["by"],
        site.show(task_of(page))["requested_by"],
    )
    assert set(askers) == {f"{ME} (dashboard)"}
    page.get_by_role("link", name="deploy").click()
    expect(page.locator(".grid tbody tr").last.locator(".cell")).to_have_class(["cell ERROR", "cell SUCCESS"])
    assert "-Pw" not in page.content()


def test_output_is_live_and_stays_small_beside_a_gigabyte(site, page):
    site.write("p", "steps: {s: {action: {shell: 'gate one first; gate two second; gate never'}}}")
    task = site.execute("p")
    site.reach_gate("one")
    page.goto(f"/tasks/{task}")
    output = page.locator("#stdout .output")
    site.open_gate("one")
    expect(output).to_have_text("first")
    site.reach_gate("two")
    with open(site.root / "log/p/latest/stdout", "r+") as log:
        log.seek(2**30 - 2**21)
        log.write("filler\n" * 200_000)
    site.open_gate("two")
    expect(output).to_contain_text("filler\nsecond")
    expect(page.locator("#stdout .size")).to_have_text("1023.3 MiB")
    assert len(output.text_content()) < 1 << 20
    page.get_by_text("Cancel…").click()
    page.get_by_role("button", name="Cancel the run").click()
    expect(page.locator("#error")).to_contain_text(f"Cancelled: by request of {ME} (dashboard)")
    page.wait_for_selector("#stderr .output:not([data-follow])")
    page.get_by_role("link", name="Read from the start").first.click()
    expect(page.locator(".output")).to_contain_text("first")


def test_the_overview_follows_changes_and_works_by_keyboard(site, page):
    expect(page.get_by_role("heading")).to_have_text("No jobs yet")
    for name in ("alpha", "beta", "zeta"):
        site.write(
            name, f"steps: {{s: {{action: {{apicall: seq-of {name} FAIL}}}}}}\nconfig: {{schedule: '0 0 29 2 *'}}"
        )
    names = page.locator(".jobs .name")
    expect(names).to_have_text(["alpha", "beta", "zeta"])
    names.nth(1).focus()
    site.wait(site.execute("zeta"))
    expect(names).to_have_text(["zeta", "alpha", "beta"])
    expect(page).to_have_title("(1) Jobs · checkerd")
    expect(names.nth(2)).to_be_focused()
    page.keyboard.press("/")
    page.keyboard.type("ALP\n")
    expect(names).to_have_text(["alpha"])
    assert "q=ALP" in page.url
    names.first.press("Enter")
    page.get_by_text("Pause…").press("Enter")
    page.get_by_label("Reason").fill("disk swap")
    page.keyboard.press("Enter")
    expect(page.locator("#news")).to_contain_text(f"Paused by {ME} (dashboard) until it is resumed. disk swap")
    page.get_by_role("button", name="Resume").press("Enter")
    until(lambda: not site.listed()["alpha"]["paused"])
    site.stop()
    expect(page.get_by_role("heading", level=1)).to_have_text("The daemon is not available")
    site.start()
    expect(page.get_by_role("heading", level=1)).to_have_text("alpha")


def test_text_stays_text_and_every_page_fits_a_phone(site, page):
    site.write(
        MARKUP,
        f"""
        vars: {{v: {{default: &markup "{MARKUP.replace('"', "")}{"x" * 300}", visibility: public}}}}
        steps: {{*markup : {{action: {{shell: 'echo "$v"; echo "$v" >&2; exit 1', log: {{before: *markup}}}}}}}}
        config: {{description: *markup, tags: ["<b>"], instance: "<i>"}}
    """,
    )
    site.wait(site.execute(MARKUP))
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    for target in (None, ".jobs .name", "#news a", "text=Read from the start", "nav >> text=Runs"):
        if target:
            page.locator(target).first.click()
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, main b b, main .tag i").count() == 0
        assert page.locator("html").evaluate("root => root.scrollWidth") <= 360, page.url


def test_the_theme_follows_the_system_until_one_is_chosen_and_logging_out_ends_it(page):
    body = page.locator("body")
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(body).to_have_css("background-color", "rgb(16, 19, 24)")
    page.get_by_role("button", name="Light").click()
    page.reload()
    expect(body).to_have_css("background-color", "rgb(245, 246, 248)")
    page.get_by_role("button", name="Log out").click()
    page.goto("/tasks")
    expect(page.get_by_role("heading")).to_have_text("Log in with a link")
