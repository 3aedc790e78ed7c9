"""A mailbox, and ways to ask how a job stands."""

import os
import pwd
import subprocess
from datetime import UTC, datetime, timedelta

from tests.harness import until

DAY = "day: {type: string, visibility: public, default: today}"
USER = pwd.getpwuid(os.geteuid()).pw_name


class Mailbox:
    """Gets the mail of the sites that it watches."""

    def __init__(self, smtp):
        self._smtp = smtp
        self._sentinels = 0
        smtp.start()

    def watch(self, site, identity="node: {name: here}\n", terms=""):
        notifier = f"{{mail: {{to: ops@example.com, smtp: '{self._smtp.url}'}}, {terms}}}"
        site.configure(f"{identity}web: {{actions: true}}\nnotifiers: {{ops: {notifier}}}\ndefaults: {{notify: ops}}")

    @property
    def mails(self):
        return self._smtp.mails

    @property
    def news(self):
        """The headlines of all mails, where a digest has several."""
        return [line for line in self._headlines() if not line.startswith("sentinel")]

    def await_news(self, *wanted):
        until(lambda: len(self.news) >= len(wanted))
        assert self.news == list(wanted)

    def all_news(self, site):
        """The news, once that of a file which breaks now has come, and nothing waits to be sent."""
        self._sentinels += 1
        site.write(name := f"sentinel{self._sentinels}", "steps: [")
        until(lambda: any(line.startswith(f"{name} is broken") for line in self._headlines()))
        until(lambda: not site.json("status")["notifications_pending"])
        return self.news

    def _headlines(self):
        found = []
        for mail in self.mails:
            lines = mail.get_content().splitlines()
            is_digest = lines[-1].startswith("To see how things stand")
            found += [line.partition(": ")[0] for line in lines[:-2]] if is_digest else [mail["Subject"]]
        return found


def states(site, name):
    return [each["state"] for each in site.json("job", "show", name)["states"]]


def await_states(site, name, *wanted):
    """The records of the job's states, once they are just these."""
    until(lambda: states(site, name) == list(wanted))
    return site.json("job", "show", name)["states"]


def tick(site, name, *words):
    """The id of the task that a one-off schedule makes."""

    def ids():
        return {task["task_uuid"] for task in site.tasks("--procedure", name)}

    before = ids()
    site.json("procedure", "schedule", name, "--at", "1s", *words)
    return until(lambda: ids() - before).pop()


def statuses(site, name):
    return [task["task_status"] for task in site.tasks("--procedure", name)]


def daily_hours_ago(hours):
    return f"schedule: '0 {(datetime.now(UTC) - timedelta(hours=hours)).hour} * * *', timezone: UTC"


def start_wrapped(site, *words):
    return subprocess.Popen(["checker-wrap", *words], env=site.env, cwd=site.root, stdin=subprocess.DEVNULL)
