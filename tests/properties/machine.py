"""Plays producers, runners and operators against the real scripts, in any order."""

import itertools
import math
import random
import sys

import msgspec
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from qworker.admin import control
from qworker.store.operations.leases import Closing
from qworker.store.operations.queues import list_queues
from qworker.store.operations.server import ReadClock, Tidy, age_keys, tidy_up
from qworker.util import ids
from tests.properties import invariants
from tests.properties.callers import Callers
from tests.properties.choices import LINKS, calls, plans
from tests.properties.operators import Operators
from tests.properties.producers import Producers
from tests.properties.runners import Runners
from tests.properties.snapshot import Snapshot
from tests.properties.steps import Steps
from tests.properties.world import (
    SPAN,
    Ledger,
    app,
)
from tests.support.store import shift_clock

# All that an idle app keeps: its fencing token and counters.
LASTING_KEYS = {"control"}


class StoreMachine(Producers, Runners, Callers, Operators, Steps, RuleBasedStateMachine):
    def __init__(self, server, proxy):
        super().__init__()
        self.redis, self.ledger = server.client, Ledger()
        self.redis.flushall()
        ids.urandom = random.Random(0).randbytes
        app.store.use_url(proxy.url)
        self.clock_offset, self.lost_replies = 0, iter(())
        proxy.drops_reply_to = lambda _: next(self.lost_replies, False)
        # Until when a runner that found nothing to do would sleep.
        self.asleep_until = 0
        self.kinds = {}
        for _ in range(2):
            self.start_runner()
        self.look()

    def call(self, request):
        return app.store.call(request)

    def look(self):
        self.store = store = Snapshot(self.redis, app.name, self.clock_offset)
        ledger = self.ledger
        ledger.seen |= store.jobs.keys() | store.endings.keys()
        # Of the jobs that workflows admit between two looks, either may have come first.
        rank = len(ledger.arrivals)
        for job in itertools.chain(*store.under("ordered:").values()):
            ledger.arrivals.setdefault(job, rank)
        for job, state in store.jobs.items():
            if state.spec and state.spec.ordered:
                ledger.arrivals.setdefault(job, rank)
        for flow in store.flows:
            for job in store.unstarted(flow):
                del ledger.spent[job]
                ledger.passed |= {job} & ledger.seen
        for holder, locker in list(ledger.lockers.items()):
            if locker.owner not in {locker.lease, *ledger.running()}:
                del ledger.lockers[holder]
            elif not locker.token and (holding := store[f"gate:{locker.gate}"].get(holder)):
                self.note_grant(locker, msgspec.msgpack.decode(holding)["token"])

    @invariant()
    def check(self):
        self.look()
        for check in invariants.ALL:
            check(self.store, self.ledger)
        work = min(invariants.next_work(self.store, self.ledger).values(), default=math.inf)
        if self.store["wake:*"]:
            self.asleep_until = 0
        assert max(work, self.store.now) + 2 >= self.asleep_until, "an idle runner is not woken"
        invariants.counts_match(self.store, app.store.run(list_queues()).queues)

    @initialize(every=st.sampled_from((1000, 13, 5, 2)))
    def lose_replies(self, every):
        """The client then sends the request again, as it would in production."""
        self.lost_replies = (n % every == 0 for n in itertools.count(1))

    @initialize(
        shapes=st.lists(calls, min_size=3, max_size=8),
        plan=plans,
        kinds=st.lists(st.sampled_from(LINKS), max_size=3),
    )
    def start_with_a_backlog(self, shapes, plan, kinds):
        """With `kinds`, most jobs of this run are of those few, so that they meet more often."""
        self.kinds = dict(zip(LINKS[1:], itertools.cycle(kinds)))
        self.dispatch(shapes)
        self.dispatch_workflow(plan)

    # Time. All of it together stays below the ten minutes for which an ended chain is kept.

    @rule(span=st.sampled_from((0.7 * SPAN, 1.4 * SPAN)))
    def travel(self, span):
        if self.clock_offset < 4 * SPAN * 1000:
            self.travel_by(span)

    def travel_by(self, span):
        self.clock_offset += round(span * 1000)
        if span:
            shift_clock(app.store, round(span * 1000))
        # A lease or a delay that ends in this millisecond has then ended.
        began = self.call(ReadClock()).microseconds
        while self.call(ReadClock()).microseconds < began + 2000:
            pass

    def teardown(self):
        """Whatever happened, the app can be drained, and then shrinks to its lasting keys."""
        if sys.exception():
            return note(str(self.store))
        self.lost_replies = iter(())
        self.reclaim()
        self.look()
        while self.ledger.lockers:
            self.unlock(0)
            self.look()
        control.resume(app.store, None, lifts_all=True)
        for key in list(self.ledger.overrides):
            self.override(key, None, None)
        while self.store.jobs:
            before = self.store["jobs"], self.store["states"]
            self.exchange(0, ["succeed"], 0, None)
            self.exchange(1, ["succeed"], 500, None)
            app.store.run(tidy_up())
            if self.store["failed"] and not self.store.having("ready", "delayed", "running"):
                self.forget_failed(None)
            self.look()
            if before != (self.store["jobs"], self.store["states"]):
                continue
            if suspended := self.store.suspended():
                control.cancel(app.store, suspended[0])
                self.look()
            else:
                assert self.clock_offset < 500 * SPAN * 1000, f"stuck: {self.store.jobs}"
                self.travel_by(3.5 * SPAN)
        assert not [
            flow
            for flow, fields in self.store.flows.items()
            if fields["status"] in ("running", "held")
        ]
        self.exchange(0, ["succeed"], 1, None)
        self.beat(
            close=[Closing(runner.lease, "left", {}) for runner in self.ledger.runners],
            leaving=True,
        )
        self.travel_by(40 * 86400)
        self.call(Tidy(reclaims=True))
        app.store.run(list_queues())
        app.store.run(tidy_up())
        app.store.run(age_keys(self.clock_offset))
        self.look()
        assert self.store.keys.keys() - LASTING_KEYS == set()
