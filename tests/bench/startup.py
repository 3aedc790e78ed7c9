"""How long the short-lived programs take, against Python doing nothing."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from tests.bench.contenders import Checkerd
from tests.bench.rows import running, timed

BIN = Path(sys.executable).parent


def seconds(words, env):
    return median(
        timed(lambda: subprocess.run(words, env=env, stdout=subprocess.DEVNULL, check=True)) for _ in range(40)
    )


def startup_table(folder):
    daemon = Checkerd(folder / "daemon")
    daemon.define_jobs(["job"], ["/bin/true"])
    with_config = os.environ | {"CHECKERD_CONFIG": str(daemon.folder / "checkerd.yaml")}
    # With no config root would write to the machine's own folders, so it is timed as an ordinary user.
    home = {"PATH": os.environ["PATH"], "HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    ordinary = ["unshare", "--user", "--map-user=1000"] if os.geteuid() == 0 else []
    wrap = [BIN / "checker-wrap", "--lock", "/bin/true"]
    rows = [
        ("`checker-wrap --lock /bin/true`, no config", ordinary, wrap, home, 4),
        ("the same, with a config and a daemon", [], wrap, with_config, None),
        ("`checker procedure execute`", [], [BIN / "checker", "procedure", "execute", "job"], with_config, 8),
        ("`checker task list`", [], [BIN / "checker", "task", "list"], with_config, 8),
        (
            "`checker run`, one step",
            [],
            [BIN / "checker", "run", daemon.folder / "procedures/job.yaml"],
            with_config,
            None,
        ),
    ]
    print("\n| program | time | times `python -c pass` | target |\n|---|---|---|---|")
    for _ in range(200):  # so that every timed run also has an old one to prune
        subprocess.run([*ordinary, *wrap], env=home, check=True)
    with running(daemon):
        for work, launcher, words, env, target in rows:
            launch = seconds([*launcher, "/bin/true"], env) - seconds(["/bin/true"], env) if launcher else 0
            ours, python = (
                seconds([*launcher, *each], env) - launch for each in (words, [sys.executable, "-c", "pass"])
            )
            verdict = "" if target is None else f"{target}" + " (missed)" * (ours / python > target)
            print(f"| {work} | {ours * 1000:.0f} ms | {ours / python:.1f} | {verdict} |", flush=True)
