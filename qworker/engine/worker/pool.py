"""Keeps the wanted runners alive, under the guard and within their deadlines."""

import math
import os
import time
from collections.abc import Callable, Collection

import msgspec

from qworker.engine.options import WorkOptions
from qworker.engine.protocol import Message, Reason, Stop
from qworker.engine.worker.clock import RedisClock
from qworker.engine.worker.deadlines import Enforcer
from qworker.engine.worker.processes import Guard, Interpreter, RunnerProcess
from qworker.engine.worker.reconcile import reconcile
from qworker.engine.worker.relay import Relay
from qworker.store.format.workers import RunnerInfo
from qworker.store.operations.leases import Blame, Closing
from qworker.store.operations.remains import Remains
from qworker.util.text import plural, printable

_LONGEST_RESPAWN_DELAY = 30


class Pool:
    def __init__(
        self,
        options: WorkOptions,
        clock: RedisClock,
        relay: Relay,
        deliver: Callable[[RunnerProcess, Message], None],
    ) -> None:
        self._options, self._clock, self._deliver = options, clock, deliver
        self._relay = relay
        self._interpreter = Interpreter(options.directory)
        self._guard = Guard()
        self._enforcers: dict[RunnerProcess, Enforcer] = {}
        self._next_spawn = self._respawn_delay = 0.0
        self._suspects: dict[str, None] = {}  # in the order in which they were set aside
        self._last_renewal = time.monotonic()
        self.generation = 0
        self.rolling: str | None = None  # Redis's generation, once it has changed

    @property
    def runners(self) -> list[RunnerProcess]:
        return list(self._enforcers)

    @property
    def is_idle(self) -> bool:
        """Whether every runner has found its queues empty."""
        are_idle = all(runner.was_idle and not runner.is_busy for runner in self.runners)
        return bool(self.runners) and are_idle and not self._suspects

    @property
    def room(self) -> int:
        """How many more runners may start. Those that are leaving must not pile up."""
        present = sum(runner.generation == self.generation for runner in self.runners)
        return max(2 * self._options.processes[1] - present, 0)

    @property
    def regulars(self) -> list[RunnerProcess]:
        return [runner for runner in self._enforcers if not runner.is_solo]

    def renew_generation(self) -> None:
        """A generation is the runners that were started for one version of the code."""
        self.generation += 1
        self._next_spawn = self._respawn_delay = 0

    def reconcile(self, count: int) -> bool:
        """Returns whether there is a runner that takes jobs, or room for one."""
        missing, surplus = reconcile(self.regulars, self.generation, count)
        surplus += [
            r
            for r in self.runners
            if r.is_solo and r.generation != self.generation and not r.is_retiring
        ]
        for runner in surplus:
            self.retire(
                runner,
                "scale-down" if runner.generation == self.generation else Reason.RESTART,
            )
        for _ in range(min(missing, self.room) if time.monotonic() >= self._next_spawn else 0):
            self.spawn([])
        return self.room > 0 or not all(r.is_retiring for r in self.regulars)

    def spawn(self, follow: list[str], *, is_solo: bool = False) -> None:
        options = (
            msgspec.structs.replace(self._options, concurrency=1) if is_solo else self._options
        )
        runner = RunnerProcess(
            options, self._interpreter, self._relay, self.generation, self._deliver
        )
        runner.follow, runner.is_solo, runner.rolling = follow, is_solo, self.rolling
        self._enforcers[runner] = Enforcer(runner, options.memory_limit)
        self._guard.watch(runner, math.inf)

    def add_suspects(self, job_ids: list[str]) -> None:
        self._suspects |= dict.fromkeys(job_ids)

    def isolate_suspects(self) -> None:
        """Starts a solo runner for them, beside the regular ones, unless there is one."""
        is_free = len(self.regulars) == len(self.runners) and self.room
        if self._suspects and is_free and time.monotonic() >= self._next_spawn:
            suspects, self._suspects = list(self._suspects), {}
            self.spawn(suspects, is_solo=True)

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
        self._guard.watch(runner, lease_end)

    def note_renewal(self) -> None:
        now = time.monotonic()
        # Beats are at most a second apart, unless Redis was away.
        seconds, self._last_renewal = min(now - self._last_renewal, 1.5), now
        for enforcer in self._enforcers.values():
            enforcer.note_time_with_redis(seconds)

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
                    self._guard.forget(runner)
                    dead.append(runner)

    def remove(self, runner: RunnerProcess) -> Remains:
        """Turns what a dead runner's board says into what Redis is to be told."""
        del self._enforcers[runner]
        reading, now, ended = runner.board.read(), runner.board.clock(), runner.take_settlements()
        # Unless qworker itself killed it, for a reason that it knows, one of its jobs may have.
        is_mystery = runner.is_over_memory or not runner.error
        begun = {
            job: Blame(due <= now, is_mystery or due <= now) for job, due in reading.begun.items()
        }
        begun |= dict.fromkeys(reading.ended.keys() - {each.job_id for each in ended}, Blame())
        error = f"its runner {runner.cause_of_death()}"
        if len(begun) > 1:
            error += f", with {plural(len(begun), 'job')} running in it"
        if runner.is_solo and runner.is_ready and reading.begun:
            self.add_suspects(runner.follow)
        return Remains(Closing(runner.lease, error, begun, runner.board.exchanges), ended)

    def rolling_of(self, runner: RunnerProcess | None = None) -> str:
        """The generation that it was started in; without one, that of a new runner."""
        rolling = runner.rolling if runner else self.rolling
        return self._clock.rolling if rolling is None else rolling

    def describe(self) -> list[RunnerInfo]:
        return [
            RunnerInfo(
                runner.lease,
                runner.pid,
                self._clock.time_of(runner.spawned),
                "retiring" if runner.is_retiring else "working" if runner.is_ready else "starting",
                printable(str(runner.directory)),
                runner.board.exchanges,
                self.rolling_of(runner),
                enforcer.stalled_for,
            )
            for runner, enforcer in self._enforcers.copy().items()
        ]

    def close(self) -> None:
        """The guard kills whatever is left."""
        self._guard.close()
