"""Plays producers, runners and operators against the real scripts, in any order."""

import contextlib
import itertools
import math
import random
import sys
from unittest import mock

import msgspec
import pytest
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from qworker.admin import control, failed, limits
from qworker.admin import jobs as views
from qworker.errors import QworkerError
from qworker.status import Failure, Status
from qworker.store.format.records import LARGE_PAYLOAD
from qworker.store.format.states import Attempt, Summary
from qworker.store.operations.deadlines import drop_expired
from qworker.store.operations.exchange import (
    MOST_SETTLED,
    Ahead,
    Exchange,
    Setback,
    Success,
    Terms,
    Verdict,
)
from qworker.store.operations.flows import WriteFlow, WriteVerdict
from qworker.store.operations.gates import TakeLock, Turn, Unlock
from qworker.store.operations.jobs import Advice, SaveCursor
from qworker.store.operations.leases import Beat, Blame, Closing, Enrolment
from qworker.store.operations.overrides import ListOverrides
from qworker.store.operations.queues import list_queues
from qworker.store.operations.recall import Recall
from qworker.store.operations.remains import Remains
from qworker.store.operations.server import ReadClock, Tidy, age_keys
from qworker.util import ids
from qworker.util.ids import new_id
from qworker.workflows import writer
from tests.properties import invariants
from tests.properties.snapshot import Snapshot
from tests.properties.world import (
    COSTLY,
    JOBS,
    QUEUES,
    RATE,
    SPAN,
    Ledger,
    Locker,
    Runner,
    app,
    gate_names,
    gates_of,
)
from tests.support.store import shift_clock

# All that an idle app keeps: its fencing token and counters.
LASTING_KEYS = {"control"}

_FOREVER = 10**12
_LARGE = "x" * LARGE_PAYLOAD
_WAITING = (Status.DELAYED, Status.READY, Status.BLOCKED)
_BEGUN = ("begun", "suspect")
_MARKS = ("claimed", "ended", "suspect", *_BEGUN)
_ENDINGS = ("succeed", "fail", "retry", "retry later", "release", "hold", "interrupt", "unknown")

picks = st.integers(0, 50)
keys = st.integers(0, 1)
queues = st.sampled_from(QUEUES)
endings = st.lists(st.sampled_from(("succeed", "fail", *_ENDINGS, "go on")), min_size=1, max_size=4)


def _calls(names):
    delays = st.sampled_from((0, 0, 0, SPAN))
    priorities = st.sampled_from((0, 0, 0, 0, 1, -1))
    expiries = st.sampled_from((None,) * 4 + (SPAN,))
    names = st.sampled_from(["plain"] * 6 + names)
    return st.tuples(names, keys, keys, queues, delays, priorities, expiries)


calls = _calls(list(JOBS))
_LINKS = [name for name in JOBS if "debounced" not in name]
links = _calls(_LINKS)


def _plans(members):
    kinds = st.sampled_from(("batch", "chain", "tolerant batch"))
    return st.tuples(kinds, st.lists(members, max_size=4))


plans = _plans(st.one_of(links, links, _plans(st.one_of(links, links, _plans(links)))))


