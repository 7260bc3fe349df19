"""One adapter a system. Only subprocesses import them, and each configures itself from SCENARIO.

SETTINGS                     one line for the report
worker_command()             the command line of one worker process
dispatch(queue, args)        `def` or `async def`
adispatch(queue, args)       `async def`; only where the system has such a call
dispatch_many(queue, calls)  `def` or `async def`; only where the system has a bulk call
chain(queue, calls)          only qworker and Celery
batch(queue, calls)          likewise; one callback job follows the members
"""

import sys
from importlib.util import find_spec
from pathlib import Path

PEERS = (
    *("cauli", "mayu", "blitzq", "ardiq"),
    *("celery", "rq", "dramatiq", "huey", "taskiq", "bullmq"),
)
SYSTEMS = ("qworker", *PEERS)
# cauli has a build only for Linux.
INSTALLED = [system for system in SYSTEMS if find_spec(system)]

# What one worker process can do. Dramatiq runs coroutines too, but each occupies a thread.
WITH_THREADS = tuple(system for system in SYSTEMS if system not in ("rq", "bullmq"))
WITH_COROUTINES = ("qworker", "cauli", "mayu", "blitzq", "ardiq", "taskiq", "bullmq")
WITH_ADISPATCH = tuple(system for system in WITH_COROUTINES if system != "mayu")
WITH_MANY_QUEUES = ("qworker", "celery", "rq", "dramatiq", "taskiq")


def python_module(command_line: str) -> list[str]:
    return [sys.executable, "-m", *command_line.split()]


def program(command_line: str) -> list[str]:
    """One that a package has installed beside this interpreter."""
    name, *arguments = command_line.split()
    return [str(Path(sys.executable).with_name(name)), *arguments]
