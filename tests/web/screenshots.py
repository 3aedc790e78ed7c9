"""`python -m tests.web.screenshots FOLDER [EXTRA_PROCEDURES]`: pictures of every page, after three days of real runs.

The clock is stepped, and the commands are stand-ins that take a moment and sometimes fail.
"""

import random
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from checkerd.api.client import Client
from checkerd.api.tasks import ExecuteProcedure, WaitForTasks
from tests.harness import Site, until
from tests.web.dashboard import Dashboard, chromium

NOW = datetime(2027, 3, 4, 14, 7)
WORK = """sleep "$(awk -v base=$2 -v seed=$$ 'BEGIN { srand(seed); print base * (0.5 + rand()) }')"
    for part in 1 2 3; do echo "$1: part $part of 3 done"; done
    [ ! -e "$SITE/fail-$1" ] || { cat "$SITE/fail-$1" >&2; exit 1; }; [ ! -e "$SITE/hang-$1" ] || exec sleep 900"""
PROCEDURES = {
    "postgres-backup": """
        # Dumps, proves the dump by restoring it, and uploads it.
        vars:
          database: {default: shop, choices: [shop, billing], visibility: public, description: The database to dump}
          keep: {default: 7, visibility: public, description: How many dumps to keep}
          verify: {default: true, visibility: public}
          tables: {type: "array[string]", default: [], visibility: public, description: Only these; empty for all}
          password: {default: hunter2-example, secret: true, visibility: public}
        steps:
          dump: {action: {apicall: work dump 0.5, log: "dumped {{ database }}"}}
          restore: {when: {const: "{{ verify }}"}, action: {apicall: work restore 0.3}}
          upload: {action: {apicall: work upload 0.2, attempts: {max: 3, interval: 0.2}}}
          prune: {action: {apicall: work prune 0.05}}
        finally:
          clean-up: {action: {apicall: work clean 0.05}}
        config: {description: A dump that is known to restore, tags: [backup], schedule: "30 2 * * *", timeout: 4h}""",
    "php-agents": """
        vars: {agent: {type: string, visibility: public}}
        steps: {run: {action: {apicall: "work {{ agent }} 0.3"}}}
        config:
          description: The shop's background agents
          tags: [shop]
          timezone: Europe/Moscow
          timeout: 1.5
          schedule:
            - {cron: "Mon..Fri 09:00", vars: {agent: SendDigest}}
            - {cron: "0 */6 * * *", vars: {agent: ImportOrders}}
            - {cron: "0 4 * * *", vars: {agent: SyncPrices}}""",
    "upgrade-cluster": """
        steps:
          check: {action: {apicall: "checker procedure execute {{*['disk-space', 'certificate']}} --wait"}}
          go: {approve: "Upgrade 12 nodes to 4.2.1?", action: {apicall: work upgrade 0.1}}
        config: {description: "A rolling upgrade, after a person's approval", tags: [release]}""",
}
SIMPLE = {
    "certificate": ("The site's certificate has two weeks left", "host", "0 6 * * *"),
    "disk-space": ("No file system is nearly full", "host", "0 15 * * *"),
    "mirror-sync": ("Copies the package mirror", "repo", "0 1 * * *"),
    "search-index": ("Rebuilds the product search index", "shop", "0 3 * * *"),
    "send-invoices": ("Mails the day's invoices", "shop", "0 18 * * 1-5"),
    "sitemap": ("Writes sitemap.xml", "shop", "@weekly"),
}


def simple(name, description, tag, schedule):
    return (
        f"steps:\n  {name}:\n    action:\n      apicall: work {name} 0.25\n"
        f'config:\n  description: "{description}"\n  tags: [{tag}]\n  schedule: "{schedule}"\n  catchup: true\n'
    )


