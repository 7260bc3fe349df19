"""Every comparison and its targets."""

from collections.abc import Sequence
from math import inf

from benchmarks import commands, scripts
from benchmarks import measurements as measure
from benchmarks.results import Case, Comparison, Target
from benchmarks.scenario import Scenario
from benchmarks.systems import PEERS, SYSTEMS, WITH_COROUTINES, WITH_MANY_QUEUES, WITH_THREADS


def cases(measurement, systems: Sequence[str] = SYSTEMS, note="", **conditions) -> list[Case]:
    return [
        Case(f"{system}, {note}" if note else system, measurement, Scenario(system, **conditions))
        for system in systems
    ]


def qworker_case(label: str, measurement, **conditions) -> Case:
    return Case(label, measurement, Scenario("qworker", **conditions))


def race(title: str, entrants: Sequence[Case], unit="jobs/s", **bounds) -> Comparison:
    """The first case against the best of the others."""
    first, *others = entrants
    return Comparison(title, entrants, [Target(first, unit, others, **bounds)])


def concurrent_drain() -> Comparison:
    threaded_peers = [peer for peer in WITH_THREADS if peer not in WITH_COROUTINES]
    entrants = [
        *cases(measure.drain, WITH_COROUTINES, "32 coroutines", mode="coroutines"),
        *cases(measure.drain, threaded_peers, "32 threads", mode="threads"),
        *cases(measure.drain, PEERS, "one slot"),
    ]
    return race("Drain: one process, 32 async slots", entrants, must=5, goal=8)


def redis_bytes() -> Comparison:
    entrants = cases(measure.redis_bytes, jobs=5000)
    target = Target(entrants[0], "bytes", must=250, goal=180)
    return Comparison("Redis memory per waiting job", entrants, [target], once=True)


def footprint() -> Comparison:
    entrants = cases(measure.footprint)
    bounds = {"RSS MB": 100, "PSS MB": 100, "idle CPU %": 1}
    targets = [Target(entrants[0], unit, must=bound) for unit, bound in bounds.items()]
    return Comparison("An idle worker, summed over its processes", entrants, targets, once=True)


def backlog(label: str, jobs: int = 100_000, measurement=measure.drain, **conditions) -> Case:
    """Exactly this many jobs wait, and the first two seconds of their drain are timed."""
    return qworker_case(
        label, measurement, jobs=jobs, send_seconds=inf, drain_seconds=2, **conditions
    )


def gates() -> Comparison:
    ungated = backlog("no gate")
    gated = [backlog("one hot key", gate="k:hot"), backlog("100,000 keys", gate="k:{number}")]
    targets = [Target(case, "jobs/s", [ungated], must=0.5, goal=0.7) for case in gated]
    # One slot always finds the key free. With more, the backlog is first moved to the key's line,
    # so it is kept small enough for both that and the drain to fall within the timed seconds.
    label = "one hot key, 32 async slots, 10,000 jobs"
    contended = backlog(label, 10_000, gate="k:hot", mode="coroutines")
    targets.append(Target(contended, "jobs/s", [ungated]))
    title = "Drain with WithoutOverlapping on every job"
    return Comparison(title, [ungated, *gated, contended], targets)


def feature_cases(*features: str) -> list[Case]:
    return [qworker_case(feature, measure.feature_call, feature=feature) for feature in features]


def workflows() -> list[Comparison]:
    def one_batch(members: int, measurement) -> Case:
        label = f"batch of {members:,}"
        return backlog(label, members, measurement, workflow="batch", jobs_per_call=members)

    def beside_celery(title: str, **conditions) -> Comparison:
        entrants = cases(measure.workflow, ["qworker", "celery"], jobs=10_000, **conditions)
        return race(f"{title}, end to end", entrants, must=2)

    batched = [one_batch(100_000, measure.drain), backlog("plain jobs")]
    producers = [one_batch(members, measure.producer_memory) for members in (100_000, 10_000)]
    growth = Target(producers[0], "peak RSS MB", producers[1:], must=1.2)  # flat, near enough
    return [
        race("Drain of a batch, its first two seconds", batched, must=0.7),
        Comparison("Producer of a batch from a generator", producers, [growth], once=True),
        beside_celery("Chains of 10 links", workflow="chain", jobs_per_call=10),
        beside_celery("Batches (chords) of 1,000 members", workflow="batch"),
    ]


def payloads() -> list[Comparison]:
    sizes = {
        "100-byte": {"payload_bytes": 100},
        "100 KB": {"payload_bytes": 100_000, "jobs": 3000, "jobs_per_call": 100},
    }
    return [
        race(f"{action}: {size} payloads", cases(measurement, **conditions))
        for size, conditions in sizes.items()
        for action, measurement in (("Dispatch", measure.dispatch), ("Drain", measure.drain))
    ]


def many_queues() -> Comparison:
    spread = {"queue_count": 100, "jobs": 10_000, "jobs_per_call": 100, "send_seconds": inf}
    return race("Drain: 100 queues, one slot", cases(measure.drain, WITH_MANY_QUEUES, **spread))


