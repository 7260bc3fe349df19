"""Every comparison and its targets."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from benchmarks import commands, operators, outbox, scripts, steps
from benchmarks import measurements as measure
from benchmarks.results import Case, Comparison, Target
from benchmarks.scenario import Scenario
from benchmarks.systems import (
    PEERS,
    SYSTEMS,
    WITH_ADISPATCH,
    WITH_COROUTINES,
    WITH_MANY_QUEUES,
    WITH_THREADS,
)

NETWORK_DELAY = 0.001
TEXT = {"payload_bytes": 100_000, "jobs": 3000, "jobs_per_call": 100}
RECORDS = {"payload_records": 1000, "jobs": 2000, "jobs_per_call": 100}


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


def race_by_tries(
    title: str, entrants: Sequence[Case], unit="jobs/s", single_try=None, **bounds
) -> Comparison:
    """Like `race`, with qworker twice. The `bounds` are for a job with tries left, which like the
    fastest peers' may run again after a crash. Those in `single_try` are for the default job."""
    default, *peers = entrants
    with_tries = Case("qworker, tries=3", default.measure, replace(default.scenario, tries=3))
    default = replace(default, label="qworker, tries=1")
    targets = [
        Target(with_tries, unit, peers, **bounds),
        Target(default, unit, peers, **single_try or {}),
    ]
    return Comparison(title, [with_tries, default, *peers], targets)


def drains(title: str, systems: Sequence[str] = SYSTEMS, bounds=None, **conditions) -> Comparison:
    entrants = cases(measure.drain, systems, **conditions)
    return race_by_tries(f"Drain: {title}", entrants, **bounds or {})


def concurrent_drain() -> Comparison:
    threaded_peers = [peer for peer in WITH_THREADS if peer not in WITH_COROUTINES]
    entrants = [
        *cases(measure.drain, WITH_COROUTINES, "32 coroutines", mode="coroutines"),
        *cases(measure.drain, threaded_peers, "32 threads", mode="threads"),
        *cases(measure.drain, PEERS, "one slot"),
    ]
    return race_by_tries("Drain: 32 async slots", entrants, must=1.4, goal=2)


def concurrent_dispatch() -> Comparison:
    entrants = cases(measure.concurrent_dispatch, WITH_ADISPATCH)
    return race("Dispatch: from 64 tasks at once", entrants, must=3, goal=5)


def redis_cpu_beside_peers() -> Comparison:
    load = {"mode": "coroutines", "jobs": 30_000, "jobs_per_call": 1}
    title = "Redis CPU time for a job that is dispatched alone and run on 32 async slots"
    return race_by_tries(
        title, cases(measure.redis_cpu, WITH_COROUTINES, **load), "µs", must=1.8, goal=1
    )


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


def ranks() -> Comparison:
    plain = backlog("plain jobs")
    rules = {"priority": "priority", "10,000 fair keys": "fair", "10,000 ordered keys": "ordered"}
    entrants = [backlog(label, rule=rule) for label, rule in rules.items()]
    targets = [Target(case, "jobs/s", [plain], must=0.6) for case in entrants]
    others = [
        backlog(rule, rule=rule) for rule in ("one ordered key", "expires", "breaker", "cost")
    ]
    targets += [Target(case, "jobs/s", [plain]) for case in others]
    return Comparison("Drain by rank and by key", [plain, *entrants, *others], targets)


def ranks_by_backlog() -> list[Comparison]:
    return [
        race(
            f"Drain by backlog: {rule}",
            [backlog(f"{jobs:,} waiting", jobs, rule=rule) for jobs in (1_000_000, 100_000)],
            must=0.9,
        )
        for rule in ("priority", "fair", "ordered")
    ]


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


def payloads(name: str, **conditions) -> list[Comparison]:
    return [
        race(f"Dispatch: {name}", cases(measure.dispatch, **conditions)),
        drains(name, **conditions),
    ]


def many_queues() -> Comparison:
    spread = {"queue_count": 100, "jobs": 10_000, "jobs_per_call": 100, "send_seconds": inf}
    return drains("100 queues, one slot", WITH_MANY_QUEUES, **spread)


def io_jobs() -> list[Comparison]:
    return [
        drains(f"10 ms jobs on 32 {mode}", systems, mode=mode, job_seconds=0.01)
        for mode, systems in (("threads", WITH_THREADS), ("coroutines", WITH_COROUTINES))
    ]


