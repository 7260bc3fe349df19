"""Counts the jobs that each deploy interrupts, under the release that it replaces."""

import os
from datetime import timedelta
from pathlib import Path

from qworker import App, current_job
from qworker.events import JobInterrupted, WorkerInterrupted

app = App("deploys")

# A runner starts in the release's own folder, never in the `current` symlink.
RELEASE = os.environ.get("RELEASE") or Path.cwd().name


@app.on(WorkerInterrupted)
def announce(event: WorkerInterrupted) -> None:
    print(f"a runner of {RELEASE} was asked to stop: {event.reason}")


@app.on(JobInterrupted)
def count(event: JobInterrupted) -> None:
    app.cache.increment(f"interruptions:{RELEASE}", ttl=timedelta(days=30))
    print(f"{event.job} stopped at {event.cursor}")


def interruptions(release: str) -> int:
    return app.cache.get(f"interruptions:{release}", 0)


@app.job(timeout=3600)
def reindex(pages: int) -> None:
    job = current_job()
    for page in range(job.cursor or 0, pages):
        job.checkpoint(page + 1)


if __name__ == "__main__":
    from qworker.testing import sandbox

    with sandbox(app) as queue:
        reindex.dispatch(10)
        for RELEASE in ("v1", "v2"):  # noqa: B007 - the listeners read it
            queue.interrupt(after_checkpoints=4)
            queue.drain()
        RELEASE = "v3"
        queue.drain()
        print({release: interruptions(release) for release in ("v1", "v2", "v3")})
