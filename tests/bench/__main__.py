"""`make bench [ARGS="row …"]`: checkerd beside cronstable and the bare floor, as a table of medians; then the crash test."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.bench.contenders import Checkerd, Cronstable
from tests.bench.rows import ROWS
from tests.bench.startup import startup_table
from tests.crash import crash_repeatedly
from tests.harness import Site


def measure(row, contender):
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        return median(row.measure(contender(Path(folder, "it"))))


def main(chosen):
    if unknown := set(chosen) - set(names := [*(row.name for row in ROWS), "startup", "crash"]):
        sys.exit(f"unknown row {unknown.pop()}; choose from: {' '.join(names)}")
    if not chosen or set(chosen) - {"startup", "crash"}:
        print("| work | checkerd | cronstable | floor | times better | target |\n|---|---|---|---|---|---|")
    for row in ROWS:
        if row.name in chosen or not chosen:
            ours, peer = measure(row, Checkerd), measure(row, Cronstable)
            floor = f"{median(row.floor()):.3g} {row.unit}" if row.floor else ""
            verdict = f"{row.target:g}" + ("" if peer / ours >= row.target else " (missed)")
            cells = (row.work, f"{ours:.3g} {row.unit}", f"{peer:.3g} {row.unit}", floor, f"{peer / ours:.2f}", verdict)
            print(f"| {' | '.join(cells)} |", flush=True)
    if "startup" in chosen or not chosen:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            startup_table(Path(folder))
    if "crash" in chosen or not chosen:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            site = Site(Path(folder))
            try:
                print(f"\nCrash test: {crash_repeatedly(site, kills=500, seed=int(os.environ.get('SEED', 1)))}")
            finally:
                site.clean_up()


main(sys.argv[1:])
