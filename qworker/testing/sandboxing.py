"""Runs an app's jobs in the test's own process, on a private server, with the real loop."""

import atexit
import contextlib
import functools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qworker.app import App
from qworker.config import Queues, WorkOptions
from qworker.context import JobContext
from qworker.durations import Duration, milliseconds
from qworker.errors import JobError, QworkerError
from qworker.handle import Handle
from qworker.link import Board, Go
from qworker.loading import import_jobs
from qworker.output import Output
from qworker.records import Beat, Closing, Failure, Status, new_id, pack
from qworker.runner.loop import Loop, Terms
from qworker.runner.run import Run
from qworker.schedule import Ticker
from qworker.store import embedded, tidy_up
from qworker.store.client import Client
from qworker.store.url import Endpoint

# Longer than any test, so that nothing needs to renew a lease.
_TERM = 10**12
_MOST_RUNS = 100_000


class Sandbox:
    def __init__(self, app: App) -> None:
        self._app, self._store = app, app.store
        self._ticker = Ticker(list(app.schedules.values()))
        self._checkpoints_left = 0
        self.failures: list[Failure] = []
        self._fire_schedules()

    def drain(self, *, queue: str = "*", tries: int = 1, raise_errors: bool = True) -> int:
        """Runs jobs until none is ready, or one is interrupted. Returns how many runs there were.

        `queue` and `tries` are those of `qworker work`. Timeouts are not enforced. Once the
        hooks have run, the first final failure is raised again.
        """
        self._fire_schedules()
        options = WorkOptions(queue=Queues.parse(queue), tries=tries)
        ended: list[Run] = []
        with self._lease() as lease:
            go, output = Go(lease, "", []), Output(quiet=True)
            self._loop = Loop(self._app, options, go, Board(1), output, lambda _: None)
            self._loop.before_settling = functools.partial(self._observe, ended)
            self._loop.wind_down()
            self._loop.run()
            self._loop.reporter.recorder.flush()
        failed = [run for run in ended if run.outcome and run.outcome.action == "fail"]
        self.failures += [run.failure for run in failed if run.failure]
        if failed and raise_errors:
            failure = failed[0].failure
            assert failure
            if isinstance(failed[0].exception, Exception):
                raise failed[0].exception
            raise JobError(f"{failure.job} failed: {failure.error}", Status.FAILED, failure)
        return sum(run.has_begun and not run.is_hook for run in ended)

    async def adrain(self, *, queue: str = "*", tries: int = 1, raise_errors: bool = True) -> int:
        """For async tests. The jobs run on another thread, with an event loop of their own."""
        import asyncio

        return await asyncio.to_thread(
            self.drain, queue=queue, tries=tries, raise_errors=raise_errors
        )

    def travel(self, span: Duration) -> None:
        """Moves the store's clock: delays, backoff, limits, the cache and schedules follow it."""
        shift = milliseconds(span, "the time to travel")
        self._store.client.shift_clock(shift)
        _age_keys(self._app, shift)
        self._fire_schedules()

    def crash(self, handle: Handle[Any]) -> None:
        """Lets a runner claim the job and die. The next `drain` retries or fails it."""
        terms = Terms(queues=[new_id()], follow=[handle.id])
        with self._lease("its runner was killed by sandbox.crash") as lease:
            claimed = self._store.call("exchange", lease, 1, 1, pack(terms))[2]
        if not claimed:
            raise QworkerError(f"the job {handle.id} cannot start: it is {handle.status()}")

    def interrupt(self, after_checkpoints: int = 1) -> None:
        """In the next `drain`, stops the worker at that checkpoint, as a deploy would."""
        if after_checkpoints < 1:
            raise QworkerError("after_checkpoints must be at least 1")
        self._checkpoints_left = after_checkpoints
        self._app.after_checkpoint = self._count_checkpoint

    def _count_checkpoint(self, _: JobContext) -> None:
        self._checkpoints_left -= 1
        if not self._checkpoints_left:
            self._loop.stop("sandbox.interrupt")

    def _observe(self, ended: list[Run], runs: list[Run]) -> None:
        ended += runs
        for run in runs:
            # Such as Ctrl-C, or pytest.fail: meant for the test, not for the retry policy.
            is_spent = run.outcome and run.outcome.action != "interrupt"
            if is_spent and run.exception and not isinstance(run.exception, Exception | SystemExit):
                raise run.exception
        if len(ended) > _MOST_RUNS and len({run.id for run in ended[-1000:]}) < 500:
            raise QworkerError(
                f"{runs[0].name} keeps coming back at once, so drain would never end"
            )

    def _fire_schedules(self) -> None:
        self._store.run(self._ticker.fire_due(self._store.call("clock")[0] / 1000))
        self._store.run(tidy_up())

    @contextlib.contextmanager
    def _lease(self, error: str | None = None) -> Iterator[str]:
        lease, born = new_id(), self._store.call("clock")[0] / 1000
        beat = functools.partial(Beat, new_id(), born, _TERM, "", leaving=True)
        self._store.call("beat", pack(beat(open=[lease])))
        try:
            yield lease
        finally:
            self._store.call("beat", pack(beat(close=[Closing(lease, not error, error)])))


@contextlib.contextmanager
def sandbox(app: App) -> Iterator[Sandbox]:
    """Points the app at an empty private server, whatever its URL. Needs Redis on PATH."""
    import_jobs(app)
    store = app.store
    before = store.stand_in, vars(store).pop("client", None)
    store.stand_in, store.client = None, Client(app.name, Endpoint([str(_server().socket)]))
    try:
        yield Sandbox(app)
    finally:
        _age_keys(app, -1)
        store.stand_in, app.after_checkpoint = before[0], None
        del store.client
        if before[1]:
            store.client = before[1]


def _age_keys(app: App, shift: int) -> None:
    cursor = app.store.call("travel", 0, shift)
    while cursor != b"0":
        cursor = app.store.call("travel", cursor, shift)


@functools.cache
def _server() -> embedded.Server:
    """One for the process, so that only the first sandbox waits for a start."""
    home = Path(tempfile.mkdtemp(prefix="qworker-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    server = embedded.Server("sandbox", home)
    server.start()
    atexit.register(server.stop)
    return server
