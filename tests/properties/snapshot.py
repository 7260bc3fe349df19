"""Every key of one app at one moment, read behind qworker's back."""

import collections
import functools

import msgspec

from qworker.store.format.keys import namespace
from qworker.store.format.records import Spec
from qworker.store.format.states import State, Summary, decode_state
from qworker.store.format.steps import decode_step

_DUMP = """
local reads = {
  string = { 'GET' }, hash = { 'HGETALL' }, set = { 'SMEMBERS' },
  list = { 'LRANGE', 0, -1 }, zset = { 'ZRANGE', 0, -1, 'WITHSCORES' },
}
local dump = {}
for i, key in ipairs(redis.call('KEYS', '*')) do
  local kind = redis.call('TYPE', key).ok
  local value = redis.call(reads[kind][1], key, unpack(reads[kind], 2))
  dump[i] = { key, kind, value, redis.call('PTTL', key) }
end
return { redis.call('TIME'), dump }
"""
_READERS = {
    b"string": lambda value: value,
    b"list": lambda items: [item.decode() for item in items],
    b"set": lambda items: {item.decode() for item in items},
    b"hash": lambda flat: {k.decode(): v for k, v in zip(flat[::2], flat[1::2], strict=True)},
    b"zset": lambda flat: {
        k.decode(): float(v) for k, v in zip(flat[::2], flat[1::2], strict=True)
    },
}


class Snapshot:
    def __init__(self, client, app_name, clock_offset):
        (seconds, microseconds), dump = client.eval(_DUMP, 0)
        self.now = int(seconds) * 1000 + int(microseconds) // 1000 + clock_offset
        prefix = namespace(app_name)
        self.keys = {
            key.decode().removeprefix(prefix): _READERS[kind](value) for key, kind, value, _ in dump
        }
        self.expiring = {key.decode().removeprefix(prefix) for key, *_, ttl in dump if ttl >= 0}

    def __getitem__(self, key):
        return self.keys.get(key, {})

    def __str__(self):
        jobs = [f"{job} {state.status} {state.spec}" for job, state in self.jobs.items()]
        flows = [
            f"{flow} { ({name: value[:20] for name, value in fields.items() if value}) } "
            f"unstarted {self.unstarted(flow)[:9]} live {sorted(self[f'flow:{flow}:live'])[:9]}"
            for flow, fields in self.flows.items()
        ]
        return "\n".join([*jobs[:30], *flows])

    def under(self, prefix):
        return {k[len(prefix) :]: v for k, v in self.keys.items() if k.startswith(prefix)}

    @functools.cached_property
    def jobs(self):
        """The State of every job that is pending or failed."""
        states = self["states"]
        return {
            job: decode_state(states[job]) if job in states else _first_state(record)
            for job, record in self["jobs"].items()
        }

    @functools.cached_property
    def endings(self):
        return {job: Summary.decode(data).status for job, data in self.under("done:").items()}

    @functools.cached_property
    def flows(self):
        return {
            flow: collections.defaultdict(str, {k: v.decode() for k, v in fields.items()})
            for flow, fields in self.under("flow:").items()
            if ":" not in flow
        }

    def unstarted(self, flow):
        return [entry.partition(" ")[0] for entry in self[f"flow:{flow}:held"]]

    def in_lanes(self, kind, queue):
        """The jobs in each of the queue's ready lists or delayed sets, by lane."""
        return {
            lane: jobs for lane, jobs in self.under(f"{kind}:{queue}").items() if lane[:1] in "\t"
        }

    def savers(self, queue):
        return {gate: msgspec.msgpack.decode(v) for gate, v in self[f"saving:{queue}"].items()}

    def having(self, *statuses):
        return [job for job, state in self.jobs.items() if state.status in statuses]

    def suspended(self):
        return sorted(job for job, state in self.jobs.items() if state.is_suspended)

    def steps(self, job):
        return {field: decode_step(step) for field, step in self[f"steps:{job}"].items()}

    def wants_key(self, job):
        return job in self["states"] and "wants_key" in msgspec.msgpack.decode(self["states"][job])


def _first_state(record):
    _, _, queue, _, sealed = record.partition(b"\n")[0].split(b" ", 4)
    spec = msgspec.json.decode(sealed[8:], type=Spec) if sealed else None
    return State("ready", queue.decode(), spec)