class StoreMachine(RuleBasedStateMachine):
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
        kinds=st.lists(st.sampled_from(_LINKS), max_size=3),
    )
    def start_with_a_backlog(self, shapes, plan, kinds):
        """With `kinds`, most jobs of this run are of those few, so that they meet more often."""
        self.kinds = dict(zip(_LINKS[1:], itertools.cycle(kinds)))
        self.dispatch(shapes)
        self.dispatch_workflow(plan)

    # Producers.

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
                app.batch_handle(_chosen(running, pick)).add([self.build(member)])

    def build(self, shape):
        if len(shape) > 2:
            name, key, other, *route = shape
            options = dict(zip(("queue", "delay", "priority", "expires"), route, strict=False))
            job = JOBS[self.kinds.get(name, name)]
            return job.using(**options).call(key, other, _LARGE * key * other)
        kind, members = shape[0], [self.build(member) for member in shape[1]]
        if kind == "chain":
            return app.chain(*members, catch=self.callback())
        return self.batch(members, allow_failures=kind != "batch")

    def batch(self, members, **options):
        then, catch = self.callback(), self.callback()
        return app.batch(
            members, then=then, catch=catch, finally_=self.callback("unique"), **options
        )

    def callback(self, name="plain"):
        return JOBS[name].using(queue="b").call(0, 0, _LARGE * (len(self.ledger.flows) % 3 == 1))

    def watching_writes(self):
        send = app.store.call

        def call(request):
            reply = send(request)
            if isinstance(request, WriteFlow) and reply.verdict is WriteVerdict.OK:
                self.ledger.note_steps(request.part.steps)
            return reply

        return mock.patch.object(app.store, "call", call)

    # Runners.

    @rule(pick=picks, ends=endings, want=st.integers(0, 8), only=st.none() | queues)
    def exchange(self, pick, ends, want, only):
        self.settle_and_claim(self.runner(pick), ends, want, Terms(only and [only]))

    @rule(pick=picks, ends=endings, want=st.integers(1, 4), first=queues)
    def exchange_with_one_queue_first(self, pick, ends, want, first):
        self.settle_and_claim(self.runner(pick), ends, want, Terms(first=[first]))

    @rule(pick=picks, ends=endings, rounds=st.integers(1, 4))
    def work(self, pick, ends, rounds):
        for _ in range(rounds):
            self.exchange(pick, ends, 6, None)
            self.check()

    @rule(pick=picks, ends=endings, want=st.integers(0, 2), count=st.integers(1, 6))
    def claim_ahead(self, pick, ends, want, count):
        ahead = Ahead(count, 4, {name: len(name) // 5 for name in JOBS if name != "rate"})
        self.settle_and_claim(self.runner(pick), ends, want, Terms(), ahead)

    @rule(pick=picks, marks=st.lists(st.sampled_from(_MARKS), min_size=1, max_size=4))
    def recall(self, pick, marks):
        """The runner has a claim on its way, and later settles the same runs itself."""
        runner = self.runner(pick)
        marked = dict(zip(runner.jobs, itertools.cycle(marks)))
        unbegun = [job for job, mark in marked.items() if mark == "claimed"]
        ended = [j for j, m in marked.items() if m == "ended" and not _is_special(runner.jobs[j])]
        states = dict(runner.jobs)
        ended = self.end_runs(runner, ended[:MOST_SETTLED], ["succeed"])
        kept = list(marked.keys() - unbegun)
        recall = Recall(runner.lease, runner.recalls + 1, runner.number, kept, ended)
        self.call(recall)
        self.note_settled(ended, states)
        self.refund(runner, unbegun)
        self.check()

        runner.number, runner.last_exchange = runner.number + 1, None
        late = Exchange(runner.lease, runner.number, 5, recalls=runner.recalls)
        assert self.call(late).claims == []
        runner.recalls += 1
        again = [*ended, *(Setback(job, "interrupt", refund=True) for job in unbegun)]
        runner.number += 1
        reply = self.call(
            Exchange(runner.lease, runner.number, 0, None, again, recalls=runner.recalls)
        )
        assert {note.id for note in reply.notes if note.became == "refused"} == set(unbegun)
        self.exchange(pick, ["go on"], 2, None)
        # A copy that arrives late must take nothing.
        self.call(recall)

    @rule(pick=picks, job=picks)
    def claim_out_of_turn(self, pick, job):
        terms = Terms(["none"], [self.job(job)])
        self.settle_and_claim(self.runner(pick), ["go on"], 1, terms)

    @rule(pick=picks)
    def resend_exchange_late(self, pick):
        runner = self.runner(pick)
        if not runner.last_exchange:
            return
        request, claimed = runner.last_exchange
        self.look()
        before = self.store.keys
        assert [c.job_id for c in self.call(request).claims] == [c.job_id for c in claimed]
        earlier = msgspec.structs.replace(request, number=request.number - 1)
        assert self.call(earlier).claims == [] or request.number == 1
        self.look()
        assert all(self.store[key] == before.get(key, {}) for key in ("jobs", "states", "counts"))

    @rule(pick=picks, job=picks)
    def checkpoint(self, pick, job):
        runner = self.runner(pick)
        job = _chosen(runner.jobs, job) or self.job(job)
        reply = self.call(SaveCursor(job, runner.lease, b"1"))
        assert (reply is Advice.STOP_AS_LOST) == (job not in runner.jobs)

    @rule(
        pick=picks,
        marks=st.lists(st.sampled_from(_MARKS), min_size=1, max_size=4),
        end=st.sampled_from(_ENDINGS),
    )
    def kill_runner(self, pick, marks, end):
        """Its worker acts on the board, where each job has one of the marks."""
        runner = self.runner(pick)
        marked = dict(zip(runner.jobs, itertools.cycle(marks)))
        begun = {j: Blame(is_suspect=m == "suspect") for j, m in marked.items() if m in _BEGUN}
        unbegun = [j for j, m in marked.items() if m == "claimed"]
        states = dict(runner.jobs)
        ended = self.end_runs(runner, [j for j, m in marked.items() if m == "ended"], [end])
        remains = Remains(Closing(runner.lease, "killed", begun, runner.number), ended)
        app.store.run(remains.settle())
        self.note_settled(ended, states)
        self.beat(close=[remains.closing])
        self.refund(runner, unbegun)
        self.bury(runner)

    def refund(self, runner, jobs):
        for job in jobs:
            if not (state := runner.jobs.pop(job)).crash:
                self.ledger.spent[job] -= 1
                for gate in gates_of(state):
                    if gate.per:
                        self.ledger.starts[gate.name].remove((state.started, gate.cost or 1))

    @rule(pick=picks)
    def fall_silent_or_come_back(self, pick):
        runner = self.runner(pick)
        runner.is_silent = not runner.is_silent
        self.beat(open=[runner.lease], term=0 if runner.is_silent else _FOREVER)
        self.beat()
        self.travel_by(0)

    @rule()
    def reclaim(self):
        while self.call(Tidy(reclaims=True)).has_more:
            pass
        for runner in [runner for runner in self.ledger.runners if runner.is_silent]:
            self.bury(runner)

    def runner(self, pick):
        return _chosen(self.ledger.runners, pick)

    def job(self, pick):
        jobs = self.store.jobs
        # A hook's id comes from the clock, so it would not sort alike in every run.
        order = sorted(jobs, key=lambda job: (jobs[job].spec and jobs[job].spec.hook) or job)
        return _chosen(order, pick) or "none"

    def beat(self, term=_FOREVER, **fields):
        while self.call(Beat(worker="worker", term=term, isolates=True, **fields)).is_closing:
            pass

    def start_runner(self):
        self.ledger.runners.append(Runner(new_id()))
        self.beat(open=[self.ledger.runners[-1].lease])

    def bury(self, runner):
        """What a dead runner still sends must change nothing."""
        self.ledger.runners.remove(runner)
        late = [_settlement(job, None, "succeed") for job in runner.jobs]
        reply = self.call(Exchange(runner.lease, runner.number + 1, 1, None, late))
        assert reply.verdict is Verdict.LOST
        self.start_runner()

    def end_runs(self, runner, jobs, ends):
        ledger, settlements = self.ledger, []
        for job, ending in zip(jobs, itertools.cycle(ends)):
            state = runner.jobs[job]
            if state.crash and ending not in ("fail", "unknown"):
                ending = "retry"
            settlements.append(_settlement(job, state, ending))
            del runner.jobs[job]
            if ending == "succeed":
                ledger.succeeded.add(job)
            elif ending in ("release", "hold", "interrupt", "unknown") and not state.crash:
                ledger.spent[job] -= 1
        return settlements

    def settle_and_claim(self, runner, ends, want, terms, ahead=None):
        ledger, paired = self.ledger, zip(runner.jobs, itertools.cycle(ends))
        ending = {job: end for job, end in paired if end != "go on"}
        states, before = dict(runner.jobs), self.store
        settlements = self.end_runs(runner, ending, ending.values())
        runner.number += 1
        request = Exchange(runner.lease, runner.number, want, terms, settlements)
        request.ahead, request.recalls = ahead, runner.recalls
        reply = self.call(request)
        verdict, claimed = reply.verdict, reply.claims
        runner.last_exchange = request, claimed
        self.note_settled(settlements, states)
        assert len(claimed) <= (0 if runner.is_silent else want + (ahead.count if ahead else 0))
        for claim in claimed[want:]:
            spec = claim.state.spec
            assert claim.state.attempts == 1 and claim.record.name in ahead.kinds
            assert not (claim.state.crash or (spec and (spec.gates or spec.unique or spec.flow)))
            assert not (claim.state.expires or (spec and (spec.hook or spec.fair or spec.ordered)))
        for each in reply.notes:
            assert each.became != "refused"
            ledger.hooks |= {each.hook} - {None}
        settled = {each.job_id for each in settlements}
        ledger.lockers = {
            h: lock for h, lock in ledger.lockers.items() if lock.owner not in settled
        }
        self.look()
        for claim in claimed:
            self.note_start(runner, claim.job_id, claim.state)
        if not (terms.follow or terms.suspect):
            invariants.none_was_passed_over(before, self.store, [each.state for each in claimed])
        if reply.suspects or terms.suspect:
            # The same lease plays the solo runner, at once.
            for job in reply.suspects:
                self.settle_and_claim(runner, ["go on"], 1, Terms(suspect=job))
            self.asleep_until = 0
            return verdict
        is_idle = verdict is Verdict.OK and len(claimed) < want
        if is_idle:
            until = reply.next_work
            for queue, moment in invariants.next_work(self.store, ledger).items():
                assert queue not in (terms.queues or QUEUES) or until < moment + 2, "work is left"
        if not terms.queues and (is_idle or verdict is Verdict.MORE):
            self.asleep_until = until if is_idle else 0
        return verdict

    def note_settled(self, settlements, states):
        """Successes are settled first. Only the store knows at which millisecond."""
        ledger, store = self.ledger, Snapshot(self.redis, app.name, self.clock_offset)
        for each in sorted(settlements, key=lambda each: isinstance(each, Setback)):
            state = states[each.job_id]
            for gate in (gate for gate in gates_of(state) if gate.breaker):
                if isinstance(each, Success) and ledger.is_probe(gate, state):
                    ledger.open_breakers.remove(gate.name)
                elif isinstance(each, Setback) and each.breakers:
                    tripped = int(store[gate.name].get("tripped", 0))
                    ledger.note_error(
                        gate, state, tripped if tripped >= self.store.now else store.now
                    )
            unique = state.spec and state.spec.unique
            if isinstance(each, Success) and unique and unique.keep:
                ledger.kept[unique.key] = store.now + unique.keep
        tripped = {name for name, fields in store.under("breaker:").items() if "cools" in fields}
        assert {f"breaker:{name}" for name in tripped} == ledger.open_breakers

    def note_start(self, runner, job, state):
        ledger, now = self.ledger, state.started
        assert not any(job in each.jobs for each in ledger.runners), "it runs twice at once"
        assert job not in ledger.succeeded
        if not state.crash:
            assert job not in ledger.cancelled, "it starts after it was cancelled"
            ledger.spent[job] += 1
            assert not state.expires or now < state.expires, "it starts after it has expired"
            for gate in gates_of(state):
                self.note_passing(gate, now)
            running = [each.spec for each in ledger.running().values() if each.spec]
            if unique := state.spec and state.spec.unique:
                assert unique not in [spec.unique for spec in running]
                assert ledger.kept.get(unique.key, 0) < now + 50, "its key is still kept"
            if key := state.spec and state.spec.ordered:
                assert key not in [spec.ordered for spec in running], "they run side by side"
                invariants.none_is_ahead_of(job, self.store, ledger)
        assert state.attempts == ledger.spent[job] or (state.spec and state.spec.flow)
        runner.jobs[job] = state

    def note_passing(self, gate, now):
        ledger, count = self.ledger, self.ledger.count_of(gate, now)
        assert count, "it starts though its key is held"
        if gate.per:
            assert ledger.spent_in_window(gate, now) + (gate.cost or 1) <= count
            ledger.starts[gate.name].append((now, gate.cost or 1))
        elif not gate.breaker:
            assert len(ledger.holders(gate.name)) < count
        elif gate.name in ledger.open_breakers:
            assert now >= ledger.tripped[gate.name] + gate.breaker.cooldown
            others = (s for s in ledger.running().values() if gate.name in gate_names(s))
            assert not any(ledger.is_probe(gate, state) for state in others), "two probes"

    # Locks and limits outside the queue.

    @rule(key=keys, pick=picks, task=st.none() | keys)
    def lock(self, key, pick, task):
        """With a `task`, from that one of a running job's two."""
        self.reclaim()
        running, lease = self.ledger.running(), new_id()
        holder, locker = f"{new_id()}.{task}", Locker(lease, lease, f"lock:m{key}", task)
        if task is not None and running:
            locker.owner = _chosen(running, pick)
            locker.lease = running[locker.owner].lease
        reply = self.call(
            TakeLock(Enrolment(locker.owner, locker.lease, _FOREVER), holder, f"m{key}")
        )
        self.look()
        inside = [x for x in self.ledger.lockers.values() if x.token and x.gate == locker.gate]
        is_free = self.ledger.holders(locker.gate) <= {locker.owner}
        is_free &= all(each.task == task for each in inside)
        assert reply.turn is (Turn.HELD if is_free else Turn.WAITING)
        self.ledger.lockers[holder] = locker
        if is_free and inside:
            locker.token = reply.token
        elif is_free:
            self.note_grant(locker, reply.token)

    @rule(pick=picks)
    def unlock(self, pick):
        if not (holder := _chosen(self.ledger.lockers, pick)):
            return
        locker = self.ledger.lockers.pop(holder)
        assert self.call(Unlock(locker.owner, locker.lease, holder)) == bool(locker.token)

    def note_grant(self, locker, token):
        assert token > self.ledger.last_token.get(locker.gate, 0)
        locker.token = self.ledger.last_token[locker.gate] = token

    @rule(limit=st.sampled_from((RATE, COSTLY)), key=keys, other=keys)
    def attempt(self, limit, key, other):
        gate = limit.gate({"key": key, "other": other})
        if app.attempt(limit, key=key, other=other):
            self.look()
            self.note_passing(gate, max(self.store[f"window:{gate.name}"].values()))

    # Operators.

    @rule(
        key=st.sampled_from(("m0", "r0", "c", "b0")),
        count=st.sampled_from((None, 0, 1, 3, 9)),
        span=st.sampled_from((None, SPAN)),
    )
    def override(self, key, count, span):
        if count is None:
            limits.reset(app.store, key, "all")
            self.ledger.overrides.pop(key, None)
        else:
            limits.override(app.store, key, "all", count, span)
            ends = [each.ends for each in self.call(ListOverrides()) if each.key == key]
            self.ledger.overrides[key] = count, ends[0] or math.inf

    @rule()
    def drop_expired(self):
        while (expired := app.store.run(drop_expired())).notes or expired.has_more:
            self.ledger.hooks |= {note.hook for note in expired.notes}
        before = self.store
        self.look()
        for job, state in self.store.jobs.items():
            is_left = state.status in ("running", "failed") or state.crash
            is_due = before["deadlines"].get(job, math.inf) <= before.now
            assert is_left or not is_due, "an expired job still waits"

    @rule(pick=picks)
    def look_at_jobs(self, pick):
        """Looking must harm nothing, and must find every job where the counts have it."""
        assert len(views.describe(app.store, self.store.jobs)) == len(self.store.jobs)
        queue = _chosen(QUEUES, pick)
        pages = [views.page(app.store, status, queue, limit=2000) for status in _WAITING]
        waiting = {j for j in self.store.having(*_WAITING) if self.store.jobs[j].queue == queue}
        assert {view.id for page in pages for view in page.jobs} == waiting

    @rule(pick=picks)
    def cancel_job(self, pick):
        job = self.job(pick)
        was_pending = job in self.store.having(*invariants.PENDING)
        assert app.handle(job).cancel() == was_pending
        self.ledger.cancelled |= {job} if was_pending else set()

    @rule(pick=picks)
    def cancel_workflow(self, pick):
        control.cancel(app.store, _chosen(self.ledger.flows, pick) or "none")

    @rule(queue=queues)
    def clear(self, queue):
        sum(control.clear(app.store, queue))
        self.travel_by(0)

    @rule(queue=st.none() | queues, span=st.sampled_from((None, SPAN, SPAN)))
    def pause_or_resume(self, queue, span):
        if self.store["paused"]:
            control.resume(app.store, queue)
        else:
            control.pause(app.store, queue, span)

    @rule(pick=st.none() | picks)
    def retry_failed(self, pick):
        ids = self.failed_jobs(pick)
        tally = failed.retry(app.store, [ids])
        expired = {job for job in ids if 0 < self.store.jobs[job].expires <= self.store.now}
        assert tally.expired == len(expired)
        assert tally.retried + len(tally.duplicates) + tally.expired == len(ids)
        for job in set(ids) - tally.duplicates.keys() - expired:
            del self.ledger.spent[job]
            self.ledger.passed.add(job)

    @rule(pick=st.none() | picks)
    def forget_failed(self, pick):
        ids = self.failed_jobs(pick)
        assert failed.forget(app.store, [ids]) == len(ids)
        self.ledger.forgotten |= set(ids)

    def failed_jobs(self, pick):
        ids = sorted(self.store.having("failed"))
        return ids if pick is None or not ids else [_chosen(ids, pick)]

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
        control.resume(app.store, None)
        for key in list(self.ledger.overrides):
            self.override(key, None, None)
        while self.store.jobs:
            before = self.store["jobs"], self.store["states"]
            self.exchange(0, ["succeed"], 0, None)
            self.exchange(1, ["succeed"], 500, None)
            control.finish_workflows(app.store)
            if self.store["failed"] and not self.store.having("ready", "delayed", "running"):
                self.forget_failed(None)
            self.look()
            if before == (self.store["jobs"], self.store["states"]):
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
        control.finish_workflows(app.store)
        app.store.run(age_keys(self.clock_offset))
        self.look()
        assert self.store.keys.keys() - LASTING_KEYS == set()


def _is_special(state):
    """Whether its ending could be other than a small success."""
    return state.crash or (state.spec and state.spec.link)


def _chosen(options, pick):
    return list(options)[pick % len(options)] if options else None


def _settlement(job, state, ending):
    if ending == "succeed":
        is_link = bool(state and state.spec and state.spec.link)
        result = f'"{_LARGE}"'.encode() if is_link and job < "8" else b"null"
        return Success(
            job,
            600_000,
            Summary(Status.SUCCEEDED, "a", "plain", 1, 0, 0, False, result).encode(),
            is_link,
        )
    delay = SPAN * 1000 if ending in ("retry later", "hold") else 0
    action = {"retry later": "retry", "hold": "release"}.get(ending, ending)
    attempt = None if action == "unknown" else Attempt(1, 0, 0, action)
    failure = Failure(job="job", cause="exception", error_type="Error", error="no")
    setback = Setback(job, action, delay, attempt, failure=failure)
    if ending == "hold" and (names := [g.name for g in gates_of(state) if "unique" not in g.name]):
        setback.hold = names[-1]
    if ending in ("fail", "retry", "retry later") and not state.crash:
        setback.breakers = [gate.name for gate in gates_of(state) if gate.breaker]
    if ending == "fail":
        setback.queue, setback.has_hook = state.queue, not state.subject
    return setback
