import contextlib
import socket
import threading


class Proxy:
    """Stands between qworker and a Redis on loopback, and loses what it is told to."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        # Given a request's bytes, says whether to let it run and then cut off its reply.
        self.drops_reply_to = lambda request: False
        # The same, to cut the connection before the request has run.
        self.drops_request = lambda request: False
        self.dropped = 0
        # While clear, traffic is held back, as in a partition; later it arrives late.
        self.is_open = threading.Event()
        self.is_open.set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in [self._listener, *self._sockets]:
            _close(each)
        self.is_open.set()

    def point_at(self, port):
        """As when a name is given a new address: open connections stay where they are."""
        self._target = ("127.0.0.1", port)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets = [s for s in self._sockets if s.fileno() >= 0] + [client, server]
                last_request = [b""]
                for pump in (self._pump_requests, self._pump_replies):
                    arguments = client, server, last_request
                    threading.Thread(target=pump, args=arguments, daemon=True).start()

    def _pump_requests(self, client, server, last_request):
        with contextlib.suppress(OSError):
            while data := client.recv(1 << 20):
                self.is_open.wait()
                if self.drops_request(data):
                    self.dropped += 1
                    break
                last_request[0] += data
                server.sendall(data)
            self.is_open.wait()
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_WR)

    def _pump_replies(self, client, server, last_request):
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 20):
                self.is_open.wait()
                request, last_request[0] = last_request[0], b""
                if request and not data.startswith(b"-") and self.drops_reply_to(request):
                    self.dropped += 1
                    break
                client.sendall(data)
        _close(client)
        _close(server)


def _close(each):
    with contextlib.suppress(OSError):
        each.shutdown(socket.SHUT_RDWR)
    each.close()
