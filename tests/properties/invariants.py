"""What must hold after every script. Each check takes a Snapshot and the machine's Ledger."""

import collections
import math
import re

import msgspec

from tests.properties.world import QUEUES, gate_names, gates_of, lane_of, priority_of

PENDING = ("delayed", "ready", "blocked", "running")


def each_job_has_one_state(store, ledger):
    assert store["states"].keys() <= store["jobs"].keys()
    places = collections.defaultdict(list)
    for queue in QUEUES:
        for job in store[f"blocked:{queue}"]:
            places[job].append("blocked")
        for lane, jobs in store.in_lanes("delayed", queue).items():
            assert {lane_of(store.jobs[job]) for job in jobs} == {lane}
            for job in jobs:
                places[job].append("delayed")
        for lane, jobs in store.in_lanes("ready", queue).items():
            for job in set(jobs) & set(store.having("ready")):
                state = store.jobs[job]
                places[job] += ["ready"] * ((state.queue, lane_of(state)) == (queue, lane))
    for runner in ledger.runners:
        for job in runner.jobs:
            places[job].append("running")
            assert store.jobs[job].lease == runner.lease
    for entry in store["failed"]:
        places[entry[16:36]].append("failed")
    assert places == {job: [state.status] for job, state in store.jobs.items()}
    in_lines = [job for line in store.under("line:").values() for job in line]
    followers = [job for jobs in store.under("ordered:").values() for job in list(jobs)[1:]]
    followers = [job for job in followers if job not in store["shelved"]]
    assert sorted(in_lines + followers + store.suspended()) == sorted(store.having("blocked"))
    assert not store.jobs.keys() & store.endings.keys()


def indexes_name_exactly_their_jobs(store, _):
    waiting = {job: store.jobs[job] for job in store.having("ready", "delayed")}
    for queue in QUEUES:
        ranked = {j: s.since for j, s in waiting.items() if s.queue == queue and lane_of(s)}
        assert store[f"ranked:{queue}"] == ranked
    assert store["deadlines"].keys() == {j for j in store.having(*PENDING) if store.jobs[j].expires}


def blocked_jobs_wait_at_their_own_gates(store, _):
    for line, jobs in store.under("line:").items():
        first, gate = next(iter(jobs)), store["lines"][line].decode().partition(" ")[2]
        assert gate in gate_names(store.jobs[first]) or store.wants_key(first)
    for queue in QUEUES:
        assert {saver["id"] for saver in store.savers(queue).values()} <= {*store.having("blocked")}


def each_ordered_key_has_one_head(store, ledger):
    """No key is stuck: its head is under way, or holds it on purpose after a failure."""
    expected = collections.defaultdict(set)
    for job, state in store.jobs.items():
        if state.spec and state.spec.ordered and (state.status != "failed" or state.spec.holds):
            expected[state.spec.ordered].add(job)
    unstarted = [entry for flow in store.flows for entry in store[f"flow:{flow}:held"]]
    shelved = {entry[:20]: entry for entry in unstarted if entry[:20] in store["shelved"]}
    assert shelved.keys() == store["shelved"].keys()
    for job, entry in shelved.items():
        for key in re.findall(r'"ordered":"(\w+)","holds":true', entry):
            expected[key].add(job)
    keys = store.under("ordered:")
    assert {key: set(jobs) for key, jobs in keys.items()} == expected
    assert store["ordered_keys"] == {key: len(jobs) for key, jobs in keys.items()}
    failures = (store.jobs[job].spec for job in store.having("failed"))
    assert store["ordered_holds"].keys() == {
        spec.ordered for spec in failures if spec and spec.holds
    }
    for jobs in keys.values():
        _, *followers = jobs
        assert [number == 0 for number in jobs.values()] == [True, *[False] * len(followers)]
        ranks = [ledger.arrivals[job] for job in followers]
        assert ranks == sorted(ranks)


