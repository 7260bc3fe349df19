"""Finds the primary, the server that takes the app's writes, and finds it again after a failure."""

import contextlib
import math
import time
from typing import Any

from hiredis import ReplyError

from qworker.errors import ConfigError
from qworker.store.transport.opening import Opener
from qworker.store.transport.refusals import is_wrong_login, raise_unless_ours, reason_of
from qworker.store.transport.url import Address, Endpoint

# A Sentinel answers from memory, so one that takes longer than this is taken for gone.
_SENTINEL_TIMEOUT = 0.5
_SENTINEL_INTERVAL = 1.0


class Locator:
    """For a URL that names one server. If that is a Cluster's node, its redirects are followed."""

    # When to call `check`, on the monotonic clock.
    check_due = math.inf

    def __init__(self, endpoint: Endpoint, opener: Opener, slot_key: bytes) -> None:
        self._endpoint, self._opener, self._slot_key = endpoint, opener, slot_key
        self._known = list(endpoint.addresses)
        self.primary: Address | None = None
        # Grows with every failure or change of the primary. Older connections are not used again.
        self.era = 0

    def find(self) -> Address:
        """Blocks."""
        primary = self.primary = self.primary or self._discover()
        return primary

    def forget(self) -> None:
        self._move_to(None)

    def follow(self, redirect: str) -> None:
        """Takes a Cluster's `MOVED SLOT HOST:PORT`. An empty host is the one that said so."""
        host, _, port = redirect.split()[2].rpartition(":")
        self._move_to((host or (self.primary or self._known[0])[0], int(port)))

    def check(self) -> None:
        """Blocks to learn whether the primary has changed without a failure."""

    def _move_to(self, primary: Address | None) -> None:
        self.primary = primary
        self.era += 1

    def _discover(self) -> Address:
        return self._known[0]


class _SentinelLocator(Locator):
    check_due = 0.0

    def check(self) -> None:
        """A replaced primary takes writes for some seconds more, and then loses them."""
        began = time.monotonic()
        self.check_due = began + _SENTINEL_INTERVAL
        if self.primary:
            with contextlib.suppress(ConnectionError, ConfigError):
                if (primary := self._discover()) != self.primary:
                    self._move_to(primary)
        # Sentinels that have gone silent must not hold up every request to a healthy primary.
        self.check_due += 10 * (time.monotonic() - began)

    def _discover(self) -> Address:
        service, timeout = (
            self._endpoint.sentinel_service,
            min(self._endpoint.timeout, _SENTINEL_TIMEOUT),
        )
        problem: Exception = ConnectionError(f"no sentinel knows the service {service!r}")
        is_reached = False
        for address in list(self._known):
            try:
                with self._opener.client_of(address, timeout, is_sentinel=True) as sentinel:
                    # Not redis-py's `discover_master`, which reads SENTINEL MASTERS: that names
                    # the old primary until a failover is complete.
                    found: Any = sentinel.sentinel_get_master_addr_by_name(service, True)
            except (OSError, ReplyError) as error:
                raise_unless_ours(error)
                if is_wrong_login(error):
                    is_reached = True
                    problem = ConfigError(
                        f"a sentinel of {self._endpoint} refused the login; "
                        "check sentinel_username and sentinel_password in the URL"
                    )
                elif not is_reached:
                    problem = ConnectionError(f"no sentinel answers: {reason_of(error)}")
                continue
            is_reached = True
            if found:
                # It answered, so it is asked first next time.
                self._known = list(dict.fromkeys([address, *self._known]))
                return found[0].decode(), int(found[1])
        raise problem


class _ClusterLocator(Locator):
    def forget(self) -> None:
        # It may be silent, so it is asked last.
        self._known = sorted(self._known, key=lambda address: address == self.primary)
        super().forget()

    def _discover(self) -> Address:
        """Asks one node at each try. It learns of all nodes, so those in the URL may fail later."""
        from redis.crc import key_slot

        asked, *others = self._known
        self._known = [*others, asked]
        try:
            with self._opener.client_of(asked, self._endpoint.timeout) as node:
                ranges: Any = node.execute_command("CLUSTER", "SLOTS")  # type: ignore[no-untyped-call]
        except ReplyError:
            # Such as for a user without that permission. The node's redirect will lead the way.
            return asked
        primary, learnt, slot = asked, [], key_slot(self._slot_key)
        for first, last, *nodes in ranges:
            addresses = [(host.decode() if host else asked[0], port) for host, port, *_ in nodes]
            learnt += addresses
            if first <= slot <= last:
                primary = addresses[0]
        self._known = list(dict.fromkeys([asked, *learnt, *self._endpoint.addresses]))
        return primary


def locator_for(endpoint: Endpoint, opener: Opener, slot_key: bytes) -> Locator:
    if endpoint.sentinel_service:
        return _SentinelLocator(endpoint, opener, slot_key)
    return (_ClusterLocator if endpoint.is_cluster else Locator)(endpoint, opener, slot_key)
