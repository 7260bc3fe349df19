"""Each function takes one sample on a fresh rig, and returns its figures by unit."""

from statistics import median

import psutil

from benchmarks.journal import now
from benchmarks.rig import Rig

Figures = dict[str, float]

IDLE_SECONDS = 5
RECOVERY_CAP_SECONDS = 75


class UnfinishedError(Exception):
    """The measurement worked, but the system did not do all its jobs."""


def drain(rig: Rig) -> Figures:
    """From the first job to the last, so start-up is left out."""
    jobs = rig.probe("fill")
    rig.start_worker()
    rig.wait_for_jobs(2)
    rig.wait_until(lambda: rig.journal.count() >= jobs, rig.scenario.drain_seconds)
    done, stopped_at = rig.journal.count(), now()
    numbers, times = zip(*rig.journal.entries()[:done], strict=True)
    if repeats := done - len(set(numbers)):
        raise RuntimeError(f"{repeats} of {done} runs repeated a job")
    # A worker that stalled must not be credited with the rate it had until then.
    end = max(times) if done >= jobs else stopped_at
    return {"jobs/s": (done - 1) / (end - min(times))}


def dispatch(rig: Rig) -> Figures:
    return {"jobs/s": rig.probe("dispatch_rate")}


def concurrent_dispatch(rig: Rig) -> Figures:
    return {"jobs/s": rig.probe("concurrent_dispatch_rate")}


def bulk_dispatch(rig: Rig) -> Figures:
    return {"jobs/s": rig.probe("bulk_rate")}


def pickup_latency(rig: Rig) -> Figures:
    rig.start_worker()
    rig.wait_for_jobs(1 + rig.probe("send_timestamps"))
    _warm_up, *entries = rig.journal.entries()
    return {"ms": median(entry.time - entry.number / 1e6 for entry in entries) * 1000}


def redis_bytes(rig: Rig) -> Figures:
    def used_memory() -> int:
        # A producer's connection holds buffers until Redis notices that it has gone.
        rig.wait_until(lambda: len(rig.redis.client_list()) == 1, 1)
        return rig.redis.info("memory")["used_memory"]

    rig.probe("send_one")  # scripts and a queue's fixed keys are no cost per job
    before = used_memory()
    rig.probe("send_singly")
    return {"bytes": (used_memory() - before) / rig.scenario.jobs}


def redis_cpu(rig: Rig) -> Figures:
    """Redis runs commands on one core, so its time per job caps what one shard can carry."""

    def cpu_seconds() -> float:
        used = rig.redis.info("cpu")
        return used["used_cpu_user"] + used["used_cpu_sys"]

    jobs = rig.scenario.jobs
    at_first = cpu_seconds()
    rig.probe("send_singly" if rig.scenario.jobs_per_call == 1 else "fill")
    once_sent = cpu_seconds()
    rig.start_worker()
    rig.wait_for_jobs(jobs)
    sending, running = (once_sent - at_first) / jobs, (cpu_seconds() - once_sent) / jobs
    return {
        "µs": (sending + running) * 1e6,
        "dispatch µs": sending * 1e6,
        "run µs": running * 1e6,
        "ceiling, jobs/s": 1 / (sending + running),
    }


def footprint(rig: Rig) -> Figures:
    worker = psutil.Process(rig.start_worker().pid)
    rig.probe("warm_up")
    processes = [worker, *worker.children(recursive=True)]

    def cpu_seconds() -> float:
        return sum(times.user + times.system for times in (p.cpu_times() for p in processes))

    start, cpu_before = now(), cpu_seconds()
    rig.sleep(IDLE_SECONDS)
    idle_share = (cpu_seconds() - cpu_before) / (now() - start)
    memory = [process.memory_full_info() for process in processes]
    figures = {"RSS MB": sum(m.rss for m in memory) / 2**20}
    if psutil.LINUX:  # RSS counts a shared page once for each process; PSS divides it among them
        figures["PSS MB"] = sum(m.pss for m in memory) / 2**20
    return figures | {"idle CPU %": idle_share * 100}


def producer_memory(rig: Rig) -> Figures:
    return {"peak RSS MB": rig.probe("peak_megabytes_of_fill")}


def workflow(rig: Rig) -> Figures:
    """From the first dispatch to the last link or callback, on a worker that is already up."""
    rig.start_worker()
    sent = rig.probe("send_workflows")
    callbacks = sent["jobs"] // rig.scenario.jobs_per_call * (rig.scenario.workflow == "batch")
    rig.wait_for_jobs(1 + sent["jobs"] + callbacks)  # the first is the warm-up
    return {"jobs/s": sent["jobs"] / (rig.journal.entries()[-1].time - sent["start"])}


def start_up(rig: Rig) -> Figures:
    rig.probe("send_one")
    rig.worker_command()  # looked up before the clock starts
    start = now()
    rig.start_worker()
    rig.wait_for_jobs(1)
    return {"ms": (rig.journal.entries()[0].time - start) * 1000}


def recovery(rig: Rig) -> Figures:
    """From the kill until every job is done, the one that was cut short included."""

    def jobs_done() -> int:
        return len({entry.number for entry in rig.journal.entries()})

    rig.probe("send_singly")
    worker = rig.start_worker()
    rig.wait_for_jobs(5)
    rig.sleep(rig.scenario.job_seconds / 4)  # so that the kill lands inside a job
    rig.kill(worker)
    killed_at = now()
    rig.start_worker()
    jobs = rig.scenario.jobs
    if not rig.wait_until(lambda: jobs_done() == jobs, RECOVERY_CAP_SECONDS):
        raise UnfinishedError(f"{jobs_done()} of {jobs} done after {RECOVERY_CAP_SECONDS} s")
    return {"s": now() - killed_at}


def feature_call(rig: Rig) -> Figures:
    return rig.probe("feature_times")
