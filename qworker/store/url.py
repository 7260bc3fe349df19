"""Reads a Redis URL. No message here repeats it, since it may hold a password."""

import contextlib
import re
from urllib.parse import unquote

from msgspec import Struct

from qworker import durations
from qworker.errors import ConfigError
from qworker.text import suggestion

Address = tuple[str, int] | str

_OPTIONS = (
    *("db", "username", "password", "timeout", "sentinel_username", "sentinel_password"),
    *("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname"),
)
# A password may hold any mark unescaped, but an `@` in an option or a socket's path is not its end.
_LOGIN = rf"(?!/)(?:(?![?&](?:{'|'.join(_OPTIONS)})=).)*"
_URL = re.compile(
    rf"(?P<scheme>[a-z+]+)://(?:(?P<login>{_LOGIN})@)?"
    r"(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.I | re.S,
)
_SCHEME = re.compile(
    r"(?P<unix>unix|(?:redis|valkey)\+(?:unix|socket))"
    r"|(?:redis|valkey)(?P<tls>s)?(?:\+(?P<mode>sentinel|cluster))?"
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[\w.\-]*))(?::(?P<port>[0-9]{1,5}))?")
_CHOICES = {"ssl_cert_reqs": ("required", "none"), "ssl_check_hostname": ("true", "false")}


class Endpoint(Struct, frozen=True):
    addresses: list[Address]
    options: dict[str, str] = {}
    db: int = 0
    tls: bool = False
    sentinel_service: str | None = None
    timeout: float = 2.0

    def __repr__(self) -> str:
        return ",".join(a if isinstance(a, str) else f"{a[0]}:{a[1]}" for a in self.addresses)


def parse(url: str) -> Endpoint:
    if not isinstance(url, str):
        raise _invalid(f"it must be a string, not a {type(url).__name__}; pass str(url)")
    parts = _URL.fullmatch(url.strip())
    scheme = parts and _SCHEME.fullmatch(parts["scheme"].lower())
    if not parts or not scheme:
        raise _invalid(
            "it must start with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://"
        )
    options = _options(parts["query"] or "")
    if parts["login"]:
        username, colon, password = parts["login"].partition(":")
        # As for redis-cli, a lone word is the password.
        if not colon and "password" not in options:
            username, password = "", username
        login = {"username": username, "password": password}
        options |= {name: _unescaped(value) for name, value in login.items() if value}
    tls, service = bool(scheme["tls"]), None
    if not tls and any(name.startswith("ssl_") for name in options):
        raise _invalid("it has ssl_ options, so it must start with rediss://")
    if "ssl_keyfile" in options and "ssl_certfile" not in options:
        raise _invalid("ssl_keyfile needs ssl_certfile beside it")
    path = [_unescaped(part) for part in parts["path"].split("/") if part]
    addresses: list[Address]
    if scheme["unix"]:
        if parts["hosts"] or not path:
            raise _invalid("a socket is written unix:///path/to/redis.sock")
        addresses, path = [_unescaped(parts["path"])], []
    else:
        port = 26379 if scheme["mode"] == "sentinel" else 6379
        hosts = [host for host in map(str.strip, parts["hosts"].split(",")) if host]
        addresses = [_address(host, port) for host in hosts or ["localhost"]]
        if len(addresses) > 1 and not scheme["mode"]:
            raise _invalid("several hosts need redis+sentinel:// or redis+cluster://")
    if scheme["mode"] == "sentinel":
        if not path:
            raise _invalid("name the service, as in redis+sentinel://host:26379/mymaster")
        service = path.pop(0)
    db = options.get("db", "/".join(path) or "0")
    if not re.fullmatch("[0-9]{1,9}", db):
        raise _invalid("the database must be a number, as in redis://host:6379/0")
    return Endpoint(addresses, options, int(db), tls, service, _timeout(options))


def _timeout(options: dict[str, str]) -> float:
    with contextlib.suppress(ConfigError):
        if 0 < (timeout := durations.parse(options.get("timeout", "2"))) <= 3600:
            return timeout
    raise _invalid("timeout must be a duration of up to an hour, such as 5 or 500ms")


def _address(host: str, default_port: int) -> Address:
    match = _HOST.fullmatch(host)
    if not match or not 0 < (port := int(match["port"] or default_port)) < 65536:
        raise _invalid("write the server as host:port, with a port from 1 to 65535")
    return match["ipv6"] or match["name"] or "localhost", port


def _options(query: str) -> dict[str, str]:
    # Not parse_qsl, which would turn a password's `+` into a space.
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    options = {name.lower(): _unescaped(value) for name, _, value in pairs}
    for name in options:
        if name not in _OPTIONS:
            hint = suggestion(name, _OPTIONS)
            raise _invalid(f"it has an option other than {', '.join(_OPTIONS)}.{hint}")
        if name in _CHOICES:
            options[name] = options[name].lower().removeprefix("cert_")
            if options[name] not in _CHOICES[name]:
                raise _invalid(f"{name} must be {' or '.join(_CHOICES[name])}")
    return options


def _unescaped(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def _invalid(problem: str) -> ConfigError:
    return ConfigError(f"the Redis URL is not valid: {problem}")
