"""What a worker tells about itself with every beat, for `qworker status` and the dashboard."""

from typing import Literal

from msgspec import Struct


class RunnerInfo(Struct):
    lease: str
    pid: int
    born: float
    state: Literal["starting", "working", "retiring"]
    directory: str
    exchanges: int = 0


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
    import_error_at: float = 0