def no_job_vanishes(store, ledger):
    unstarted = {job for flow in store.flows for job in store.unstarted(flow)}
    assert not unstarted & store.jobs.keys()
    visible = store.jobs.keys() | store.endings.keys() | ledger.forgotten
    members = {member for flow in ledger.flows.values() for member in flow.members}
    # A member that a failure put back is admitted anew, and may then be a duplicate.
    assert (ledger.accepted | ledger.seen | ledger.hooks) - members <= visible
    assert ledger.succeeded == {j for j, status in store.endings.items() if status == "succeeded"}
    assert not ledger.forgotten & store.jobs.keys()


def large_payloads_last_as_long_as_their_jobs(store, _):
    entries = [entry for flow in store.flows for entry in store[f"flow:{flow}:held"]]
    entries += [f[name] for f in store.flows.values() for name in ("then", "catch", "finally")]
    users = collections.Counter(re.findall(r'"payload":"(\w+)"', " ".join(entries)))
    users.update(job.spec.payload for job in store.jobs.values() if job.spec and job.spec.payload)
    passed_on = "".join(flow["previous"][:200] for flow in store.flows.values())
    users.update(re.findall(r" in:(\w+)\n", passed_on))
    for belongings in store.under("belongings:").values():
        users.update(name for name, field in belongings.items() if not field)
    # One that expires was sent with a request that Redis refused, or had already answered.
    kept = {name for name in store.under("payload:") if f"payload:{name}" not in store.expiring}
    assert kept == users.keys()
    sharers = {name: int(count) for name, count in store["payload_sharers"].items()}
    assert sharers == {name: count - 1 for name, count in users.items() if count > 1}


def no_wake_up_is_lost(store, ledger):
    """A suspended job has no wait that has ended, and each child's end is in its parent's step."""
    timed = {job for job in store.suspended() if any(ledger.waits[job].values())}
    assert store["timeouts"].keys() == timed
    for job, state in store.jobs.items():
        steps = store.steps(job)
        assert state.has_steps == bool(steps)
        for field in ledger.waits[job] if state.is_suspended else ():
            assert not steps[field].status, "it sleeps through its signal, or its child's end"
        for step in (step for step in steps.values() if step.child):
            flow, child = store.flows.get(step.child), store.jobs.get(step.child)
            is_live = flow["status"] == "running" if flow else child and child.status != "failed"
            assert step.status == "succeeded" or bool(is_live) == (not step.status)


def counts_match(store, queues):
    """`queues` are those that `list_queues` gives."""
    expected = collections.Counter()
    for state in store.jobs.values():
        is_waiting = state.status in ("delayed", "ready")
        expected[state.queue, "waiting" if is_waiting else state.status] += 1
    reported = collections.Counter()
    for name, delayed, ready, blocked, running, failed, *_ in map(msgspec.structs.astuple, queues):
        assert min(delayed, ready, blocked, running, failed) >= 0
        sizes = {"waiting": delayed + ready, "blocked": blocked, "running": running}
        for status, size in (sizes | {"failed": failed}).items():
            reported[name, status] = size
    assert +reported == expected
    assert sum(map(int, store["failed:groups"].values())) == len(store["failed"])
    messages = store.under("failed:messages:").values()
    assert sum(sum(each.values()) for each in messages) == len(store["failed"])
    assert sorted(entry[-20:] for entry in store["failed:alike"]) == sorted(store.having("failed"))


def each_holder_has_a_lease(store, ledger):
    expected = collections.defaultdict(set)
    for job, state in ledger.running().items():
        for gate in gates_of(state):
            if not gate.per and (not gate.breaker or ledger.is_probe(gate, state)):
                expected[gate.name].add(job)
    for holder, locker in ledger.lockers.items():
        if locker.token:
            expected[locker.gate].add(holder)
    gates = store.under("gate:")
    assert {name: set(holders) for name, holders in gates.items()} == expected
    assert {runner.lease for runner in ledger.runners} <= store["leases"].keys()
    assert store["leases"].keys() == store.under("lease:").keys()
    for locker in ledger.lockers.values():
        assert locker.lease in store["leases"]
        assert locker.token or locker.gate in gates, "a caller waits for a free lock"
    inside = {(x.gate, x.owner, x.task) for x in ledger.lockers.values() if x.token}
    assert len(inside) == len({gate for gate, *_ in inside}), "two tasks are inside one lock"


