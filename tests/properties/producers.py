"""The state machine's steps that dispatch jobs and workflows."""

import contextlib
from unittest import mock

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import rule

from qworker.errors import QworkerError
from qworker.store.operations.flows import WriteFlow, WriteVerdict
from qworker.workflows import writer
from tests.properties.choices import (
    LARGE,
    calls,
    chosen,
    endings,
    keys,
    links,
    picks,
    plans,
)
from tests.properties.world import (
    JOBS,
    app,
)


class Producers:
    @rule(shapes=st.lists(calls, min_size=1, max_size=5))
    def dispatch(self, shapes):
        handles = app.dispatch_many(map(self.build, shapes))
        self.ledger.accepted |= {handle.id for handle in handles}
        for handle in handles:
            self.ledger.arrivals.setdefault(handle.id, len(self.ledger.arrivals))

    @rule(shape=calls, others=st.lists(st.tuples(keys, keys), min_size=2, max_size=6))
    def dispatch_alike(self, shape, others):
        """So that they meet at the same keys."""
        self.dispatch([(shape[0], *pair, *shape[3:]) for pair in others])

    @rule(plan=plans)
    def dispatch_workflow(self, plan):
        with self.watching_writes():
            self.build(plan).dispatch()

    @rule(members=st.lists(links | plans, max_size=5), ends=endings, raises=st.booleans())
    def stream_batch(self, members, ends, raises):
        """Runners work on its first parts while the producer still writes."""

        def produce():
            for member in members:
                yield self.build(member)
                self.exchange(0, ends, 2, None)
            if raises:
                raise EOFError("the producer gave up")

        small_parts = mock.patch.object(writer, "CHUNK_JOBS", 2)
        with (
            self.watching_writes(),
            small_parts,
            pytest.raises(EOFError) if raises else contextlib.nullcontext(),
        ):
            self.batch(produce()).dispatch()

    @rule(member=links, size=st.sampled_from((5,) * 9 + (700,)))
    def dispatch_wide_batch(self, member, size):
        """More than one script has the budget for."""
        if len(self.ledger.seen) > 12:
            return
        with self.watching_writes():
            self.batch(
                [self.build(member), *[self.build(("plain", 0, 0, "a", 0))] * size]
            ).dispatch()

    @rule(pick=picks, member=links | plans)
    def add_member(self, pick, member):
        flows = self.store.flows
        running = [f for f in self.ledger.flows if f in flows and flows[f]["kind"] == "batch"]
        with self.watching_writes(), contextlib.suppress(QworkerError):
            if running:
                app.batch_handle(chosen(running, pick)).add([self.build(member)])

    def build(self, shape):
        if len(shape) > 2:
            name, key, other, *route = shape
            options = dict(zip(("queue", "delay", "priority", "expires"), route, strict=False))
            job = JOBS[self.kinds.get(name, name)]
            return job.using(**options).call(key, other, LARGE * key * other)
        kind, members = shape[0], [self.build(member) for member in shape[1]]
        if kind == "chain":
            return app.chain(*members, catch=self.callback())
        return self.batch(members, allow_failures=kind != "batch", collect=len(members) % 2 == 0)

    def batch(self, members, **options):
        then, catch = self.callback(), self.callback()
        return app.batch(
            members, then=then, catch=catch, finally_=self.callback("unique"), **options
        )

    def callback(self, name="plain"):
        return JOBS[name].using(queue="b").call(0, 0, LARGE * (len(self.ledger.flows) % 3 == 1))

    def watching_writes(self):
        send = app.store.call

        def call(request):
            reply = send(request)
            if isinstance(request, WriteFlow) and reply.verdict is WriteVerdict.OK:
                self.ledger.note_steps(request.part.steps)
            return reply

        return mock.patch.object(app.store, "call", call)
