"""Wires the loop to its worker and to signals. Usage: -m qworker.runner LINK_FD BOARD_FD"""

import contextlib
import math
import os
import queue
import signal
import socket
import sys
import threading
import time
from typing import Any

from qworker import link
from qworker.app import App
from qworker.context import JobTimeout, running
from qworker.errors import QworkerError
from qworker.loading import load_app
from qworker.output import Output
from qworker.runner.logs import capture_logging, capture_prints
from qworker.runner.loop import Loop
from qworker.runner.run import Run
from qworker.runner.slots import cancel_coroutine
from qworker.text import printable

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
_TIMEOUT_SIGNAL = signal.SIGUSR1
_METRICS_INTERVAL = 2


class Runner:
    def __init__(self, link_descriptor: int, board_descriptor: int) -> None:
        os.set_inheritable(link_descriptor, False)
        self._link = link.Link(socket.socket(fileno=link_descriptor))
        self._inbox: queue.SimpleQueue[link.Message] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="qworker-link", daemon=True).start()
        setup = self._inbox.get()
        assert isinstance(setup, link.Setup)
        self._options = setup.options
        self._board = link.Board(self._options.concurrency, board_descriptor)
        os.close(board_descriptor)
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
        self._output = Output(json=self._options.json, quiet=self._options.quiet)

    def main(self) -> int:
        try:
            app = self._load()
        except QworkerError as error:
            self._link.send(link.Broken(printable(str(error))))
            return 1
        self._link.send(link.Hello(app.name, app.store.url, list(app.schedules.values())))
        go = self._inbox.get()
        assert isinstance(go, link.Go)
        # If Redis stays away for longer than the lease, the guard suspends this process.
        app.store.patience = math.inf
        self._loop = Loop(app, self._options, go, self._board, self._output, self._link.send)
        self._loop.pause(go.is_paused)
        self._loop.before_settling = self._check_health
        self._handle_signals()
        self._let_debuggers_wait()
        threading.Thread(target=self._obey, name="qworker-control", daemon=True).start()
        threading.Thread(target=self._flush_metrics, name="qworker-metrics", daemon=True).start()
        try:
            self._loop.run()
        except Exception as error:
            # Jobs on other threads must not outlive the loop that would settle them.
            import traceback

            known = isinstance(error, QworkerError)
            self._link.send(link.Broken(f"gave up: {error}"))
            if not known:
                self._output.error(traceback.format_exc())
            _die()
        app.store.patience = 0
        self._loop.reporter.recorder.flush()
        return 0

    def _load(self) -> App:
        if self._options.json:
            capture_prints(self._output)
        if self._options.url:
            os.environ["QWORKER_URL"] = self._options.url
        app = load_app(self._options.app)
        if self._options.url:
            app.store.use_url(self._options.url)
        capture_logging(app, self._output)
        return app

    def _listen(self) -> None:
        for message in self._link:
            self._inbox.put(message)
        _die()

    def _obey(self) -> None:
        loop = self._loop
        while True:
            match self._inbox.get():
                case link.Stop(reason):
                    # On a thread of its own: a slow listener must not hold up a timeout.
                    loop.stop_reason = loop.stop_reason or reason
                    threading.Thread(target=loop.stop, args=(reason,), daemon=True).start()
                case link.WindDown():
                    loop.wind_down()
                case link.Pause(is_paused):
                    loop.pause(is_paused)
                case link.Cancel(job_id) if run := loop.runs.get(job_id):
                    run.is_cancelled = True
                    run.interrupt()
                case link.Overdue(job_id) if run := loop.runs.get(job_id):
                    self._time_out(run)

    def _time_out(self, run: Run) -> None:
        # The message may be about an earlier run of the same job.
        if not run.is_cancelled and self._board.clock() < run.deadline:
            return
        run.is_overdue = True
        if run.is_async:
            cancel_coroutine(run)
        elif self._options.concurrency == 1:
            signal.pthread_kill(threading.main_thread().ident or 0, _TIMEOUT_SIGNAL)
        elif not run.has_ended:
            # Nothing can safely be raised in another thread.
            self._loop.leave("timeout")

    def _handle_signals(self) -> None:
        def raise_timeout(*_: object) -> None:
            for run in self._loop.runs.values():
                if run.is_overdue and run.is_exposed and not run.is_async:
                    run.is_exposed = False
                    raise JobTimeout

        def stop(number: int, _: object) -> None:
            reason = signal.Signals(number).name
            self._loop.stop_reason = self._loop.stop_reason or reason
            self._link.send(link.Leaving(reason))
            self._inbox.put(link.Stop(reason))

        handlers: dict[int, Any] = dict.fromkeys(_STOP_SIGNALS, stop)
        # These are for the worker. A handler, since SIG_IGN would pass on to subprocesses.
        handlers |= dict.fromkeys((signal.SIGHUP, signal.SIGUSR2), lambda *_: None)
        handlers[_TIMEOUT_SIGNAL] = raise_timeout
        originals = {number: signal.signal(number, each) for number, each in handlers.items()}

        def restore() -> None:
            for number, handler in originals.items():
                signal.signal(number, handler or signal.SIG_DFL)

        os.register_at_fork(after_in_child=restore)

    def _let_debuggers_wait(self) -> None:
        start_debugger = sys.breakpointhook

        def clear_deadlines() -> Any:
            if isinstance(run := running.get(None), Run) and not run.has_ended:
                run.deadline = math.inf
                self._board.set_deadline(run.slot, math.inf)
            return start_debugger

        sys.breakpointhook = _Breakpoint(clear_deadlines)

    def _check_health(self, ended: list[Run]) -> None:
        if any(run.is_overdue for run in ended):
            others = _others_in_group()
            if self._options.concurrency == 1:
                # Before the job is settled, and its locks go to someone else.
                for pid in others:
                    with contextlib.suppress(OSError):
                        os.kill(pid, signal.SIGKILL)
            # An exception from a signal can leave any library in a broken state.
            if others or not all(run.is_async for run in ended if run.is_overdue):
                self._loop.leave("timeout")
        if self._options.memory and any(run.has_begun for run in ended):
            import psutil

            if psutil.Process().memory_info().rss > self._options.memory * 1024 * 1024:
                self._loop.leave("memory")

    def _flush_metrics(self) -> None:
        while True:
            time.sleep(_METRICS_INTERVAL)
            self._loop.reporter.recorder.flush()


class _Breakpoint:
    """Runs `before`, then the debugger that it returns, with no frame of ours for it to stop in."""

    def __init__(self, before: Any) -> None:
        self._before = before

    @property
    def __call__(self) -> Any:
        return self._before()


def _others_in_group() -> list[int]:
    import psutil

    others = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if pid != os.getpid() and pid and os.getpgid(pid) == os.getpid():
                others.append(pid)
    return others


def _die() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    sys.exit(Runner(int(sys.argv[1]), int(sys.argv[2])).main())