def unique_keys_name_pending_jobs(store, _):
    for key in store["unique"]:
        job, _ = _key_entry(store, key)
        assert store.jobs[job].status in PENDING and store.jobs[job].spec.unique.key == key
    admitted = collections.Counter(
        unique.key
        for job in store.having(*PENDING)
        if (unique := store.jobs[job].spec and store.jobs[job].spec.unique)
        and not (unique.ttl or unique.until_started or store.wants_key(job))
    )
    assert max(admitted.values(), default=1) == 1
    assert admitted.keys() <= store["unique"].keys()


def workflow_counts_are_exact(store, ledger):
    for flow, fields in store.flows.items():
        if fields["duplicate"]:
            continue
        members, unstarted = ledger.flows[flow].members, store.unstarted(flow)
        started = {m: _fate(store, ledger, m) for m in set(members) - set(unstarted)}
        fates = collections.Counter(started.values())
        live = {member for member, fate in started.items() if fate == "live"}
        counts = {n: int(fields[n] or 0) for n in ("succeeded", "failed", "cancelled", "dropped")}
        assert len(set(unstarted)) == len(unstarted)
        assert set(store[f"flow:{flow}:live"]) == live
        assert int(fields["total"]) == sum(counts.values()) + len(live) + len(unstarted)
        for name in ("succeeded", "failed", "dropped"):
            assert counts[name] == fates[name], name
        assert counts["cancelled"] <= fates["cancelled"] + fates[None]
        if fields["kind"] == "chain":
            assert len(live) <= 1
        if fields["status"] != "running":
            assert not live
        elif not store["agenda"]:
            assert live or not fields["sealed"], "a workflow runs with nothing under way"


def callbacks_follow_their_workflow(store, ledger):
    for flow, fields in store.flows.items():
        fired = {name for name, job in ledger.flows[flow].callbacks.items() if job in ledger.seen}
        for name in fired:
            assert not fields[name], "a callback that was queued could be queued again"
        if fields["kind"] == "batch":
            assert ("then" in fired) == (fields["status"] == "succeeded")
            assert "finally" in fired or not fields["ended"]
        if fields["status"] == "failed":
            assert "catch" in fired
        if fields["status"] == "held":
            assert not fired


def none_is_ahead_of(job, store, ledger):
    """For an ordered job that starts."""
    key, rank = store.jobs[job].spec.ordered, ledger.arrivals[job]
    for other, state in store.jobs.items():
        if state.spec and state.spec.ordered == key and ledger.arrivals[other] < rank:
            is_given_up = state.status == "failed" and not state.spec.holds
            has_come_back = other in ledger.passed and not state.spec.holds
            assert is_given_up or (has_come_back and job in ledger.begun), "it runs out of order"


def none_was_passed_over(before, after, claimed):
    """A job that was ready, and still is, has no higher priority than one that was claimed."""
    for job in set(before.having("ready")) & set(after.having("ready")):
        state = after.jobs[job]
        rivals = (priority_of(each) for each in claimed if each.queue == state.queue)
        assert priority_of(state) <= min(rivals, default=math.inf) or state != before.jobs[job]


def work_is_advertised(store, ledger):
    """No waiter sits behind a free gate: a claim looks only at the queues that are marked."""
    for queue, moment in next_work(store, ledger).items():
        assert store["active"].get(queue, math.inf) / 1000 < max(moment, store.now) + 2, queue


