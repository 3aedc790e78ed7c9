"""Every command and page, with 1,000 procedures and with 10,000, each with a test and a run."""

import json
from itertools import count
from statistics import median

from tests.bench.contenders import Checkerd
from tests.bench.rows import job_names, timed
from tests.harness import Site, until
from tests.peers import WebServer
from tests.sshd import SshServer
from tests.web.dashboard import Dashboard

PROCEDURE = """\
vars: {{host: {{default: db-{number}, visibility: public}}}}
steps:
  check: {{action: {{apicall: "/bin/echo {{{{ host }}}}"}}}}
config: {{description: Checks host {number}, tags: [group-{group}], schedule: "{minute} 3 1 1 *", timeout: 1h}}
"""
TEST = "tests: {passes: {commands: {'/bin/echo *': ok}, expect: {status: SUCCESS}}}"
COMMANDS = [
    "status",
    "reload",
    "doctor",
    "node list",
    "procedure list",
    "job list",
    "procedure show job7",
    "procedure next job7",
    "procedure execute job7 --wait",
    "procedure schedule job7 --cron @yearly",
    "procedure pause job8",
    "task list",
    "task list --limit 100000",
    "task show job7",
    "task logs job7",
    "scheduler request reschedule --task job7 --wait",
    "lint procedures",
    "test procedures",
    "run procedures/job7.yaml",
    "run procedures/job7.yaml --dry-run",
    "notify test hook",
    "schema",
]


def _times(site, size, web):
    site.configure(f"notifiers: {{hook: {{url: 'json://{web.address}'}}}}\ndefaults: {{notify: hook}}")
    for number, name in enumerate(job_names(size)):
        site.write(name, PROCEDURE.format(number=number, group=number % 20, minute=number % 60))
        site.write(f"{name}.test", TEST)
    (site.root / "crontab").write_text(
        "".join(f"{n % 60} 3 * * * root /usr/bin/job-{n} --quiet\n" for n in range(size))
    )
    site.start()
    client = Checkerd(site.root / "client")
    client.folder = site.root
    client.process = site.daemon
    client.connection = client.try_to_connect()
    client.run_jobs(job_names(size))

    def command(words):
        done = site.checker(*words.split())
        assert done.returncode == 0 or words == "doctor", done.stderr

    for words in COMMANDS:
        yield f"`checker {words}`", _seconds(lambda: command(words))  # noqa: B023
    folders = count()
    yield (
        "`checker import crontab`",
        _seconds(lambda: command(f"import crontab crontab --system --out new-{next(folders)}")),
    )
    yield "`checker-wrap`, with notifiers and a daemon", _seconds(lambda: site.wrap("/bin/false"))
    until(lambda: any("false" in json.loads(request.body)["title"] for request in web.requests))
    browser, task = Dashboard(site).with_session(), site.show("job7")["task_uuid"]
    pages = {"jobs": "/", "jobs, searched": "/?q=host+77", "procedure": "/procedures/job7", "runs": "/tasks"}
    for page, path in (pages | {"run": f"/tasks/{task}"}).items():
        yield f"dashboard: {page}", _seconds(lambda: browser.get(path).raise_for_status())  # noqa: B023
    sshd, calls = SshServer(site), size // 100
    site.write(
        "far",
        f"vars: {{items: {list(range(calls))}}}\nsteps: {{s: {{action: {{apicall: 'true {{{{*items}}}}', ssh: far}}}}}}",
    )
    try:
        yield "10 and 100 `ssh` calls in turn", _seconds(lambda: command("procedure execute far --wait"))
    finally:
        sshd.stop()


def _seconds(work):
    return first if (first := timed(work)) > 1 else median(timed(work) for _ in range(5))


def commands_table(folder):
    columns = []
    for size in (1000, 10_000):
        (folder / str(size)).mkdir()
        site = Site(folder / str(size))
        try:
            with WebServer() as web:
                columns.append(dict(_times(site, size, web)))
        finally:
            site.clean_up()
    print("\n| work | 1,000 | 10,000 |\n|---|---|---|")
    for work in columns[0]:
        print(f"| {work} | {' | '.join(f'{column[work] * 1000:,.0f} ms' for column in columns)} |", flush=True)
