"""The worker's main loop. Every other thread, and every signal, reaches it through its inbox."""

import contextlib
import functools
import math
import os
import queue
import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

from qworker import link
from qworker.config import WorkOptions
from qworker.errors import QworkerError
from qworker.output import Output
from qworker.records import WorkerInfo
from qworker.store import Store, embedded
from qworker.text import plural, printable, shorten
from qworker.version import __version__
from qworker.worker.heartbeat import Heartbeat, Pulse
from qworker.worker.pool import Pool
from qworker.worker.processes import RunnerProcess
from qworker.worker.reconcile import Scaler

_TICK = 0.1
_EXPLANATIONS = {
    link.Reason.MEMORY: "it is over --memory",
    link.Reason.TIMEOUT: "a job had to be stopped",
}


class Worker:
    def __init__(self, options: WorkOptions) -> None:
        self._options = options
        self._output = Output(json=options.json, quiet=options.quiet)
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._scaler = Scaler(*options.processes)
        self._store: Store | None = None
        self._heartbeat: Heartbeat | None = None
        self._pulse: Pulse | None = None
        self._cancels: set[str] = set()
        self._rolled_at = 0.0
        self._has_started = self._is_paused = self._is_winding_down = False
        self._stop_reason = ""
        self._stop_at = time.monotonic() + (options.max_time or math.inf)
        self._kill_at = math.inf
        self._import_error = "", 0.0
        self._exit_code = 0

    def run(self) -> int:
        for number in (
            *link.STOP_SIGNALS,
            signal.SIGHUP,
            signal.SIGUSR2,
            signal.SIGCONT,
            signal.SIGCHLD,
        ):
            signal.signal(number, lambda number, _: self._post(self._on_signal, number))
        self._pool = Pool(self._options, functools.partial(self._post, self._on_message))
        with contextlib.ExitStack() as stack:
            stack.callback(self._pool.close)
            if self._options.watch:
                from qworker.worker.watch import Watcher

                changed = functools.partial(self._post, self._on_change)
                stack.enter_context(Watcher(Path(self._options.directory), changed))
            while self._tend():
                with contextlib.suppress(queue.Empty):
                    self._inbox.get(timeout=_TICK)()
            if self._heartbeat:
                self._heartbeat.finish()
        self._say_goodbye()
        return self._exit_code

    def _post(self, handler: Callable[..., object], *arguments: object) -> None:
        self._inbox.put(functools.partial(handler, *arguments))

    def _tend(self) -> bool:
        """Returns False once there is nothing left to do."""
        pool, now = self._pool, time.monotonic()
        if self._heartbeat:
            self._heartbeat.attended = now
        for runner in pool.reap():
            self._post(self._on_exit, runner)
        pool.enforce_deadlines(self._cancels)
        if now >= self._stop_at:
            self._stop("max-time")
        if now >= self._kill_at:
            self._kill_all(f"was killed when --grace ({self._options.grace:g} s) ran out")
        if self._stop_reason or self._is_winding_down:
            return bool(pool.runners)
        try:
            for runner in pool.reconcile(self._scaler.count):
                self._date(runner)
        except OSError as error:
            self._on_broken(f"a runner could not be started: {error}", self._redis_now())
        if self._options.stop_when_empty and self._is_everyone_idle():
            self._wind_down()
        return True

    def _on_signal(self, number: int) -> None:
        name = signal.Signals(number).name
        if number == signal.SIGINT and self._stop_reason == name:
            self._exit_code = 1
            self._kill_all("was killed by a second Ctrl-C")
        elif number in link.STOP_SIGNALS:
            if self._options.grace is not None:
                self._kill_at = min(self._kill_at, time.monotonic() + self._options.grace)
            self._stop(name)
            self._stop_reason = name
        elif number == signal.SIGHUP:
            self._roll(name)
        elif number != signal.SIGCHLD and self._is_paused != (number == signal.SIGUSR2):
            self._is_paused = not self._is_paused
            self._output.info("worker", "paused until SIGCONT" if self._is_paused else "resumed")
            self._tell_all(link.Pause(self._is_paused))

    def _on_change(self, path: str) -> None:
        self._roll(f"{path} changed")

    def _on_message(self, runner: RunnerProcess, message: link.Message) -> None:
        match message:
            case link.Hello() if not runner.is_retiring:
                self._on_hello(runner, message)
            case link.Broken(error):
                runner.error = error
            case link.Unfollowed(job_ids) if job_ids:
                self._spawn_finisher(job_ids)
            case link.Idle():
                runner.was_idle = True
            case link.Leaving(reason):
                self._on_leaving(runner, reason)

    def _on_leaving(self, runner: RunnerProcess, reason: str) -> None:
        runner.is_retiring = True
        if reason == link.Reason.RESTART:
            self._stop(reason)
        elif reason in link.Reason.OUT_OF_WORK:
            self._wind_down()
        elif not self._stop_reason:
            if reason in _EXPLANATIONS:
                self._output.info(
                    "worker", f"replacing runner {runner.pid}: {_EXPLANATIONS[reason]}"
                )
            if self._is_winding_down:
                self._spawn_finisher([])

    def _on_hello(self, runner: RunnerProcess, hello: link.Hello) -> None:
        if not (self._store and self._heartbeat):
            self._store = Store(hello.app, hello.url)
            if not hello.url:
                embedded.Server(hello.app).start()
            on_pulse = functools.partial(self._post, self._on_pulse)
            self._heartbeat = Heartbeat(
                self._store, self._options, self._output, self._describe, on_pulse
            )
        elif (hello.app, hello.url) != (self._store.name, self._store.url):
            return self._stop("the app's name or URL has changed")
        runner.has_imported = True
        if runner.generation == self._pool.generation:
            self._import_error = "", 0
            if not self._options.stop_when_empty:
                self._heartbeat.chores.set_schedules(hello.schedules)
        self._heartbeat.open_lease(runner.lease)
        if not self._heartbeat.ident:
            self._heartbeat.start()

    def _on_pulse(self, pulse: Pulse | Exception) -> None:
        if isinstance(pulse, Exception):
            raise pulse
        assert self._heartbeat
        for runner in self._pool.runners:
            self._date(runner)
        self._pulse, self._cancels = pulse, set(pulse.cancels)
        if pulse.restart > self._heartbeat.born:
            self._stop(link.Reason.RESTART)
        if pulse.rolling > max(self._rolled_at, self._heartbeat.born):
            self._rolled_at = pulse.rolling
            self._roll("rolling restart")
        term = self._options.retry_after
        for runner in self._pool.runners:
            if runner.lease in pulse.lost:
                runner.kill(
                    "was killed because its lease had run out, or Redis had lost recent writes"
                )
            elif runner.lease in pulse.leases and not runner.is_dead:
                # A little early, so that it is suspended before anyone can reclaim it.
                self._pool.extend(runner, pulse.sent + term - min(term / 10, 0.5))
                if not (runner.is_ready or runner.is_retiring):
                    self._set_off(runner)
        if not self._is_paused:
            self._scaler.observe(time.monotonic(), pulse.backlog / 1000, self._pool.runners)

    def _set_off(self, runner: RunnerProcess) -> None:
        assert self._heartbeat and self._store
        if runner.generation != self._pool.generation and not self._is_winding_down:
            return
        if not self._has_started:
            self._has_started = True
            options = self._options
            where = self._store.client.endpoint if self._store.url else "the embedded server"
            queues = ", ".join(options.queue.names) or "every queue"
            size = f"{plural(self._scaler.count, 'runner')}, {plural(options.concurrency, 'slot')}"
            self._output.info("started", f"{self._store.name} on {where}: {queues}; {size} each")
        runner.is_ready = True
        runner.send(link.Go(runner.lease, self._heartbeat.id, runner.follow, self._is_paused))
        if self._is_winding_down:
            runner.send(link.WindDown())
        self._heartbeat.beat_now()

    def _on_exit(self, runner: RunnerProcess) -> None:
        jobs = list(runner.board.deadlines())
        closing = self._pool.remove(runner)
        if self._heartbeat and runner.has_imported:
            self._heartbeat.close_lease(closing)
        if not runner.has_imported and not runner.is_retiring:
            is_explained = runner.error and runner.exit_code == 1
            error = f"a runner {runner.cause_of_death()} while it imported the app"
            self._on_broken(runner.error if is_explained else error, runner.born)
        elif jobs or not runner.is_retiring or (runner.is_ready and runner.exit_code):
            self._output.warning(f"runner {runner.pid} {runner.cause_of_death()}")
            if not jobs:
                self._pool.hold_off()
            # Only a runner has the code to judge the crash, and to run the hook.
            elif not self._stop_reason and (self._is_winding_down or self._options.max_jobs):
                self._spawn_finisher(jobs)

    def _on_broken(self, error: str, born: float) -> None:
        if not (self._heartbeat or self._options.watch):
            raise QworkerError(error)
        if self._is_winding_down:
            self._exit_code = 1
        if error != self._import_error[0] or (born > self._import_error[1] and self._options.watch):
            is_served = any(r.is_ready and not r.is_retiring for r in self._pool.runners)
            self._output.error(error + ("\nThe old runners keep working." if is_served else ""))
        self._import_error = error, born
        self._pool.hold_off(until_next_generation=self._options.watch)
        if self._heartbeat:
            self._heartbeat.beat_now()

    def _spawn_finisher(self, follow: list[str]) -> None:
        try:
            if not self._stop_reason:
                self._date(self._pool.spawn(follow if self._options.max_jobs else []))
        except OSError as error:
            self._on_broken(f"a runner could not be started: {error}", self._redis_now())

    def _date(self, runner: RunnerProcess) -> None:
        """Never before the last pulse, whose rolling flag may be why the runner exists."""
        if not runner.born and self._heartbeat and self._heartbeat.born:
            earliest = self._pulse.now if self._pulse else self._heartbeat.born
            runner.born = max(self._heartbeat.redis_time(runner.spawned), earliest)

    def _redis_now(self) -> float:
        return self._heartbeat.redis_time(time.monotonic()) if self._heartbeat else 0

    def _is_everyone_idle(self) -> bool:
        runners = self._pool.runners
        return bool(runners) and all(r.was_idle and not r.is_busy for r in runners)

    def _roll(self, reason: str) -> None:
        if not self._stop_reason:
            self._output.info("worker", f"{reason}: starting new runners")
            self._pool.renew_generation()

    def _wind_down(self) -> None:
        if not self._is_winding_down:
            self._is_winding_down = True
            self._tell_all(link.WindDown())

    def _stop(self, reason: str) -> None:
        if self._stop_reason:
            return
        self._stop_reason = reason
        running = sum(len(runner.board.deadlines()) for runner in self._pool.runners)
        waiting = f", once {plural(running, 'job')} can stop" if running else ""
        hint = "; press Ctrl-C again to kill" if running and reason == "SIGINT" else ""
        for runner in self._pool.runners:
            self._pool.retire(runner, reason)
        self._output.info("stopping", f"{reason}{waiting}{hint}")
        if self._heartbeat:
            self._heartbeat.chores.set_schedules([])
            self._heartbeat.beat_now()

    def _kill_all(self, reason: str) -> None:
        for runner in self._pool.runners:
            runner.kill(reason)

    def _tell_all(self, message: link.Message) -> None:
        for runner in self._pool.runners:
            if runner.is_ready:
                runner.send(message)
        if self._heartbeat:
            self._heartbeat.beat_now()

    def _describe(self) -> WorkerInfo:
        """Called on the heartbeat's thread."""
        assert self._heartbeat
        error, error_at = self._import_error
        return WorkerInfo(
            socket.gethostname(),
            os.getpid(),
            self._heartbeat.born,
            "stopping" if self._stop_reason else "paused" if self._is_paused else "working",
            self._options.queue.names,
            self._options.concurrency,
            __version__,
            self._pool.describe(self._heartbeat.born),
            printable(shorten(error, 8000)),
            error_at,
        )

    def _say_goodbye(self) -> None:
        left = ""
        if self._store and self._options.stop_when_empty and not self._stop_reason:
            with contextlib.suppress(QworkerError):
                size = self._store.call("size", *self._options.queue.names)
                left = f"; {plural(size, 'job')} still waiting"
        self._output.info("stopped", f"{self._stop_reason or 'done'}{left}")
