"""Finds out what holds the memory of a Redis that is full, so that its refusal can name the fix."""

import collections
from typing import Any

from qworker.errors import QworkerError
from qworker.store.operations.request import Operation, Request, by_field
from qworker.store.operations.server import ReadServerInfo

_WAITING = "waiting jobs (let the workers drain them)"
_FAILED = "failed jobs (see `qworker failed flush`)"
_RESULTS = "the results of ended jobs (they go after each job's `keep`; lower that)"
_CACHE = "cached values (see `qworker cache clear`)"
_OTHERS = "other apps' data, and Redis itself"

_HOLDERS = {
    "done": _RESULTS,
    "cache": _CACHE,
    "flow": _WAITING,
    "failed": _FAILED,
    "traces": _FAILED,
}
# Waiting and failed jobs both have these.
_OF_ALL_JOBS = ("jobs", "states", "payload", "detail", "ready")


class _EstimateUsage(Request[dict[str, float]]):
    verb = "usage"

    def read(self, reply: Any) -> dict[str, float]:
        jobs, failed, sizes = reply
        failed_share = failed / max(jobs, 1)
        usage: dict[str, float] = collections.defaultdict(float)
        for kind, size in by_field(sizes).items():
            if kind in _OF_ALL_JOBS:
                usage[_FAILED] += int(size) * failed_share
                usage[_WAITING] += int(size) * (1 - failed_share)
            elif kind in _HOLDERS:
                usage[_HOLDERS[kind]] += int(size)
        return usage


def describe_memory() -> Operation[str]:
    """A sentence on its largest holders; or nothing, if Redis does not tell."""
    try:
        usage = yield from _EstimateUsage()
        used = (yield from ReadServerInfo()).used_memory
    except QworkerError:
        return ""
    usage[_OTHERS] = used - sum(usage.values())
    largest = sorted(usage.items(), key=lambda item: -item[1])
    parts = [f"{size / 2**20:,.0f} MB in {what}" for what, size in largest if size > used / 10]
    return f"It holds about {', and '.join(parts)}"
