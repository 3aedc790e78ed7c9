"""`make bench [ARGS="row …"]`: checkerd beside cronstable and the bare floor, as a Markdown table of medians."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from tests.bench.contenders import Checkerd, Cronstable
from tests.bench.rows import ROWS


def measure(row, contender):
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        return median(row.measure(contender(Path(folder, "it"))))


def main(chosen):
    if unknown := set(chosen) - {row.name for row in ROWS}:
        sys.exit(f"unknown row {unknown.pop()}; choose from: {' '.join(row.name for row in ROWS)}")
    print("| work | checkerd | cronstable | floor | times better | target |\n|---|---|---|---|---|---|")
    for row in ROWS:
        if row.name in chosen or not chosen:
            ours, peer = measure(row, Checkerd), measure(row, Cronstable)
            floor = f"{median(row.floor()):.3g} {row.unit}" if row.floor else ""
            verdict = f"{row.target:g}" + ("" if peer / ours >= row.target else " (missed)")
            cells = (row.work, f"{ours:.3g} {row.unit}", f"{peer:.3g} {row.unit}", floor, f"{peer / ours:.2f}", verdict)
            print(f"| {' | '.join(cells)} |", flush=True)


main(sys.argv[1:])
