"""The app that the workers run. A job's `key` is its name in the journal."""

import asyncio
import contextlib
import ctypes
import os
import signal
import sys
import time

from qworker import (
    App,
    Breaker,
    Concurrency,
    Failure,
    Fair,
    Interrupted,
    JobError,
    RateLimit,
    Release,
    Unique,
    WithoutOverlapping,
    current_job,
)
from qworker.jobs.running import running
from qworker.util.ids import new_id
from tests.chaos import witness
from tests.chaos.journal import note

KEEP = 5
ROWS = 8
RATE, PER = 5, 0.05
TOKENS = 60  # in each PER
CLOCK_STEPS = 20, -120, 86_400
# The timeout of the healthy coroutines, in seconds. No fault but a blocked loop holds them as long.
BRIEF = 6

app = App("chaos")
if worker := os.environ.get(witness.VARIABLE):
    witness.install(worker)


def _hook(failure: Failure):
    note("hook", failure.args["key"], cause=failure.cause)


def job(tries=3, **options):
    def define(function):
        made = app.job(function, tries=tries, backoff=0.05, keep=KEEP, **options)
        made.on_failure(_hook)
        return made

    return define


@contextlib.contextmanager
def journaled(key, **facts):
    """Yields a function by which the run shows that it is still going."""
    context, run, ending = current_job(), new_id(), "raised"
    note("start", key, run, attempt=context.attempt, tries=context.tries, **facts)
    try:
        yield lambda what="alive", **facts: note(what, key, run, **facts)
        ending = "returned"
    except Interrupted, Release:
        ending = "yielded"
        raise
    finally:
        note(ending, key, run)


@job()
def plain(key: str, group: int, padding: str = ""):
    with journaled(key):
        pass


@job()
def dawdling(key: str, group: int):
    """One in a hundred turns long, and half of those keep the GIL."""
    with journaled(key):
        if group == 0:
            time.sleep(0.3)
        elif group == 1:
            ctypes.PyDLL(None).usleep(300_000)


@job(tries=1, queue="other")
def one_try(key: str, group: int, padding: str = ""):
    with journaled(key):
        print("working on", key, "." * 2000 * group)


@job(queue="other", timeout=BRIEF)
async def coroutine(key: str, group: int, padding: str = ""):
    with journaled(key):
        await asyncio.sleep(0.001)


@job(queue="other", tries=1)
async def instant(key: str, group: int):
    with journaled(key):
        pass


@job()
def flaky(key: str, group: int, padding: str = ""):
    with journaled(key):
        if current_job().attempt == 1:
            raise ConnectionError("the first try always fails")


@job(tries=2)
def doomed(key: str, group: int, padding: str = ""):
    with journaled(key):
        raise ValueError("every try fails")


@job(tries=1)
def releasing(key: str, group: int):
    with journaled(key):
        if not current_job().cursor:
            current_job().checkpoint(1)
            raise Release(0.05)


@job(limits=[WithoutOverlapping("account:{group}")])
def exclusive(key: str, group: int):
    with journaled(key, gate=f"account:{group}", room=1):
        time.sleep(0.002)


@job(queue="other")
def locking(key: str, group: int):
    with app.lock(f"account:{group}", wait=3), journaled(key, gate=f"account:{group}", room=1):
        time.sleep(0.002)


@job(queue="other", limits=[Concurrency("pool", 3)])
async def pooled(key: str, group: int):
    with journaled(key, gate="pool", room=3):
        await asyncio.sleep(0.002)


@job(unique=Unique("{group}", until="started"))
def unique(key: str, group: int):
    with journaled(key, gate=f"unique:{group}", room=1):
        time.sleep(0.002)


def _claimed_at():
    """A fault may hold the job up between its claim and its first line."""
    return running.get().state.started


def _in_window(name, count):
    # Only times from one setting of Redis's clock can be compared.
    claimed = _claimed_at()
    ahead = min((0, *CLOCK_STEPS), key=lambda step: abs(claimed / 1000 - step - time.time()))
    return {"rate": f"{name} {ahead:+}", "count": count, "per": PER * 1000, "at": claimed}


@job(limits=[RateLimit("api", RATE, per=PER)])
def throttled(key: str, group: int):
    with journaled(key, **_in_window("api", RATE)):
        pass


@job(fair="{group}", limits=[RateLimit("tokens", TOKENS, per=PER, cost=lambda group: group + 1)])
def metered(key: str, group: int):
    with journaled(key, cost=group + 1, **_in_window("tokens", TOKENS)):
        pass