def short_io_jobs() -> list[Comparison]:
    shapes = {"one slot": ("single", SYSTEMS), "32 async slots": ("coroutines", WITH_COROUTINES)}
    load = {"job_seconds": 0.002, "jobs": 20_000}
    return [
        drains(f"2 ms jobs, {shape}, {place}", systems, mode=mode, network_delay=delay, **load)
        for shape, (mode, systems) in shapes.items()
        for place, delay in (("loopback", 0), ("1 ms of network", NETWORK_DELAY))
    ]


def network() -> list[Comparison]:
    far = {"network_delay": NETWORK_DELAY}
    return [
        race("Dispatch: 1 ms of network", cases(measure.dispatch, **far)),
        drains("32 async slots, 1 ms of network", WITH_COROUTINES, mode="coroutines", **far),
    ]


def recovery() -> Comparison:
    # A crash spends one of the tries.
    entrants = cases(measure.recovery, default_recovery=True, tries=3, jobs=40, job_seconds=0.2)
    title = "From kill -9 of a whole worker until all 40 jobs are done"
    target = Target(entrants[0], "s", must=20)
    return Comparison(title, entrants, [target], once=True, side_by_side=True)


def features() -> list[Comparison]:
    calls = feature_cases(
        *("dispatch", "dispatch_many of 10", "unique dispatch", "debounced dispatch"),
        *("delayed dispatch", "gated dispatch", "handle.status", "app.size"),
        *("priority dispatch", "fair dispatch", "ordered dispatch", "expiring dispatch"),
        *("app.attempt", "app.attempt with a cost", "handle.signal", "put_schedule"),
        *("app.lock", "cache.remember hit", "cache.remember miss"),
        *("cache.get", "cache.put", "cache.increment"),
        *("chain of 10", "batch of 10", "bare redis-py GET"),
    )
    lines = (
        *("--version", "dispatch bench.default number=1", "work --once", "status", "show ID"),
        *("cancel ID", "pause", "resume", "clear default --force", "restart", "jobs", "locks"),
        *(
            "list",
            "move default other",
            "failed list",
            "failed summary",
            "batch list",
            "schedule list",
        ),
        *("limit hot 0", "cache clear --force"),
    )
    runs = [qworker_case(f"qworker {line}", commands.one_command, feature=line) for line in lines]
    return [Comparison("Time per call", calls), Comparison("Time per command", runs)]


def redis_cpu() -> Comparison:
    loads = {
        "one at a time, one slot": {"jobs_per_call": 1},
        "the same, with a gate": {"jobs_per_call": 1, "gate": "k:{number}"},
        "one at a time, one slot, tries left": {"jobs_per_call": 1, "tries": 3},
        "in bulk, 32 async slots": {"mode": "coroutines"},
    }
    entrants = [backlog(label, 20_000, measure.redis_cpu, **load) for label, load in loads.items()]
    return Comparison("Redis CPU time per job, and the ceiling of one shard", entrants)


def full_store() -> Comparison:
    label = "1,000,000 waiting, 100,000 failed"
    case = backlog(label, 1_000_000, operators.on_a_full_store, failed_jobs=100_000)
    targets = [Target(case, f"{query} ms", must=200) for query in commands.QUERIES]
    targets += [Target(case, f"search, {name} s", must=10) for name in operators.SEARCHES]
    targets += [
        Target(case, "slowest page ms", must=200),
        Target(case, "longest script ms", must=25),
    ]
    return Comparison("Commands, pages and searches on a full store", [case], targets, once=True)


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


def outboxes() -> list[Comparison]:
    styles = ("Django", "SQLAlchemy", "SQLAlchemy, asyncpg")

    def by_style(measurement, chosen=styles, **conditions) -> list[Case]:
        return [qworker_case(style, measurement, feature=style, **conditions) for style in chosen]

    one, many = (by_style(outbox.commit_cost, jobs_per_call=jobs) for jobs in (1, 100))
    outages = by_style(outbox.outage)
    bounds = {"slowest commit, s": 1, "until all have run, s": 5}
    backlogs = by_style(outbox.backlog, styles[:2], jobs=100_000)
    large = qworker_case("Django, 1,000,000 rows", outbox.backlog, feature="Django", jobs=10**6)
    rates = [Target(case, "rows/s", must=5000) for case in (*backlogs, large)]
    return [
        Comparison(
            "What the outbox adds to a transaction of one row and one job",
            one,
            [Target(case, "ms", goal=1) for case in one],
        ),
        Comparison("The same with 100 jobs", many),
        Comparison(
            "Commits while Redis does not answer",
            outages,
            [Target(case, unit, must=bound) for case in outages for unit, bound in bounds.items()],
        ),
        Comparison(
            "The relay clears 100,000 rows",
            [*backlogs, large],
            [*rates, Target(large, "peak RSS MB", backlogs[:1], must=1.2)],
            once=True,
        ),
    ]