def live_three_days(site):
    """The ids of some runs worth looking at."""
    daemon, chance = Client([f"{site.root}/run/control.sock"]), random.Random(4)

    def start(name, **values):
        return daemon.ask(ExecuteProcedure(name=name, values=values, trigger="schedule"))["task_uuid"]

    for turn in range(32, 0, -1):
        site.set_clock((NOW - timedelta(hours=2 * turn - 1)).isoformat())
        for fault in [*site.root.glob("fail-*"), *site.root.glob("hang-*")]:
            fault.unlink()
        for name in ("restore", "mirror-sync", "ImportOrders", "send-invoices"):
            if chance.random() < 0.07:
                (site.root / f"fail-{name}").write_text("connection reset by peer\n")
        if turn in (1, 2, 17):
            (site.root / "fail-upload").write_text("upload: 507 Insufficient Storage\n")
        if turn in (9, 20):
            (site.root / "hang-SyncPrices").touch()
        tasks = [start(name) for name in ("postgres-backup", *SIMPLE) if name != "sitemap" or turn % 4 == 0]
        tasks += [start("php-agents", agent=agent) for agent in ("SendDigest", "ImportOrders", "SyncPrices")]
        if turn > 3:
            site.wrap("--name", "logrotate", "--schedule", "0 */2 * * *", "work", "logrotate", "0.1")
        daemon.ask(WaitForTasks(tasks=tasks))
    (site.root / "hang-search-index").touch()
    running = start("search-index")
    until(lambda: site.show(running)["log_dir"])
    site.set_clock(NOW.isoformat())
    asking = site.execute("upgrade-cluster")
    until(lambda: site.show(asking)["question"])
    site.checker("procedure", "pause", "mirror-sync", "--until", "2d", "--reason", "upstream is moving")
    site.write("sitemap", simple("sitemap", *SIMPLE["sitemap"]).replace("apicall", "apicall: true\n      atempts"))
    until(lambda: site.listed()["sitemap"]["error"])
    return {"failed": tasks[0], "running": running, "approval": asking}


def main(folder, extra=0):
    with tempfile.TemporaryDirectory(prefix="site-") as root, chromium() as browser:
        site = Site(Path(root))
        try:
            site.configure(
                "web: {actions: true}\nnode: {name: app-01}\ndefaults: {catchup: true, env: {LD_PRELOAD: ''}}"
            )
            site.tool("work", WORK)
            site.use_fake_clock()
            site.set_clock((NOW - timedelta(hours=64)).isoformat())
            site.start()
            dashboard, page = Dashboard(site), browser.new_page()

            def shoot(name, path, looks=("light", "dark", "phone")):
                for look in looks:
                    page.emulate_media(color_scheme="dark" if look == "dark" else "light")
                    page.set_viewport_size({"width": 390 if look == "phone" else 1280, "height": 640})
                    page.goto(dashboard.url + path)
                    page.screenshot(path=f"{folder}/{name}-{look}.png", full_page=True)

            shoot("login", "/", ["light"])
            page.goto(dashboard.link())
            shoot("empty", "/", ["light"])
            for name, text in (PROCEDURES | {name: simple(name, *each) for name, each in SIMPLE.items()}).items():
                site.write(name, text)
            runs = live_three_days(site)
            for number in range(int(extra)):
                site.write(
                    f"tenant-{number}", simple("sync", f"Syncs tenant {number}", f"shard-{number % 40}", "0 5 * * *")
                )
            site.checker("reload")
            shoot("overview", "/")
            shoot("runs", "/tasks")
            for name in ("postgres-backup", "php-agents", "sitemap", "postgres-backup/run", "logrotate?user=root"):
                shoot(name.replace("/", "-").partition("?")[0], f"/procedures/{name}")
            for name, task in runs.items():
                shoot(name, f"/tasks/{task}")
            shoot("log", f"/tasks/{runs['failed']}/logs/stdout", ["light"])
            site.stop()
            shoot("down", "/", ["light"])
        finally:
            site.clean_up()


if __name__ == "__main__":
    main(*sys.argv[1:])
