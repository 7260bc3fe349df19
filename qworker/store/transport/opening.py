"""Has redis-py open connections: it does the TCP, keepalive, TLS, login and choice of database.

qworker then takes the socket and talks over it directly, which is nearly twice as fast as
redis-py's client and also serves event loops. Only this module and `tls.py` use
redis-py's private names.

redis-py is imported when the first connection needs it: that takes a tenth of a second, and
loads OpenTelemetry's SDK if it is installed.
"""

import contextlib
import os
import socket
import ssl
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from hiredis import ReplyError

from qworker.errors import ConfigError
from qworker.store.transport.connection import Connection, NoAnswer, NotRedis, raise_if_foreign
from qworker.store.transport.credentials import NamedProvider
from qworker.store.transport.url import CONNECTION_OPTIONS, Address, Endpoint

if TYPE_CHECKING:
    import redis


def preload_redis_py() -> None:
    """Lets a process pay for the import at a moment when no job waits for it."""
    import redis  # noqa: F401


class Opener:
    """Raises OSError or ReplyError as a Connection does, or ConfigError if no retry can help."""

    def __init__(self, endpoint: Endpoint, credentials: str | None = None) -> None:
        self._endpoint = endpoint
        self.provider = NamedProvider(credentials) if credentials else None
        if self.provider and endpoint.options.keys() & {"username", "password"}:
            raise ConfigError(
                f"the Redis URL has a login, and so has the credential provider {credentials}; "
                "remove one of them"
            )

    def open(self, address: Address) -> Connection:
        endpoint = self._endpoint
        settings = self._settings(address, endpoint.connect_timeout, endpoint.timeout)
        opened = settings.pop("connection_class")(db=endpoint.db, **settings, **self._login())
        with self._translating_errors(min(endpoint.connect_timeout, endpoint.timeout)):
            opened.connect()
        taken: socket.socket
        taken, opened._sock = opened._sock, None
        return Connection(taken, address, endpoint.timeout)

    @contextlib.contextmanager
    def client_of(
        self, address: Address, timeout: float, *, is_sentinel: bool = False
    ) -> Iterator[redis.Redis]:
        """A redis-py client, to ask a Sentinel or a Cluster's node where the primary is."""
        import redis

        login = self._login("sentinel_" if is_sentinel else "")
        pool = redis.ConnectionPool(**self._settings(address, timeout, timeout), **login)
        with self._translating_errors(timeout), contextlib.closing(pool):
            yield redis.Redis(connection_pool=pool)

    def _settings(self, address: Address, connect_timeout: float, timeout: float) -> dict[str, Any]:
        import redis

        from qworker.store.transport.tls import TlsConnection

        endpoint = self._endpoint
        given = {n: v for n, v in endpoint.options.items() if n in CONNECTION_OPTIONS}
        settings: dict[str, Any] = {
            "protocol": 2,
            # Announcing the library takes a permission that qworker's user need not have.
            **({} if given.keys() & {"lib_name", "lib_version"} else {"driver_info": None}),
            **{
                name: value for name, value in given.items() if name not in ("username", "password")
            },
            "socket_connect_timeout": connect_timeout,
            "socket_timeout": timeout,
        }
        if isinstance(address, str):
            settings.pop("socket_keepalive", None)
            return settings | {
                "connection_class": redis.UnixDomainSocketConnection,
                "path": address,
            }
        settings |= {"connection_class": redis.Connection, "host": address[0], "port": address[1]}
        if endpoint.tls:
            hosts = [each[0] for each in endpoint.addresses]
            settings |= {"connection_class": TlsConnection, "url_hosts": hosts}
        return settings

    def _login(self, prefix: str = "") -> dict[str, Any]:
        if self.provider and not prefix:
            return {"credential_provider": self.provider}
        username, password = (
            self._endpoint.options.get(prefix + n) for n in ("username", "password")
        )
        if not (username or password):
            return {}
        # With its user named, a password is also accepted by a server that needs none.
        return {
            "username": os.fsencode(username or "default"),
            "password": os.fsencode(password or ""),
        }

    @contextlib.contextmanager
    def _translating_errors(self, timeout: float) -> Iterator[None]:
        import redis

        began = time.monotonic()
        try:
            yield
        except redis.AuthenticationError:
            raise ReplyError("WRONGPASS") from None
        except redis.ResponseError as error:
            code = "NOPERM" if isinstance(error, redis.exceptions.NoPermissionError) else "ERR"
            raise ReplyError(f"{code} {error}") from None
        except redis.InvalidResponse:
            raise NotRedis from None
        except redis.TimeoutError as error:
            if isinstance(error.__context__, TimeoutError):
                raise_if_foreign(error.__context__, began, timeout)
            if self._endpoint.tls and "handshake" in str(error.__context__):
                problem = (
                    "no answer to the TLS handshake; without TLS, the URL starts with redis://"
                )
                raise ConnectionError(problem) from None
            raise NoAnswer(timeout) from None
        except redis.ConnectionError as error:
            cause = error.__cause__ or error.__context__
            if isinstance(cause, ssl.SSLCertVerificationError):
                raise ConfigError(
                    f"the certificate of Redis at {self._endpoint} is not trusted "
                    f"({cause.verify_message}); use a host name that it holds, and name its "
                    "authority with ?ssl_ca_certs=/path/to/ca.pem"
                ) from None
            raise (
                cause if isinstance(cause, OSError) else ConnectionResetError(str(error))
            ) from None
        except UnicodeError:
            raise ConfigError("the Redis URL's host name is not valid") from None
        except (redis.RedisError, ImportError) as error:
            raise ConfigError(f"redis-py cannot use the Redis URL's options: {error}") from None