def durable_steps() -> list[Comparison]:
    def probed(label: str, feature: str, **conditions) -> Case:
        return qworker_case(label, steps.by_probe, feature=feature, **conditions)

    costs = [
        probed(f"{size}, {style}", "step_times", jobs=jobs, mode=mode, payload_bytes=length)
        for size, length, jobs in (("a number", 0, 10_000), ("10 KB", 10_000, 2000))
        for style, mode in (("sync", "single"), ("async", "coroutines"))
    ]
    waits = [
        qworker_case(f"{jobs:,} jobs", steps.traffic_while_waiting, jobs=jobs)
        for jobs in (100_000, 2)
    ]
    children = [probed(f"{jobs:,} children", "child_rate", jobs=jobs) for jobs in (100, 1000)]
    gathers = [probed(f"{jobs:,} members", "gather_times", jobs=jobs) for jobs in (10_000, 100_000)]
    return [
        Comparison(
            "A step beside a checkpoint",
            costs,
            [Target(case, "step / checkpoint", must=1.5) for case in costs],
        ),
        Comparison(
            "An idle worker's traffic, while jobs sleep or wait for a signal",
            waits,
            [Target(waits[0], "commands a second", waits[1:], must=1.1)],  # the same, near enough
            once=True,
        ),
        Comparison("A parent that waits for one child after another", children),
        Comparison("A batch that collects, and the reading of its results", gathers),
    ]


def schedules() -> Comparison:
    due = [qworker_case(f"{n:,} schedules", steps.due_together, jobs=n) for n in (10_000, 100_000)]
    targets = [
        Target(due[0], "s", must=5),
        *(Target(c, "longest script, ms", must=25) for c in due),
    ]
    return Comparison("Schedules that are due together, on two workers", due, targets)


DEFAULT = {
    "drain": [
        drains("one slot", bounds={"must": 2.5, "goal": 4, "single_try": {"must": 1, "goal": 1.3}})
    ],
    "remote": [
        drains(
            "one slot, 1 ms of network", bounds={"must": 5, "goal": 20}, network_delay=NETWORK_DELAY
        )
    ],
    "concurrent": [concurrent_drain()],
    "dispatch": [race("Dispatch: one at a time", cases(measure.dispatch), must=1.1, goal=1.4)],
    "adispatch": [concurrent_dispatch()],
    "bulk": [race("Dispatch: 1,000 a call", cases(measure.bulk_dispatch), goal=2)],
    "text": [
        race("Dispatch: 100 KB of text", cases(measure.dispatch, **TEXT), must=0.5, goal=1),
        drains("100 KB of text", bounds={"must": 1.2, "goal": 2}, **TEXT),
    ],
    "records": payloads("a list of 1,000 records", **RECORDS),
    "model": payloads("a pydantic order of 10 lines", model_lines=10, jobs=30_000),
    "2ms": short_io_jobs(),
    "latency": [
        race("Pickup latency p50", cases(measure.pickup_latency), "ms", must=1.3, goal=0.8)
    ],
    "cpu": [redis_cpu_beside_peers()],
    "bytes": [redis_bytes()],
    "footprint": [footprint()],
    "gates": [gates()],
    "ranks": [ranks()],
    "cache": [
        race("Cache", feature_cases("cache.remember hit", "bare redis-py GET"), "sync µs", must=1.5)
    ],
    "workflows": workflows(),
}

WIDE = {
    "payloads": payloads("100 bytes of text", payload_bytes=100),
    "threads": [drains("32 threads", WITH_THREADS, mode="threads")],
    "backlogs": [
        race(
            "Drain by backlog",
            [backlog(f"{n:,} waiting", n, tries=3) for n in (1_000_000, 100_000)],
        )
    ],
    "rank-backlogs": ranks_by_backlog(),
    "queues": [many_queues()],
    "io": io_jobs(),
    "network": network(),
    "logging": [drains("default logging, to a file", logging=True)],
    "startup": [race("From spawning a worker to its first job", cases(measure.start_up), "ms")],
    "recovery": [recovery()],
    "features": features(),
    "redis-cpu": [redis_cpu()],
    "queries": [full_store()],
    "scripts": [longest_script()],
    "outbox": outboxes(),
    "steps": durable_steps(),
    "schedules": [schedules()],
}
