"""One non-blocking socket to Redis, which serves threads and event loops alike."""

import os
import select
import socket
import time
from collections.abc import Callable, Generator
from typing import Any

import hiredis

from qworker.errors import ConfigError
from qworker.records import new_id
from qworker.store.url import Address, Endpoint

# What a conversation waits for: a connection, with POLLIN or POLLOUT and a timeout; seconds
# to sleep; or a blocking function, whose result is sent back.
Step = tuple["Connection", int, float] | float | Callable[[], Any]
Conversation = Generator[Step, Any, Any]

# Names a request that must take effect only once: its first connection, and its number there.
Receipt = tuple[()] | tuple[bytes, bytes]

INCOMPLETE: Any = object()


class NoAnswer(ConnectionError):
    def __init__(self, timeout: float) -> None:
        super().__init__(f"no answer in {timeout:g} s")


class Connection:
    def __init__(self, endpoint: Endpoint, address: Address) -> None:
        """Blocks until it is connected."""
        self.address, self.timeout = address, endpoint.timeout
        self._id, self._requests = new_id().encode(), 0
        self._reader = hiredis.Reader(notEnoughData=INCOMPLETE)
        self._buffer = bytearray(65536)
        self._would_block: tuple[type[OSError], ...] = (BlockingIOError,)
        try:
            self._socket = _open_socket(address, endpoint.timeout)
        except TimeoutError:
            raise NoAnswer(endpoint.timeout) from None
        if endpoint.tls:
            self._secure(endpoint, address[0])
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def _secure(self, endpoint: Endpoint, host: str) -> None:
        import ssl

        options, files = endpoint.options, "ssl_ca_certs"
        try:
            context = ssl.create_default_context(cafile=options.get("ssl_ca_certs"))
            if "ssl_certfile" in options:
                files = "ssl_certfile or ssl_keyfile"
                # With an empty passphrase, OpenSSL does not prompt for one.
                context.load_cert_chain(options["ssl_certfile"], options.get("ssl_keyfile"), "")
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"the Redis URL's {files} is unusable ({error}); "
                "it must name a readable PEM file that has no passphrase"
            ) from None
        is_verified = options.get("ssl_cert_reqs") != "none"
        context.check_hostname = is_verified and options.get("ssl_check_hostname") != "false"
        context.verify_mode = ssl.CERT_REQUIRED if is_verified else ssl.CERT_NONE
        try:
            self._socket = context.wrap_socket(self._socket, server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            raise ConfigError(
                f"the certificate of Redis at {endpoint} is not trusted ({error.verify_message}); "
                "use a host name that it holds, and name its authority with "
                "?ssl_ca_certs=/path/to/ca.pem"
            ) from None
        except TimeoutError:
            problem = "no answer to the TLS handshake; without TLS, the URL starts with redis://"
            raise ConnectionError(problem) from None
        self._would_block = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        if hasattr(self, "_socket"):
            self._socket.close()

    __del__ = close

    def new_receipt(self) -> Receipt:
        self._requests += 1
        return self._id, b"%d" % self._requests

    def ask(self, command: tuple[Any, ...], blocks_for: float = 0) -> Conversation:
        unsent = self._send(hiredis.pack_command(command))
        while unsent:
            yield self, select.POLLOUT, self.timeout
            unsent = self._send(unsent)
        while True:
            yield self, select.POLLIN, self.timeout + blocks_for
            if (reply := self.receive()) is not INCOMPLETE:
                return reply

    def call(self, *command: Any) -> Any:
        """Blocks for the reply, and raises it if it is an error."""
        if unsent := self._send(hiredis.pack_command(command)):
            self._send_all(unsent)
        while True:
            self.wait(select.POLLIN, self.timeout)
            if (reply := self.receive()) is not INCOMPLETE:
                if type(reply) is hiredis.ReplyError:
                    raise reply
                return reply

    def tell(self, *commands: tuple[Any, ...]) -> None:
        """Blocks until they are sent."""
        self._send_all(b"".join(map(hiredis.pack_command, commands)))

    def _send_all(self, data: bytes | memoryview) -> None:
        while data := self._send(data):
            self.wait(select.POLLOUT, self.timeout)

    def _send(self, data: bytes | memoryview) -> bytes | memoryview:
        try:
            sent = self._socket.send(data)
        except self._would_block:
            return data
        return b"" if sent == len(data) else memoryview(data)[sent:]

    def receive(self) -> Any:
        """The reply, which may be a ReplyError, or INCOMPLETE."""
        while True:
            try:
                size = self._socket.recv_into(self._buffer)
            except self._would_block:
                return INCOMPLETE
            if not size:
                raise ConnectionResetError("the server closed the connection")
            self._reader.feed(self._buffer, 0, size)  # type: ignore[arg-type]
            try:
                reply = self._reader.gets()
            except hiredis.ProtocolError:
                raise ConnectionError("the server does not answer as Redis does") from None
            if reply is not INCOMPLETE:
                return reply

    def next_received(self) -> Any:
        """A reply that arrived together with the one before it, or INCOMPLETE."""
        return self._reader.gets()

    def is_local(self) -> bool:
        """Whether Redis is on this host, with no proxy or tunnel in between."""
        try:
            seen = dict(pair.split("=", 1) for pair in self.call("CLIENT", "INFO").decode().split())
        except (hiredis.ReplyError, ValueError):
            return False
        if isinstance(self.address, str):
            return seen.get("laddr") == f"{self.address}:0"
        host, port = self._socket.getsockname()[:2]
        is_loopback = host == "::1" or host.startswith("127.")
        return is_loopback and seen.get("addr") in (f"{host}:{port}", f"[{host}]:{port}")

    def wait(self, event: int, timeout: float) -> None:
        poll = self._poll
        if event != select.POLLIN:
            poll = select.poll()
            poll.register(self._socket, event)
        # The second look is for a process that was suspended while the reply arrived.
        if not poll.poll(timeout * 1000) and not poll.poll(0):
            raise NoAnswer(timeout)

    def log_in(self, username: str | None, password: str | None) -> None:
        if username or password:
            self.call("AUTH", os.fsencode(username or "default"), os.fsencode(password or ""))


def drive(conversation: Conversation) -> Any:
    """Waits for a conversation by blocking."""
    try:
        step = next(conversation)
        while True:
            try:
                result = None
                if type(step) is tuple:
                    step[0].wait(step[1], step[2])
                elif callable(step):
                    result = step()
                else:
                    time.sleep(step)  # type: ignore[arg-type]
            except BaseException as error:
                step = conversation.throw(error)
            else:
                step = conversation.send(result)
    except StopIteration as done:
        return done.value


def _open_socket(address: Address, timeout: float) -> socket.socket:
    if not isinstance(address, str):
        try:
            opened = socket.create_connection(address, timeout)
        except UnicodeError:
            raise ConfigError("the Redis URL's host name is not valid") from None
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return opened
    opened = socket.socket(socket.AF_UNIX)
    opened.settimeout(timeout)
    try:
        opened.connect(address)
    except OSError:
        opened.close()
        raise
    return opened
