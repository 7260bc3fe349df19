import collections
import contextlib
import random
import socket
import subprocess

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from qworker.store.embedded import server_program
from tests.support import wait_until

_reservations = collections.deque()


def free_port():
    """One that stays free while its server restarts.

    It is below the range of outgoing connections, and holding the UDP port of the same
    number keeps tests in other processes off it.
    """
    if len(_reservations) > 64:
        _reservations.popleft().close()
    while True:
        address = "127.0.0.1", random.SystemRandom().randrange(12_000, 32_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError), socket.socket() as probe:
            reservation.bind(address)
            probe.bind(address)
            _reservations.append(reservation)
            return address[1]
        reservation.close()


class RedisServer:
    """A server on a private loopback port. `client` is redis-py, to look behind qworker's back."""

    def __init__(self, directory, *arguments):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.arguments = directory, arguments
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, retry=Retry(NoBackoff(), 1), protocol=2)
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        settings = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(
            [*self._program(), *settings, "--logfile", "redis.log", *map(str, self.arguments)],
            cwd=self.directory,
        )
        wait_until(self._answers, what="Redis answers")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def keys_of(self, app_name):
        prefix = f"qworker:{{{app_name}}}:"
        return {key.decode()[len(prefix) :] for key in self.client.scan_iter(prefix + "*", 10_000)}

    def _program(self):
        return [server_program()]

    def _answers(self):
        assert self.process.poll() is None, (self.directory / "redis.log").read_text()
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False
