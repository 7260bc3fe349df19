"""Renews the leases of a process that has no worker to do so: those of locks and producers."""

import contextlib
import os
import threading

from qworker.errors import QworkerError
from qworker.store import Store


class _Keeper:
    def __init__(self) -> None:
        self._leases: dict[str, Store] = {}
        self._interval = 0.0
        self._changed = threading.Condition()

    def keep(self, store: Store, lease: str, term: float) -> None:
        with self._changed:
            self._leases[lease] = store
            if not self._interval:
                threading.Thread(target=self._renew, name="qworker-keeper", daemon=True).start()
            if not self._interval or term / 5 < self._interval:
                self._interval = term / 5
                self._changed.notify()

    def drop(self, lease: str) -> None:
        self._leases.pop(lease, None)

    def _renew(self) -> None:
        while True:
            with self._changed:
                self._changed.wait(self._interval)
                by_store: dict[Store, list[str]] = {}
                for lease, store in self._leases.copy().items():
                    by_store.setdefault(store, []).append(lease)
                if not by_store:
                    self._interval = 0
                    return
            for store, leases in by_store.items():
                with contextlib.suppress(QworkerError):
                    store.call("renew", *leases)


keeper = _Keeper()
# A child must not keep its parent's locks alive.
os.register_at_fork(after_in_child=keeper.__init__)  # type: ignore[misc]