def next_work(store, ledger):
    """When each queue can next start a job, unless a job ends before that."""
    moments, firsts = {}, _first_in_line(store)
    for job in store.having("delayed", "ready", "blocked"):
        state = store.jobs[job]
        moment = state.since if state.status == "delayed" else 0
        if state.status == "blocked":
            moment = _unblocked_at(store, ledger, job) if job in firsts else math.inf
        for pause in (store["paused"].get(name) for name in (state.queue, "*")):
            moment = max(moment, (int(pause) or math.inf) if pause else 0)
        if moment < moments.get(state.queue, math.inf):
            moments[state.queue] = moment
    return moments


def _first_in_line(store):
    """The blocked jobs that wait for no other. Behind a costly job, even one that fits does."""
    jobs = {job: line for line, jobs in store.under("line:").items() for job in jobs}
    at_stop = collections.defaultdict(list)
    for job, line in jobs.items():
        at_stop[store.jobs[job].queue, store["lines"][line]].append(job)
    return {
        job
        for (_, stop), waiting in at_stop.items()
        for job in waiting
        if len({_cost_at(stop.decode(), store.jobs[each]) for each in waiting}) == 1
    }


def _cost_at(stop, state):
    return next((gate.cost or 1 for gate in gates_of(state) if _stop_of(gate) == stop), 1)


def _stop_of(gate):
    return f"{gate.count} {gate.name}"


def _unblocked_at(store, ledger, job):
    state, moments = store.jobs[job], [0]
    if store.wants_key(job):
        key = state.spec.unique.key
        if key in store["unique"]:
            owner, lapses = _key_entry(store, key)
            is_following = any(owner in list(jobs)[1:] for jobs in store.under("ordered:").values())
            moments.append(0 if is_following else lapses or math.inf)
    for name in gate_names(state):
        kind, *_, key = name.split(":")
        moments.append(store["holds"].get(f"{kind}:{key}", 0))
    for gate in gates_of(state):
        saver = store.savers(state.queue).get(gate.name)
        if saver and saver["id"] != job and saver["stop"] != _stop_of(gate):
            moments.append(saver["ends"])
        moments.append(_room_at(store, ledger, gate, ledger.count_of(gate, store.now)))
        if ledger.count_of(gate, store.now) != gate.count:
            ends = ledger.overrides[gate.name.rpartition(":")[2]][1]
            if moments[-1] >= ends:
                moments[-1] = max(ends, _room_at(store, ledger, gate, gate.count))
    return max(moments)


def _room_at(store, ledger, gate, count):
    holders, room = len(store[f"gate:{gate.name}"]), count - (gate.cost or 1)
    if room < 0:
        return math.inf
    if gate.breaker:
        if gate.name not in ledger.open_breakers:
            return 0
        return math.inf if holders else ledger.tripped[gate.name] + gate.breaker.cooldown
    if not gate.per:
        return math.inf if holders >= count else 0
    for moment, cost in sorted(ledger.starts[gate.name], reverse=True):
        if (room := room - cost) < 0:
            return moment + gate.per + 1
    return 0


def _key_entry(store, key):
    job, lapses, _ = msgspec.msgpack.decode(b"\x93" + store["unique"][key])
    return job, lapses


def _fate(store, ledger, member):
    if member in ledger.flows:
        # A duplicate chain expires at once.
        fields = store.flows.get(member, {"reported": "duplicate"})
        if not fields["reported"]:
            return "live" if fields["status"] == "running" else None
        return {"forgotten": "failed", "shelved": None}.get(fields["reported"], fields["reported"])
    if member in store.jobs:
        return "failed" if store.jobs[member].status == "failed" else "live"
    return "failed" if member in ledger.forgotten else store.endings.get(member)


ALL = (
    each_job_has_one_state,
    indexes_name_exactly_their_jobs,
    blocked_jobs_wait_at_their_own_gates,
    each_ordered_key_has_one_head,
    no_job_vanishes,
    large_payloads_last_as_long_as_their_jobs,
    each_holder_has_a_lease,
    unique_keys_name_pending_jobs,
    workflow_counts_are_exact,
    callbacks_follow_their_workflow,
    work_is_advertised,
    no_wake_up_is_lost,
)
