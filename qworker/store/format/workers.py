"""What a worker tells about itself with every beat, for `qworker status` and the dashboard.

Each restart begins a generation, and rolling restarts have a series of their own. A generation's
name is the time at which it began, but only ever compared for equality, since clocks can jump.
"""

from typing import Literal

from msgspec import Struct


class RunnerInfo(Struct):
    lease: str
    pid: int
    born: float
    state: Literal["starting", "working", "retiring"]
    directory: str
    exchanges: int = 0
    rolling: str | None = None  # the rolling generation that it was started in
    stalled_for: float = 0  # seconds for which it has held jobs that it neither begins nor settles


class WorkerInfo(Struct):
    host: str
    pid: int
    born: float
    state: Literal["working", "paused", "stopping"]
    queues: list[str]
    concurrency: int
    version: str
    runners: list[RunnerInfo]
    import_error: str = ""
    import_error_rolling: str | None = None  # the generation of the runner that did not import
    restart: str | None = None  # the generation that it was started in
    dropped_lines: int = 0  # of output
    output_trouble: str = ""  # why its output is being dropped, if it is at present
    is_crowded: bool = False  # by runners that are leaving, so that it can start none to take jobs
    timetable: str | None = None  # that of its code, if it fires schedules


def is_outdated(generation: str | None, born: float, current: str) -> bool:
    """Release 0.1.0 stored no generation, only the time of birth."""
    if not current:
        return False
    return born < float(current) if generation is None else generation != current
