"""A short job that turns long as soon as its runner holds others behind it. Runners import this."""

import asyncio
import ctypes
import functools
import gc
import os
import threading
import time

from qworker import current_job
from qworker.engine.runner.loop import Loop

_LEAST_HELD = 8


@functools.cache
def _loop():
    return next(each for each in gc.get_objects() if type(each) is Loop)


def held_ids():
    return [run.id for run in _loop().slots.waiting.copy()]


def define(app, home, note, is_async, **options):
    """With `turn`, only one runner ever turns. In "Python", each of its jobs then waits for the
    flag `go`, so all its slots fill. In "C", one job keeps the GIL until `go` is opened."""
    turned, one_at_a_time = [], threading.Lock()

    def begin(turn):
        job, held = current_job(), held_ids()
        note("ran", id=job.id, attempt=job.attempt, held=len(held))
        if turn and len(held) >= _LEAST_HELD and _is_first(home):
            turned.append(True)
            if turn == "C":
                os.mkfifo(home / "go")
            note("turned", id=job.id, held=held)
            if turn == "recall":
                # As its worker would, were that slow to tell Redis.
                _loop()._board.begin_recall()
                (home / "go").touch()
            if turn == "crash":
                ctypes.string_at(0)
            if turn == "C":
                ctypes.PyDLL(None).open(bytes(home / "go"), os.O_RDONLY)

    def is_waiting():
        return turned and not (home / "go").exists()

    def function(turn: str = "") -> str:
        with one_at_a_time:
            begin(turn)
        while is_waiting():
            time.sleep(0.01)
        return "done"

    async def coroutine(turn: str = "") -> str:
        begin(turn)
        while is_waiting():
            await asyncio.sleep(0.01)
        return "done"

    return app.job(coroutine if is_async else function, name="quick", **options)


def _is_first(home):
    try:
        (home / "turned").touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
