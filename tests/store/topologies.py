"""Replicas, Sentinels and Clusters, on loopback."""

import contextlib
import itertools

from tests.store.certificates import TLS_FILES
from tests.support import wait_until
from tests.support.servers import RedisServer, free_port

SLOTS = 16384


@contextlib.contextmanager
def replicated(folder):
    settings = "--repl-diskless-sync", "no"
    with (
        RedisServer(folder / "primary", *settings) as primary,
        RedisServer(folder / "replica", *settings) as replica,
    ):
        replica.client.replicaof("127.0.0.1", primary.port)
        wait_until(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
        catch_up(primary)
        yield primary, replica


def catch_up(primary):
    """Returns once the replica has all that was written before the call."""
    wait_until(lambda: primary.client.pipeline(False).incr("mark").wait(1, 500).execute()[1])


class Sentinel(RedisServer):
    def __init__(self, directory, primary, *lines):
        super().__init__(directory)
        watch = f"sentinel monitor main 127.0.0.1 {primary.port} 1"
        haste = "sentinel down-after-milliseconds main 1500", "sentinel failover-timeout main 3000"
        (directory / "sentinel.conf").write_text("\n".join([watch, *haste, *lines, ""]))

    def _program(self):
        return [*super()._program(), "sentinel.conf", "--sentinel"]

    def knows_a_replica(self):
        replicas = self.client.sentinel_slaves("main")
        return any(each["master-link-status"] == "ok" for each in replicas)

    def primary_port(self):
        return int(self.client.sentinel_master("main")["port"])


class Cluster(contextlib.ExitStack):
    """Three primaries."""

    def __init__(self, folder, *settings, certificates=None):
        super().__init__()
        self._folder, self._settings, self._certificates = folder, settings, certificates
        self.nodes = [self._new_node(f"node{i}") for i in range(3)]

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            for i, node in enumerate(self.nodes):
                stack.enter_context(node)
                _cluster(node, "ADDSLOTSRANGE", i * SLOTS // 3, (i + 1) * SLOTS // 3 - 1)
                _cluster(node, "SET-CONFIG-EPOCH", i + 1)
            for a, b in itertools.combinations(self.nodes, 2):
                _meet(a, b)
            wait_until(lambda: all(b"state:ok" in _cluster(node, "INFO") for node in self.nodes))
            self.push(stack.pop_all())
        return self

    def _new_node(self, name):
        bus_port, tls_port = free_port(), free_port()
        settings = f"--cluster-enabled yes --cluster-port {bus_port} --repl-diskless-sync no"
        if self._certificates:
            settings += f" --tls-port {tls_port} --tls-cluster yes --tls-auth-clients no "
            settings += TLS_FILES.format(self._certificates)
        node = RedisServer(self._folder / name, *settings.split(), *self._settings)
        node.bus_port, node.tls_port = bus_port, tls_port
        return node

    def add_replica(self, primary):
        """Returns once it is in step, and every node knows it for a replica."""
        replica, primary_id = (
            self.enter_context(self._new_node("replica")),
            _cluster(primary, "MYID"),
        )
        for node in self.nodes:
            _meet(replica, node)
        wait_until(lambda: primary_id in _cluster(replica, "NODES"))
        _cluster(replica, "REPLICATE", primary_id)
        wait_until(lambda: replica.client.info().get("master_link_status") == "up")
        primary.client.publish("moves", "the offset on, without which no replica is listed")
        for node in self.nodes:
            wait_until(lambda node=node: any(len(each) > 3 for each in _cluster(node, "SLOTS")))
        return replica

    def slot_of(self, app_name):
        return _cluster(self.nodes[0], "KEYSLOT", app_name)

    def by_ownership(self, slot):
        """The node that had the slot at the start, then the two others."""
        first = next(i for i in range(3) if slot < (i + 1) * SLOTS // 3)
        return self.nodes[first:] + self.nodes[:first]

    def move(self, slot, source, target, meanwhile):
        """Calls `meanwhile` with some of the keys on each side."""
        source_id, target_id = _cluster(source, "MYID"), _cluster(target, "MYID")
        _cluster(target, "SETSLOT", slot, "IMPORTING", source_id)
        _cluster(source, "SETSLOT", slot, "MIGRATING", target_id)
        count = 3
        while keys := _cluster(source, "GETKEYSINSLOT", slot, count):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 10_000)
            if count == 3:
                meanwhile()
            count = 500
        for node in dict.fromkeys([target, source, *self.nodes]):
            _cluster(node, "SETSLOT", slot, "NODE", target_id)


def _meet(node, other):
    _cluster(node, "MEET", "127.0.0.1", other.port, other.bus_port)


def _cluster(node, *arguments):
    return node.client.execute_command("CLUSTER", *arguments)
