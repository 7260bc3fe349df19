"""Measurements of qworker's command line. Each time includes starting the process."""

from benchmarks.journal import now
from benchmarks.measurements import Figures
from benchmarks.rig import Rig

QUERIES = ("status", "failed list", "failed summary", "list", "locks")


def milliseconds(rig: Rig, command_line: str) -> float:
    start = now()
    rig.run_qworker(command_line)
    return (now() - start) * 1000


def one_command(rig: Rig) -> Figures:
    """With one job waiting, whose id replaces ID."""
    job_id = rig.run_qworker("dispatch bench.default number=0").strip()
    return {"ms": milliseconds(rig, rig.scenario.feature.replace("ID", job_id))}
