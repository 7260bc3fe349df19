"""Reads a Redis URL. No message here repeats it, since it may hold a password."""

import re
from urllib.parse import parse_qsl, unquote

from msgspec import Struct

from qworker import durations
from qworker.errors import ConfigError
from qworker.text import suggestion

Address = tuple[str, int] | str

_URL = re.compile(
    r"(?P<scheme>[a-z+]+)://(?:(?P<login>.*)@)?(?P<hosts>[^/?]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.I | re.S,
)
_SCHEME = re.compile(r"(?:redis|valkey)(?P<tls>s)?(?:\+(?P<mode>sentinel|cluster|unix))?|unix")
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[\w.\-]*))(?::(?P<port>[0-9]{1,5}))?")
_OPTIONS = (
    *("db", "username", "password", "timeout", "sentinel_username", "sentinel_password"),
    *("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname"),
)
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
    parts = _URL.fullmatch(url.strip())
    scheme = parts and _SCHEME.fullmatch(parts["scheme"].lower())
    if not parts or not scheme:
        raise _invalid(
            "it must start with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://"
        )
    options = _options(parts["query"] or "")
    if parts["login"]:
        username, _, password = parts["login"].partition(":")
        options |= {"username": unquote(username), "password": unquote(password)}
    tls, service = bool(scheme["tls"]), None
    if not tls and any(name.startswith("ssl_") for name in options):
        raise _invalid("it has ssl_ options, so it must start with rediss://")
    path = [unquote(part) for part in parts["path"].split("/") if part]
    addresses: list[Address]
    if scheme[0].endswith("unix"):
        if parts["hosts"] or not path:
            raise _invalid("a socket is written unix:///path/to/redis.sock")
        addresses, path = [unquote(parts["path"])], []
    else:
        port = 26379 if scheme["mode"] == "sentinel" else 6379
        addresses = [_address(host.strip(), port) for host in parts["hosts"].split(",")]
        if len(addresses) > 1 and not scheme["mode"]:
            raise _invalid("several hosts need redis+sentinel:// or redis+cluster://")
    if scheme["mode"] == "sentinel":
        if not path:
            raise _invalid("name the service, as in redis+sentinel://host:26379/mymaster")
        service = path.pop(0)
    db = options.get("db", "/".join(path) or "0")
    if not re.fullmatch("[0-9]{1,9}", db):
        raise _invalid("the database must be a number, as in redis://host:6379/0")
    timeout = durations.parse(options.get("timeout", "2"))
    durations.seconds(timeout, "the URL's timeout", positive=True)
    return Endpoint(addresses, options, int(db), tls, service, timeout)


def _address(host: str, default_port: int) -> Address:
    match = _HOST.fullmatch(host)
    if not match or not 0 < (port := int(match["port"] or default_port)) < 65536:
        raise _invalid("write the server as host:port, with a port from 1 to 65535")
    return match["ipv6"] or match["name"] or "localhost", port


def _options(query: str) -> dict[str, str]:
    options = {name.lower(): value for name, value in parse_qsl(query, keep_blank_values=True)}
    for name in options:
        if name not in _OPTIONS:
            hint = suggestion(name, _OPTIONS)
            raise _invalid(f"it has an option other than {', '.join(_OPTIONS)}.{hint}")
        if name in _CHOICES:
            options[name] = options[name].lower().removeprefix("cert_")
            if options[name] not in _CHOICES[name]:
                raise _invalid(f"{name} must be {' or '.join(_CHOICES[name])}")
    return options


def _invalid(problem: str) -> ConfigError:
    return ConfigError(f"the Redis URL is not valid: {problem}")
