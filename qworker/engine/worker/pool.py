"""Keeps the wanted runners alive, under the guard and within their deadlines."""

import math
import os
import time
from collections.abc import Callable, Collection

from qworker.engine.options import WorkOptions
from qworker.engine.protocol import Message, Reason, Stop
from qworker.engine.worker.clock import RedisClock
from qworker.engine.worker.deadlines import Enforcer
from qworker.engine.worker.processes import Guard, Interpreter, RunnerProcess
from qworker.engine.worker.reconcile import reconcile
from qworker.store.format.workers import RunnerInfo
from qworker.store.operations.leases import Closing
from qworker.util.text import printable

_LONGEST_RESPAWN_DELAY = 30


class Pool:
    def __init__(
        self,
        options: WorkOptions,
        clock: RedisClock,
        deliver: Callable[[RunnerProcess, Message], None],
    ) -> None:
        self._options, self._clock, self._deliver = options, clock, deliver
        self._interpreter = Interpreter(options.directory)
        self._guard = Guard()
        self._enforcers: dict[RunnerProcess, Enforcer] = {}
        self._next_spawn = self._respawn_delay = 0.0
        self.generation = 0

    @property
    def runners(self) -> list[RunnerProcess]:
        return list(self._enforcers)

    @property
    def is_idle(self) -> bool:
        """Whether every runner has found its queues empty."""
        return bool(self.runners) and all(r.was_idle and not r.is_busy for r in self.runners)

    def renew_generation(self) -> None:
        """A generation is the runners that were started for one version of the code."""
        self.generation += 1
        self._next_spawn = self._respawn_delay = 0

    def reconcile(self, count: int) -> None:
        missing, surplus = reconcile(self.runners, self.generation, count)
        for runner in surplus:
            self.retire(
                runner,
                "scale-down" if runner.generation == self.generation else Reason.RESTART,
            )
        for _ in range(missing if time.monotonic() >= self._next_spawn else 0):
            self.spawn([])

    def spawn(self, follow: list[str]) -> None:
        runner = RunnerProcess(self._options, self._interpreter, self.generation, self._deliver)
        runner.follow = follow
        self._enforcers[runner] = Enforcer(runner)
        self._guard.watch(runner.pid, math.inf)
        self.date_runners()

    def date_runners(self) -> None:
        """Gives each its time of birth on Redis's clock, once that is known."""
        for runner in self._enforcers:
            runner.born = runner.born or self._clock.birth_of(runner.spawned)

    def hold_off(self, *, until_next_generation: bool = False) -> None:
        """After a runner that could not start, so that a broken app does not spin."""
        now = time.monotonic()
        if now >= self._next_spawn:
            is_recent = now < self._next_spawn + 2 * _LONGEST_RESPAWN_DELAY
            delay = self._respawn_delay * 2 if is_recent else 0
            self._respawn_delay = min(max(delay, 0.25), _LONGEST_RESPAWN_DELAY)
            self._next_spawn = math.inf if until_next_generation else now + self._respawn_delay

    def retire(self, runner: RunnerProcess, reason: str) -> None:
        runner.state = runner.state.after("retire")
        if runner.is_ready:
            runner.send(Stop(reason))
        else:
            runner.kill("was no longer needed")

    def extend(self, runner: RunnerProcess, lease_end: float) -> None:
        now = time.monotonic()
        if now >= runner.lease_end:
            runner.board.discount(min(now, lease_end) - runner.lease_end)
        runner.lease_end = lease_end
        self._guard.watch(runner.pid, lease_end)

    def enforce_deadlines(self, cancels: Collection[str]) -> None:
        for runner, enforcer in self._enforcers.items():
            if not runner.is_dead and enforcer.check(cancels) and not runner.is_retiring:
                self.retire(runner, Reason.TIMEOUT)

    def reap(self) -> list[RunnerProcess]:
        """Waits for any child, since as PID 1 the worker inherits every orphan."""
        dead: list[RunnerProcess] = []
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                pid = 0
            if not pid:
                return dead
            if pid == self._guard.pid:
                self._guard.replace()
            for runner in self._enforcers:
                if runner.pid == pid and not runner.is_dead:
                    runner.bury(status)
                    self._guard.forget(pid)
                    dead.append(runner)

    def remove(self, runner: RunnerProcess) -> Closing:
        overdue = self._enforcers.pop(runner).overdue()
        if not runner.is_busy:
            return Closing(runner.lease, clean=True)
        error = f"its runner {runner.cause_of_death()}"
        return Closing(runner.lease, error=error, overdue=dict.fromkeys(overdue, True) or None)

    def describe(self) -> list[RunnerInfo]:
        return [
            RunnerInfo(
                runner.lease,
                runner.pid,
                runner.born or self._clock.born,
                "retiring" if runner.is_retiring else "working" if runner.is_ready else "starting",
                printable(str(runner.directory)),
                runner.board.exchanges,
            )
            for runner in self.runners
        ]

    def close(self) -> None:
        """The guard kills whatever is left."""
        self._guard.close()
