"""The order in which a runner tries its queues. With weights, each gets its share of the jobs."""

import random

from qworker.engine.options import Queues
from qworker.engine.runner.run import Run

_random = random.Random()


class QueueOrder:
    """Each weighted queue has a time for its next turn, and the earliest goes first. Every job that
    a queue is given puts that off by a random span, which is shorter the more the queue weighs."""

    def __init__(self, queues: Queues) -> None:
        self.names = list(queues.names)  # in their order for the next claim
        self._weights = dict(zip(queues.names, queues.weights or (), strict=False))
        self._turns = {name: _random.expovariate(each) for name, each in self._weights.items()}
        if self._turns:
            self.names.sort(key=self._turns.__getitem__)

    def note_claims(self, runs: list[Run]) -> None:
        turns, last = self._turns, runs[-1].state.queue
        if last not in turns:
            return
        now, count = turns[last], sum(run.state.queue == last for run in runs)
        # Those before it have run out of work, and must not save up turns.
        for name in self.names[: self.names.index(last)]:
            turns[name] = now + _random.expovariate(self._weights[name])
        turns[last] = now + _random.gammavariate(count, 1 / self._weights[last])
        self.names = sorted(turns, key=turns.__getitem__)
