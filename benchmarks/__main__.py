"""Measure qworker beside its peers. A missed target is reported, but the exit code stays 0."""

import argparse
import json
import os
import signal
import sys
from collections.abc import Callable, Collection

from benchmarks import report
from benchmarks.results import Bench
from benchmarks.rig import ROOT
from benchmarks.suites import DEFAULT, WIDE
from benchmarks.systems import SYSTEMS

SUITES = DEFAULT | WIDE


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names

    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", type=names_among(SUITES), metavar="SUITE,...", help=", ".join(SUITES))
    add("--wide", action="store_true", help=f"also run {', '.join(WIDE)}")
    add("--systems", type=names_among(SYSTEMS), metavar="NAME,...", help=", ".join(SYSTEMS))
    add("--repeat", type=int, default=3, metavar="N", help="samples behind each median (3)")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="also write every sample here")
    add(
        "--qworker-python",
        type=os.path.abspath,  # resolving the symlink would leave the virtual environment
        default=str(ROOT / ".venv/bin/python"),
        metavar="PATH",
        help="an interpreter that has qworker installed (.venv/bin/python)",
    )
    options = parser.parse_args()
    if options.repeat < 1:
        parser.error("--repeat must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    bench = Bench(options.systems or SYSTEMS, options.repeat, options.qworker_python)
    set_up = report.describe_set_up(bench)
    report.print_set_up(set_up)

    all_verdicts, records = [], []
    for suite in options.only or (SUITES if options.wide else DEFAULT):
        for comparison in SUITES[suite]:
            if not bench.selected(comparison.cases):
                continue
            with report.console.status(comparison.title, refresh_per_second=1):
                bench.run(comparison)
            verdicts = [bench.judge(t) for t in comparison.targets if t.case in bench.results]
            report.print_comparison(bench, comparison, verdicts)
            all_verdicts += [(comparison.title, verdict) for verdict in verdicts]
            records.append({"suite": suite, **report.as_json(bench, comparison, verdicts)})

    report.print_summary(bench, all_verdicts)
    if options.json:
        with options.json as file:
            json.dump({"set_up": set_up, "comparisons": records}, file, indent=2)


if __name__ == "__main__":
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):  # clean up as on Ctrl-C
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
