"""One adapter a system. Only subprocesses import them, and each configures itself from SCENARIO.

SETTINGS                     one line for the report
worker_command()             the command line of one worker process
dispatch(queue, args)        `def` or `async def`
dispatch_many(queue, calls)  likewise; only where the system has a bulk call
chain(queue, calls)          only qworker and Celery
batch(queue, calls)          likewise; one callback job follows the members
"""

import sys

PEERS = ("celery", "rq", "dramatiq", "huey", "taskiq", "bullmq")
SYSTEMS = ("qworker", *PEERS)

# What one worker process can do. Dramatiq runs coroutines too, but each occupies a thread.
WITH_THREADS = ("qworker", "celery", "dramatiq", "huey", "taskiq")
WITH_COROUTINES = ("qworker", "taskiq", "bullmq")
WITH_MANY_QUEUES = ("qworker", "celery", "rq", "dramatiq", "taskiq")


def python_module(command_line: str) -> list[str]:
    return [sys.executable, "-m", *command_line.split()]