def io_jobs() -> list[Comparison]:
    return [
        race(
            f"Drain: 10 ms I/O jobs on 32 {mode} (3,200 a second at most)",
            cases(measure.drain, systems, mode=mode, job_seconds=0.01),
        )
        for mode, systems in (("threads", WITH_THREADS), ("coroutines", WITH_COROUTINES))
    ]


def network() -> list[Comparison]:
    actions = {
        "Dispatch": cases(measure.dispatch, network_delay=0.001),
        "Drain, one slot": cases(measure.drain, network_delay=0.001),
        "Drain, 32 coroutines": cases(
            measure.drain, WITH_COROUTINES, network_delay=0.001, mode="coroutines"
        ),
    }
    return [race(f"{action}: 1 ms added to each round trip", c) for action, c in actions.items()]


def recovery() -> Comparison:
    entrants = cases(measure.recovery, default_recovery=True, jobs=40, job_seconds=0.2)
    title = "From kill -9 of a whole worker until all 40 jobs are done"
    target = Target(entrants[0], "s", must=20)
    return Comparison(title, entrants, [target], once=True, side_by_side=True)


def features() -> list[Comparison]:
    calls = feature_cases(
        *("dispatch", "dispatch_many of 10", "unique dispatch", "debounced dispatch"),
        *("delayed dispatch", "gated dispatch", "handle.status", "app.size"),
        *("app.attempt", "app.lock", "cache.remember hit", "cache.remember miss"),
        *("cache.get", "cache.put", "cache.increment"),
        *("chain of 10", "batch of 10", "bare redis-py GET"),
    )
    lines = (
        *("--version", "dispatch bench.default number=1", "work --once", "status", "show ID"),
        *("cancel ID", "pause", "resume", "clear default --force", "restart", "jobs", "locks"),
        *("failed list", "failed summary", "batch list", "schedule list"),
        "cache clear --force",
    )
    runs = [qworker_case(f"qworker {line}", commands.one_command, feature=line) for line in lines]
    return [Comparison("Time per call", calls), Comparison("Time per command", runs)]


def redis_cpu() -> Comparison:
    loads = {
        "one at a time, one slot": {"jobs_per_call": 1},
        "the same, with a gate": {"jobs_per_call": 1, "gate": "k:{number}"},
        "in bulk, 32 async slots": {"mode": "coroutines"},
    }
    entrants = [backlog(label, 20_000, measure.redis_cpu, **load) for label, load in loads.items()]
    return Comparison("Redis CPU time per job, and the ceiling of one shard", entrants)


def full_store() -> Comparison:
    label = "1,000,000 waiting, 100,000 failed"
    case = backlog(label, 1_000_000, commands.queries_of_a_full_store, failed_jobs=100_000)
    targets = [Target(case, f"{query} ms", must=200) for query in commands.QUERIES]
    return Comparison(
        "Queries of a full store, beyond process start-up", [case], targets, once=True
    )


def longest_script() -> Comparison:
    large = {"jobs": 1000, "payload_bytes": 1_000_000, "job_seconds": 1}
    entrants = [
        qworker_case("1 MB jobs and results, 500 slots", scripts.with_large_jobs, **large),
        qworker_case("10,000 queues", scripts.with_many_queues, queue_count=10_000),
        qworker_case(
            "a batch of 300,000 is cancelled", scripts.while_a_batch_is_cancelled, jobs=300_000
        ),
    ]
    targets = [Target(case, "ms", must=25) for case in entrants]
    return Comparison("The longest that one script holds Redis", entrants, targets)


DEFAULT = {
    "drain": [race("Drain: one process, one slot", cases(measure.drain), must=2, goal=3)],
    "concurrent": [concurrent_drain()],
    "dispatch": [race("Dispatch: one at a time", cases(measure.dispatch), must=1.4, goal=2)],
    "bulk": [race("Dispatch: 1,000 a call", cases(measure.bulk_dispatch), must=4, goal=8)],
    "latency": [
        race("Pickup latency p50", cases(measure.pickup_latency), "ms", must=0.8, goal=0.5)
    ],
    "bytes": [redis_bytes()],
    "footprint": [footprint()],
    "gates": [gates()],
    "cache": [
        race("Cache", feature_cases("cache.remember hit", "bare redis-py GET"), "sync µs", must=1.5)
    ],
    "workflows": workflows(),
}

WIDE = {
    "payloads": payloads(),
    "backlogs": [
        race("Drain by backlog", [backlog(f"{n:,} waiting", n) for n in (1_000_000, 10_000)])
    ],
    "queues": [many_queues()],
    "io": io_jobs(),
    "network": network(),
    "logging": [race("Drain: default logging, to a file", cases(measure.drain, logging=True))],
    "startup": [race("From spawning a worker to its first job", cases(measure.start_up), "ms")],
    "recovery": [recovery()],
    "features": features(),
    "redis-cpu": [redis_cpu()],
    "queries": [full_store()],
    "scripts": [longest_script()],
}
