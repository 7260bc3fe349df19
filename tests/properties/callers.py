"""The state machine's steps that use locks and limits outside the queue."""

from hypothesis import strategies as st
from hypothesis.stateful import rule

from qworker.store.operations.gates import TakeLock, Turn, Unlock
from qworker.store.operations.leases import Enrolment
from qworker.util.ids import new_id
from tests.properties.choices import FOREVER, chosen, keys, picks
from tests.properties.world import (
    COSTLY,
    RATE,
    Locker,
    app,
)


class Callers:
    @rule(key=keys, pick=picks, task=st.none() | keys)
    def lock(self, key, pick, task):
        """With a `task`, from that one of a running job's two."""
        self.reclaim()
        running, lease = self.ledger.running(), new_id()
        holder, locker = f"{new_id()}.{task}", Locker(lease, lease, f"lock:m{key}", task)
        if task is not None and running:
            locker.owner = chosen(running, pick)
            locker.lease = running[locker.owner].lease
        reply = self.call(
            TakeLock(Enrolment(locker.owner, locker.lease, FOREVER), holder, f"m{key}")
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
        if not (holder := chosen(self.ledger.lockers, pick)):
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
