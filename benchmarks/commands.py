"""Measurements of qworker's command line. Each time includes starting the process."""

import json
from statistics import median

from benchmarks.journal import now
from benchmarks.measurements import Figures
from benchmarks.rig import Rig

QUERIES = ("status", "failed list", "failed summary")
QUERY_SAMPLES = 5


def milliseconds(rig: Rig, command_line: str) -> float:
    start = now()
    rig.run_qworker(command_line)
    return (now() - start) * 1000


def one_command(rig: Rig) -> Figures:
    """With one job waiting, whose id replaces ID."""
    job_id = rig.run_qworker("dispatch bench.default number=0").strip()
    return {"ms": milliseconds(rig, rig.scenario.feature.replace("ID", job_id))}


def queries_of_a_full_store(rig: Rig) -> Figures:
    """Milliseconds beyond those of `qworker --version`."""
    rig.probe("send_failing")
    rig.run_qworker("work --stop-when-empty --quiet --concurrency 32")
    waiting = rig.probe("fill")

    (queue,) = json.loads(rig.run_qworker("status --json"))["queues"]
    if (queue["ready"], queue["failed"]) != (waiting, rig.scenario.failed_jobs):
        raise RuntimeError(f"the store does not hold what was sent: {queue}")

    def typical(command_line: str) -> float:
        return median(milliseconds(rig, command_line) for _ in range(QUERY_SAMPLES))

    start_up = typical("--version")
    return {f"{query} ms": typical(query) - start_up for query in QUERIES}
