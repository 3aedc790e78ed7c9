"""Real node_exporter and Prometheus, with the shipped rules, watching a site on loopback ports of their own."""

import http.client
import json
import re
import shutil
import subprocess
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest

from tests.harness import REPOSITORY, until
from tests.peers import free_port

RULES = REPOSITORY / "etc/prometheus/checkerd.rules.yml"

needs_servers = pytest.mark.skipif(
    not shutil.which("prometheus") or not shutil.which("prometheus-node-exporter"),
    reason="needs Debian's Prometheus and node_exporter",
)


def _hastened_rules(site, speed):
    def shorter(match):
        return f"{match[1]}{int(match[2]) * 60_000 // speed}ms"

    path = site.root / RULES.name
    path.write_text(re.sub(r"(?m)^( +(?:for|keep_firing_for): )([0-9]+)m$", shorter, RULES.read_text()))
    return path


class Monitoring:
    """The servers have the site's environment, so they end with it."""

    def __init__(self, site, gateway=None, speed=None):
        """`speed` divides each alert's `for` and `keep_firing_for`."""
        self._site = site
        self._port = free_port()
        self.host = f"127.0.0.1:{free_port()}"
        (site.root / "prom").mkdir(exist_ok=True)
        config = {
            "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
            "rule_files": [str(_hastened_rules(site, speed) if speed else RULES)],
            "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [self.host]}]}],
        }
        if gateway:
            only = {"job_name": "gateway", "honor_labels": True, "static_configs": [{"targets": [gateway]}]}
            config["scrape_configs"] = [only]
        (site.root / "prometheus.yml").write_text(json.dumps(config))
        self.exporter = self._spawn(
            "prometheus-node-exporter",
            f"--web.listen-address={self.host}",
            "--collector.disable-defaults",
            "--collector.textfile",
            "--collector.textfile.directory=prom",
        )
        self._prometheus = self._spawn(
            "prometheus",
            f"--web.listen-address=127.0.0.1:{self._port}",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            "--scrape.discovery-reload-interval=100ms",  # or the first scrape is 5 s away
        )

    def _spawn(self, *words):
        with open(self._site.root / f"{words[0]}.log", "wb") as log:
            return subprocess.Popen(words, env=self._site.env, cwd=self._site.root, stdout=log, stderr=log)

    def _get(self, path):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)) as connection:
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.status, answer.read()

    def wait_for(self, expression):
        def is_ready():
            assert self._prometheus.poll() is None, (self._site.root / "prometheus.log").read_text()
            with suppress(ConnectionError):
                return self._get("/-/ready")[0] == 200
            return False

        until(is_ready)
        until(lambda: self.api("query", query=expression)["result"])

    def api(self, path, **parameters):
        status, body = self._get(f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)["data"]


@contextmanager
def hours_ago(site, hours):
    """Programs started inside have a clock that is this far behind."""
    real = dict(site.env)
    site.use_fake_clock()
    site.set_clock(f"{datetime.now(UTC) - timedelta(hours=hours):%Y-%m-%dT%H:%M:%S}")
    yield
    site.env = real


def start_late_wrapped_jobs(site):
    """`hangs` began 9 hours ago and still runs; `forgotten` is hourly and last ran then."""
    with hours_ago(site, 9):
        site.env["FAKETIME_DONT_FAKE_MONOTONIC"] = "0"  # or libfaketime makes Python's sleep fail
        words = ["checker-wrap", "--name", "hangs", "--timeout", "0", "gate", "wrapped"]
        subprocess.Popen(words, env=site.env, cwd=site.root, stdin=subprocess.DEVNULL)
        site.wrap("--name", "forgotten", "--schedule", "@hourly", "true")
    site.reach_gate("wrapped")
