"""Runs transactions on Postgres through faults. Exits with 1 if a job was lost or doubled."""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

from tests.chaos.outbox.run import run
from tests.support.databases import Postgres

parser = argparse.ArgumentParser(prog="python -m tests.chaos.outbox", description=__doc__)
parser.add_argument("--transactions", type=int, default=20_000)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--without-stamps", action="store_true", help="to see the checker fail")
options = parser.parse_args()

with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
    place = Path(folder), postgres.new_database()
    with contextlib.redirect_stdout(io.StringIO()) as logs:
        report = run(
            *place, options.transactions, options.seed, has_stamps=not options.without_stamps
        )
if report.violations:
    print(logs.getvalue(), *report.violations[:20], sep="\n")
print(f"{report.transactions:,} transactions, and {report.committed_jobs:,} committed jobs")
for fault, count in report.faults.most_common():
    print(f"{count:8,}  {fault}")
print(f"{len(report.violations):,} violations")
sys.exit(bool(report.violations))
