import collections
import contextlib
import os
import random
import signal
import socket
import struct
import subprocess
from pathlib import Path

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
        self.process = self._environment = None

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
            env=self._environment,
        )
        wait_until(self._answers, what="Redis answers")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextlib.contextmanager
    def stalled(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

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


class SteppingServer(RedisServer):
    """A server whose wall clock can be set, as NTP or an operator would. Only on Linux."""

    def __init__(self, directory, *arguments):
        super().__init__(directory, *arguments)
        shim, self._step = directory / "clock_shim.so", directory / "clock_step"
        source = Path(__file__).with_name("clock_shim.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, source], check=True)
        self._step.write_bytes(bytes(8))
        self._environment = os.environ | {"LD_PRELOAD": shim, "CLOCK_STEP_FILE": self._step}

    def set_clock(self, seconds_ahead):
        with self._step.open("r+b") as file:
            file.write(struct.pack("q", seconds_ahead))
