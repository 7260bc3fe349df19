"""The app that the state machine drives, and what the machine knows without asking Redis.

Spans are long and time passes in jumps, so the real clock decides nothing.
"""

import collections
import dataclasses

from qworker import (
    App,
    Breaker,
    Concurrency,
    Debounce,
    Fair,
    Ordered,
    RateLimit,
    Unique,
    WithoutOverlapping,
)
from qworker.store.format.flows import AddMember, OpenFlow

SPAN = 100
QUEUES = ("a", "b")
RATE = RateLimit("r{key}", 2, per=SPAN)
COSTLY = RateLimit("c", 5, per=SPAN, cost=lambda key, other: 1 + key + 3 * other)
BREAKER = Breaker("b{key}", failures=2, per=SPAN, cooldown=SPAN)
FAIR = Fair("t{other}", weight=lambda other: 1 + 2 * other)

app = App("machine")

_OPTIONS = {
    "plain": {},
    "mutex": {"limits": [WithoutOverlapping("m{key}")]},
    "pair": {"limits": [Concurrency("m{key}", 2)]},
    "two_mutexes": {"limits": [WithoutOverlapping("m0"), WithoutOverlapping("m1")]},
    "rate": {"limits": [RATE]},
    "rate_of_one": {"limits": [RateLimit("r{key}", 1, per=SPAN)]},
    "two_rates": {"limits": [RATE, RateLimit("r{key}", 3, per=3 * SPAN)]},
    "mutex_and_rate": {"limits": [WithoutOverlapping("m{key}"), RATE]},
    "dropping": {"limits": [WithoutOverlapping("m{key}", drop=True), RATE]},
    "releasing": {"limits": [WithoutOverlapping("m{key}", release_after=SPAN), RATE]},
    "unique": {"unique": Unique("{key}")},
    "unique_dropping": {"unique": Unique("{key}"), "limits": [Concurrency("m0", 1, drop=True)]},
    "unique_until_started": {"unique": Unique("{key}", until="started")},
    "unique_with_ttl": {"unique": Unique("{key}", ttl=SPAN), "limits": [RATE]},
    "debounced": {
        "unique": Debounce("{key}", wait=SPAN, max_wait=2 * SPAN),
        "limits": [WithoutOverlapping("m{other}")],
    },
    "debounced_fair": {"unique": Debounce("{key}", wait=SPAN), "fair": FAIR},
    "kept": {"unique": Unique("{key}", keep=SPAN)},
    "fair": {"fair": FAIR},
    "fair_rate": {"fair": FAIR, "limits": [RATE]},
    "fair_mutex_and_cost": {"fair": FAIR, "limits": [WithoutOverlapping("m{key}"), COSTLY]},
    "costly": {"limits": [COSTLY]},
    "costly_and_rate": {"limits": [COSTLY, RATE]},
    "two_costs": {"limits": [COSTLY, RateLimit("r{key}", 2, per=SPAN, cost=2)]},
    "breaker": {"limits": [BREAKER]},
    "ordered": {"ordered": "o{key}"},
    "ordered_fair": {"ordered": "o{key}", "fair": FAIR},
    "ordered_unique": {"ordered": "o{other}", "unique": Unique("{key}")},
    "ordered_dropping": {"ordered": "o{key}", "limits": [Concurrency("m0", 1, drop=True)]},
    "holding": {"ordered": Ordered("o{key}", on_failure="hold"), "limits": [BREAKER]},
}


def _nothing(key: int, other: int = 0, padding: str = "") -> None: ...


JOBS = {name: app.job(_nothing, name=name, **options) for name, options in _OPTIONS.items()}


@dataclasses.dataclass
class Runner:
    lease: str
    number: int = 0
    recalls: int = 0
    jobs: dict = dataclasses.field(default_factory=dict)
    last_exchange: tuple | None = None
    is_silent: bool = False


@dataclasses.dataclass
class Flow:
    callbacks: dict
    members: list = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Locker:
    owner: str
    lease: str
    gate: str
    task: int | None
    token: int | None = None


class Ledger:
    def __init__(self):
        self.runners = []
        self.lockers = {}
        self.flows = {}
        self.accepted = set()
        self.seen = set()
        self.succeeded = set()
        self.forgotten = set()
        self.cancelled = set()
        self.hooks = set()
        self.spent = collections.Counter()
        self.starts = collections.defaultdict(list)  # gate → the time and cost of each
        self.overrides = {}  # key → its count, and until when
        self.errors = collections.defaultdict(list)  # breaker → the times of those that count
        self.tripped = {}  # breaker → when it last did
        self.open_breakers = set()
        self.kept = {}  # unique key → until when
        self.passed = set()  # ordered jobs that left their key and came back, as after a failure
        self.begun = set()  # ordered jobs that have been claimed, and so are passed by none
        self.arrivals = {}  # ordered job → a rank that is no lower than that of any earlier one
        self.last_token = {}
        self.waits = {}  # job → the steps at which its latest run has had to wait, and until when
        self.signals = set()  # each a job and a step that has taken one

    def running(self):
        """The jobs whose code is running, as opposed to those claimed for a verdict."""
        return {j: s for runner in self.runners for j, s in runner.jobs.items() if not s.crash}

    def holders(self, gate):
        jobs = {j for j, state in self.running().items() if gate in gate_names(state)}
        return jobs | {
            lock.owner for lock in self.lockers.values() if lock.token and lock.gate == gate
        }

    def spent_in_window(self, gate, now):
        return sum(cost for moment, cost in self.starts[gate.name] if moment >= now - gate.per)

    def count_of(self, gate, now):
        count, ends = self.overrides.get(gate.name.rpartition(":")[2], (None, 0))
        is_fixed = gate.breaker or (gate.count == 1 and not (gate.per or gate.may_grow))
        applies = ends > now and "unique" not in gate.name and not (is_fixed and count)
        return count if applies else gate.count

    def note_error(self, gate, state, now):
        if state.started <= self.tripped.get(gate.name, 0):
            return
        errors = self.errors[gate.name]
        errors[:] = [*(moment for moment in errors if moment >= now - gate.breaker.per), now]
        if gate.name in self.open_breakers or len(errors) >= gate.count:
            self.tripped[gate.name] = now
            self.open_breakers.add(gate.name)
            errors.clear()

    def is_probe(self, gate, state):
        return gate.name in self.open_breakers and state.started > self.tripped[gate.name]

    def note_steps(self, steps):
        """Learns a workflow's shape from a WriteFlow that Redis accepted."""
        for step in steps:
            if isinstance(step, OpenFlow):
                self.flows[step.flow] = Flow({name: job.id for name, job in step.callbacks.items()})
            elif isinstance(step, AddMember):
                self.flows[step.flow].members.append(getattr(step.member, "id", step.member))


def gates_of(state):
    return (state.spec and state.spec.gates) or []


def gate_names(state):
    return [gate.name for gate in gates_of(state)]


def priority_of(state):
    return state.spec.priority if state.spec else 0


def lane_of(state):
    fair = state.spec and state.spec.fair
    return f"\t{priority_of(state)}\t{fair or ''}" if fair or priority_of(state) else ""
