"""A loopback TCP proxy that delays requests: `python -m benchmarks.delay_proxy FROM TO SECONDS`.

It uses threads because an event loop rounds its timers up to a whole millisecond.
"""

import socket
import sys
import time
from contextlib import suppress
from threading import Thread


def forward(source: socket.socket, target: socket.socket, delay: float) -> None:
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):  # the rig ends clients by killing them
        while data := source.recv(256 * 1024):
            if delay:
                time.sleep(delay)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def serve(port: int, server_port: int, delay: float) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        client, _ = listener.accept()
        server = socket.create_connection(("127.0.0.1", server_port))
        Thread(target=forward, args=(client, server, delay)).start()
        Thread(target=forward, args=(server, client, 0)).start()


if __name__ == "__main__":
    serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
