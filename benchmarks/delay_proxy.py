"""A loopback TCP proxy that delays requests: `python -m benchmarks.delay_proxy FROM TO SECONDS`.

It uses threads because an event loop rounds its timers up to a whole millisecond.
"""

import socket
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread


def received(source: socket.socket) -> Iterator[bytes]:
    with suppress(OSError):  # the rig ends clients by killing them
        while data := source.recv(256 * 1024):
            yield data


def delayed(chunks: Iterable[bytes], delay: float) -> Iterator[bytes]:
    """Chunks wait side by side, as on a wire, so pipelined requests pay the delay once."""
    in_flight = SimpleQueue()

    def stamp() -> None:
        for chunk in chunks:
            in_flight.put((time.monotonic() + delay, chunk))
        in_flight.put(None)

    Thread(target=stamp).start()
    for due, chunk in iter(in_flight.get, None):
        time.sleep(max(0, due - time.monotonic()))
        yield chunk


def send(chunks: Iterable[bytes], target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for chunk in chunks:
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


def serve(port: int, server_port: int, delay: float) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        client, _ = listener.accept()
        server = socket.create_connection(("127.0.0.1", server_port))
        Thread(target=send, args=(delayed(received(client), delay), server)).start()
        Thread(target=send, args=(received(server), client)).start()


if __name__ == "__main__":
    serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
