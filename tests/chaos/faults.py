"""Each fault takes the rig, one of its workers, and a seeded generator. It returns once it is over.

A worker suffers one at a time: continuing a runner that its guard has suspended would be the
harness's fault, not qworker's.
"""

import contextlib
import signal
import time

import psutil

from qworker.admin import control
from tests.chaos.jobs import app
from tests.support import wait_until


def _signal_child(word, number):
    def fault(rig, worker, random):
        _send(_child(worker, word, random), number)

    return fault


def _signal_worker(number):
    def fault(rig, worker, random):
        _send(_running(worker), number)

    return fault


def kill_machine(rig, worker, random):
    _running(worker)
    with contextlib.suppress(psutil.Error):
        worker.process.kill_tree()


def stop_runner(rig, worker, random):
    _freeze(_child(worker, "qworker.engine.runner", random), _outage(rig, random))


def stop_worker(rig, worker, random):
    _freeze(_running(worker), _outage(rig, random))


def cut_off(rig, worker, random):
    """What the worker sends meanwhile arrives late."""
    _running(worker)
    worker.proxy.is_open.clear()
    time.sleep(_outage(rig, random))
    worker.proxy.is_open.set()


def drop_replies(rig, worker, random):
    _running(worker)
    for proxy in (worker.proxy, rig.producer_proxy):
        proxy.drops_reply_to = lambda request: random.random() < 0.2
    time.sleep(0.5)
    for proxy in (worker.proxy, rig.producer_proxy):
        proxy.drops_reply_to = lambda request: False


def restart(rig, worker, random):
    control.restart(app.store)


def rolling_restart(rig, worker, random):
    control.restart(app.store, rolling=True)


def _restart_redis(how):
    def fault(rig, worker, random):
        with rig.redis_lock:
            getattr(rig.redis, how)()
            time.sleep(random.choice((0, 0, _outage(rig, random))))
            rig.redis.start()

    return fault


# Name: the fault and its weight.
FAULTS = {
    "kill-runner": (_signal_child("qworker.engine.runner", signal.SIGKILL), 8),
    "term-runner": (_signal_child("qworker.engine.runner", signal.SIGTERM), 4),
    "stop-runner": (stop_runner, 2),
    "kill-guard": (_signal_child("guard.py", signal.SIGKILL), 1),
    "kill-worker": (_signal_worker(signal.SIGKILL), 3),
    "term-worker": (_signal_worker(signal.SIGTERM), 3),
    "hup-worker": (_signal_worker(signal.SIGHUP), 1),
    "stop-worker": (stop_worker, 3),
    "kill-machine": (kill_machine, 2),
    "cut-off": (cut_off, 3),
    "drop-replies": (drop_replies, 6),
    "restart": (restart, 1),
    "rolling-restart": (rolling_restart, 1),
    "restart-redis": (_restart_redis("stop"), 1),
    "kill-redis": (_restart_redis("kill"), 1),
}


def schedule(random, count, names):
    """Every fault once, as far as `count` allows; then by weight."""
    names = list(names)
    drawn = random.sample(names, len(names))
    drawn += random.choices(names, [FAULTS[name][1] for name in names], k=count)
    return drawn[:count]


def _outage(rig, random):
    """From well within a lease to well beyond it."""
    return rig.retry_after * random.uniform(0.2, 1.8)


def _running(worker):
    def process():
        with contextlib.suppress(psutil.Error):
            return worker.runners() and psutil.Process(worker.process.pid)

    return wait_until(process, 60, f"a runner under {worker.name}")


def _child(worker, word, random):
    return random.choice(wait_until(lambda: worker.children(word), 60, f"{word} in {worker.name}"))


def _send(process, number):
    with contextlib.suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def _freeze(process, seconds):
    _send(process, signal.SIGSTOP)
    time.sleep(seconds)
    _send(process, signal.SIGCONT)
