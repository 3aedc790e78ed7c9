"""`make bench [ARGS="row …"]`: checkerd beside cronstable and the bare floor, as a table of medians; then the crash test."""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.bench.cluster import cluster_table, far_database_table, many_nodes_table
from tests.bench.commands import commands_table
from tests.bench.contenders import Checkerd, Cronstable
from tests.bench.fleet import fleet_table
from tests.bench.growth import CASES, growth_table
from tests.bench.rows import ROWS
from tests.bench.soak import soak_table
from tests.bench.startup import startup_table
from tests.bench.timers import timers_table
from tests.crash import crash_repeatedly
from tests.harness import Site


def measure(row, contender):
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        return median(row.measure(contender(Path(folder, "it"))))


def peer_table(chosen):
    print("| work | checkerd | cronstable | floor | times better | target |\n|---|---|---|---|---|---|")
    for row in ROWS:
        if not chosen or row.name in chosen:
            ours, peer = measure(row, Checkerd), measure(row, Cronstable)
            floor = f"{median(row.floor()):.3g} {row.unit}" if row.floor else ""
            verdict = f"{row.target:g}" + ("" if peer / ours >= row.target else " (missed)")
            cells = (row.work, f"{ours:.3g} {row.unit}", f"{peer:.3g} {row.unit}", floor, f"{peer / ours:.2f}", verdict)
            print(f"| {' | '.join(cells)} |", flush=True)


def crash_test(folder):
    site = Site(folder)
    try:
        print(f"\nCrash test: {crash_repeatedly(site, kills=500, seed=int(os.environ.get('SEED', 1)))}")
    finally:
        site.clean_up()


# By name: the names of its rows, and what prints it, given a folder and the rows that were chosen.
TABLES = {
    "peer": ([row.name for row in ROWS], lambda folder, chosen: peer_table(chosen)),
    "startup": ([], lambda folder, chosen: startup_table(folder)),
    "fleet": ([], lambda folder, chosen: fleet_table(folder)),
    "growth": ([case[0] for case in CASES], growth_table),
    "commands": ([], lambda folder, chosen: commands_table(folder)),
    "timers": ([], lambda folder, chosen: timers_table(folder)),
    "cluster": ([], lambda folder, chosen: cluster_table()),
    "many-nodes": ([], lambda folder, chosen: many_nodes_table()),
    "far-database": ([], lambda folder, chosen: far_database_table(folder)),
    "soak": ([], lambda folder, chosen: soak_table(folder)),
    "crash": ([], lambda folder, chosen: crash_test(folder)),
}


def main(chosen):
    names = [name for table, (rows, _) in TABLES.items() for name in (table, *rows)]
    if unknown := chosen - set(names):
        sys.exit(f"unknown row {unknown.pop()}; choose from: {' '.join(names)}")
    for table, (rows, show) in TABLES.items():
        if not chosen or chosen & {table, *rows}:
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                show(Path(folder), chosen & set(rows))


main(set(sys.argv[1:]))
