"""Stops runners when their worker cannot. It runs as a script, on the standard library alone.

Each line of input is a process group and the time, on the monotonic clock, at which its
lease is about to end; 0 forgets the group. At that time the group is suspended, until a
later one comes. At the end of input the worker is dead, and every group is killed.
"""

import os
import select
import signal
import time


def send(group: int, number: int) -> None:
    try:  # noqa: SIM105 - contextlib would add to the memory of every worker
        os.killpg(group, number)
    except OSError:
        pass


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    ends: dict[int, float] = {}
    running: set[int] = set()
    unread = b""
    while True:
        next_end = min((ends[group] for group in running), default=float("inf"))
        if select.select([0], [], [], max(0, min(next_end - time.monotonic(), 3600)))[0]:
            data = os.read(0, 65536)
            if not data:
                break
            *lines, unread = (unread + data).split(b"\n")
            ends.update((int(group), float(end)) for group, end in map(bytes.split, lines))
        for group, end in list(ends.items()):
            if not end:
                del ends[group]
                running.discard(group)
            elif end <= time.monotonic():
                running.discard(group)
                send(group, signal.SIGSTOP)
            elif group not in running:
                running.add(group)
                send(group, signal.SIGCONT)
    for group in ends:
        send(group, signal.SIGKILL)


if __name__ == "__main__":
    main()