@job(fair=Fair("{group}", weight=lambda group: 1 + group % 3))
def tenant(key: str, group: int):
    with journaled(key):
        pass


@job(ordered="line:{group}", limits=[Breaker("flaky", failures=3, per=0.2, cooldown=0.02)])
def ordered(key: str, group: int):
    """One in ten fails its first try, and one in a hundred fails all."""
    line, number = f"line:{group}", int(key.partition("-")[2])
    with journaled(key, gate=line, room=1, line=line, number=number):
        if number % 100 == 0 or (number % 10 == 0 and current_job().attempt == 1):
            raise ConnectionError("the endpoint is down")


@job(limits=[Concurrency("perishable", 1)])
def perishable(key: str, group: int, expires: int):
    with journaled(key, at=_claimed_at(), expires=expires):
        time.sleep(0.002)


@job(tries=5)
def checkpointing(key: str, group: int):
    context = current_job()
    with journaled(key, rows=ROWS) as tell:
        for row in range(context.cursor or 0, ROWS):
            time.sleep(0.003)
            tell("row", row=row)
            context.checkpoint(row + 1)


def _pay(key: str) -> str:
    note("paying", key, receipt=(receipt := new_id()))
    return receipt


@job()
def offspring(key: str) -> str:
    with journaled(key, job=current_job().id):
        return key


def _child_of(key, group):
    """A job, a chain or a batch, and the results that it should give."""
    keys = [f"{key}.{n}" for n in range(1 + group % 3)]
    calls = [offspring.call(each) for each in keys]
    if len(calls) == 3:
        return app.batch(calls, collect=True), keys
    return app.chain(*calls) if calls[1:] else calls[0], keys[-1]


def _tell_results(tell, result, expected):
    tell("results", right=expected == (result if isinstance(result, str) else [*result.results()]))


@job(tries=10)
def durable(key: str, group: int):
    context, (child, expected) = current_job(), _child_of(key, group)
    with journaled(key) as tell:
        tell("paid", receipt=context.step("pay", _pay, key))
        context.sleep("pause", 0.005 * group)
        tell("received", value=context.receive("go", type=str))
        _tell_results(tell, context.child("child", child), expected)


@job(tries=10, queue="other")
async def branching(key: str, group: int):
    context, (child, expected) = current_job(), _child_of(key, group)
    with journaled(key) as tell:
        receipt, value, result = await asyncio.gather(
            context.astep("pay", _pay, key),
            context.areceive("go", type=str),
            context.achild("child", child),
        )
        tell("paid", receipt=receipt)
        tell("received", value=value)
        _tell_results(tell, result, expected)


@job(tries=20)
def signalling(key: str, target: str):
    """Its try may be repeated, so it offers another value each time."""
    with journaled(key), contextlib.suppress(JobError):
        if app.handle(target).signal("go", value := new_id()):
            note("signalled", key.removesuffix(".signal"), value=value)


@job(timeout=0, limits=[WithoutOverlapping("slow:{group}")])
def slow(key: str, group: int, seconds: float = 4):
    """It outlasts a lease, but gives way to a deploy."""
    with journaled(key, gate=f"slow:{group}", room=1) as tell:
        for _ in range(round(seconds / 0.02)):
            time.sleep(0.02)
            tell()
            if current_job().interrupted:
                return


@job(tries=2, timeout=0.2)
def overdue(key: str, group: int):
    with journaled(key) as tell:
        while True:
            time.sleep(0.05)
            tell()


@job(tries=2)
def fatal(key: str, group: int):
    with journaled(key):
        os.kill(os.getpid(), signal.SIGKILL)


@job(queue="other")
async def poison(key: str, group: int):
    """It takes down a runner whose event loop holds others: ended, begun and only claimed."""
    with journaled(key):
        if group % 2:
            await asyncio.sleep(0)
        os.kill(os.getpid(), signal.SIGSEGV)


@job(queue="other", tries=1, timeout=BRIEF * 2)
async def blocking(key: str, group: int):
    """It holds the event loop for longer than its neighbours' timeouts, or for good."""
    with journaled(key) as tell:
        for _ in range(round(BRIEF * (1.2 if group % 2 else 100) / 0.05)):
            time.sleep(0.05)
            tell()


@job()
def vandal(key: str, group: int):
    with journaled(key):
        sys.stdout.close()
        if group % 2:
            os.close(1)


@job(tries=10)
def callback(key: str):
    batch = current_job().batch
    with journaled(key) as tell:
        if batch:
            state = batch.counts()
            names = "total", "pending", "succeeded", "failed", "cancelled"
            tell("counts", **{name: getattr(state, name) for name in names})
