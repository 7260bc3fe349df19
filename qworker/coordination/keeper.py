"""Renews the leases of a process that has no worker to do so: those of locks and producers."""

import contextlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from qworker.errors import QworkerError
from qworker.store import Store
from qworker.store.operations.leases import RenewLeases
from qworker.store.operations.request import Request


class _Keeper:
    """A thread for each store, so that a Redis that is away costs no lock in another."""

    def __init__(self) -> None:
        self._leases: dict[str, tuple[Store, float]] = {}
        self._served: set[tuple[Store, float]] = set()
        self._lock = threading.Lock()
        # It starts a thread only when first used, and Python waits for that before it exits.
        self._sender = ThreadPoolExecutor(4, "qworker-sender")

    def keep(self, store: Store, lease: str, term: float) -> None:
        with self._lock:
            kind = self._leases[lease] = store, term
            is_served = kind in self._served
            self._served.add(kind)
        if is_served:
            return
        # Outside the lock, which may be older than gevent's patches: `start` switches greenlets.
        try:
            threading.Thread(None, self._renew, "qworker-keeper", kind, daemon=True).start()
        except RuntimeError:
            self._served.discard(kind)
            raise

    def drop(self, lease: str) -> None:
        self._leases.pop(lease, None)

    def send_later(self, store: Store, request: Request[Any]) -> None:
        """Failing that, the lease runs out or the job ends, which frees the same."""
        with contextlib.suppress(RuntimeError):
            self._sender.submit(store.call, request)

    def _renew(self, store: Store, term: float) -> None:
        while True:
            time.sleep(term / 5)
            with self._lock:
                leases = [
                    name for name, kind in self._leases.copy().items() if kind == (store, term)
                ]
                if not leases:
                    return self._served.remove((store, term))
            with contextlib.suppress(QworkerError):
                store.call(RenewLeases(leases))


_keepers: dict[int, _Keeper] = {}


def keeper() -> _Keeper:
    """This process's own. A forked child has no threads, and must not renew its parent's leases."""
    return _keepers.get(os.getpid()) or _keepers.setdefault(os.getpid(), _Keeper())
