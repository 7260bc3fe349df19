"""Measure qworker beside its peers. Exits 1 if a measurement fails, but not for a missed target."""

import argparse
import json
import signal
import sys
from collections.abc import Callable, Collection

from benchmarks import report
from benchmarks.results import Bench
from benchmarks.rig import SERVER
from benchmarks.suites import DEFAULT, WIDE
from benchmarks.systems import INSTALLED, SYSTEMS

SUITES = DEFAULT | WIDE


def names_among(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return names

    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--only", type=names_among(SUITES), metavar="SUITE,...", help=", ".join(SUITES))
    add("--wide", action="store_true", help=f"also run {', '.join(WIDE)}")
    add(
        "--systems",
        type=names_among(SYSTEMS),
        default=INSTALLED,
        metavar="NAME,...",
        help=", ".join(SYSTEMS),
    )
    add("--repeat", type=int, metavar="N", help="samples behind each median (3; wide suites: 1)")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="also write every sample here")
    options = parser.parse_args()
    if options.repeat is not None and options.repeat < 1:
        parser.error("--repeat must be at least 1")
    if not SERVER:
        parser.error("neither redis-server nor valkey-server is on PATH")
    return options


def main() -> int:
    options = parse_options()
    bench = Bench(options.systems)
    set_up = report.describe_set_up(bench)
    set_up |= {name: "not installed for this Python" for name in SYSTEMS if name not in INSTALLED}
    report.print_set_up(set_up)

    all_verdicts, records = [], []
    for suite in options.only or (SUITES if options.wide else DEFAULT):
        repeat = options.repeat or (3 if suite in DEFAULT else 1)
        for comparison in SUITES[suite]:
            if not bench.selected(comparison.cases):
                continue
            with report.console.status(comparison.title, refresh_per_second=1):
                bench.run(comparison, repeat)
            verdicts = [bench.judge(t) for t in comparison.targets if bench.covers(t)]
            report.print_comparison(bench, comparison, verdicts)
            all_verdicts += [(comparison.title, verdict) for verdict in verdicts]
            records.append({"suite": suite, **report.as_json(bench, comparison, verdicts)})

    report.print_summary(bench, all_verdicts)
    if options.json:
        with options.json as file:
            json.dump({"set_up": set_up, "comparisons": records}, file, indent=2)
    return 1 if bench.failures else 0


if __name__ == "__main__":
    for stop_signal in (signal.SIGTERM, signal.SIGHUP):  # clean up as on Ctrl-C
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
