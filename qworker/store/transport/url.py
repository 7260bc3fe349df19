"""Reads a Redis URL. No message here repeats it, since it may hold a password.

redis-py reads the options. The rest is read here, because redis-py knows neither several hosts
nor Sentinel and Valkey schemes, and cuts a password short at an unescaped `/`, `?` or `#`.
"""

import contextlib
import re
from typing import Any
from urllib.parse import unquote, urlencode

from msgspec import Struct

from qworker.errors import ConfigError
from qworker.util import durations
from qworker.util.text import suggestion

Address = tuple[str, int] | str

DEFAULT_TIMEOUT = 2.0
_LONGEST_TIMEOUT = 7 * 86400

# What redis-py's connections are given as the URL has it.
CONNECTION_OPTIONS = (
    *("username", "password", "client_name", "lib_name", "lib_version", "socket_keepalive"),
    *("ssl_ca_certs", "ssl_ca_path", "ssl_ca_data", "ssl_certfile", "ssl_keyfile", "ssl_password"),
    *("ssl_cert_reqs", "ssl_check_hostname", "ssl_min_version", "ssl_ciphers"),
    *("ssl_include_verify_flags", "ssl_exclude_verify_flags"),
    *("ssl_validate_ocsp", "ssl_validate_ocsp_stapled", "ssl_ocsp_expected_cert"),
)
_OWN_OPTIONS = (
    *("db", "host", "port", "timeout", "socket_timeout", "socket_connect_timeout"),
    *("max_connections", "master_name", "sentinel_username", "sentinel_password"),
)
# Accepted, so that a URL can be shared with other code. qworker settles these matters itself.
_IGNORED_OPTIONS = (
    *("retry_on_timeout", "retry_on_error", "health_check_interval", "protocol"),
    *("decode_responses", "encoding", "encoding_errors", "legacy_responses", "socket_read_size"),
)
_OPTIONS = (*CONNECTION_OPTIONS, *_OWN_OPTIONS, *_IGNORED_OPTIONS)
_TIMEOUTS = ("timeout", "socket_timeout", "socket_connect_timeout")

# A password may hold any mark unescaped, but an `@` in an option or a socket's path is not its end.
_LOGIN = rf"(?!/)(?:(?![?&](?:{'|'.join(_OPTIONS)})=).)*"
_URL = re.compile(
    rf"(?P<scheme>[a-z+]+)://(?:(?P<login>{_LOGIN})@)?"
    r"(?P<hosts>[^/?#]*)(?P<path>[^?#]*)(?:\?(?P<query>.*)|#[^?]*)?",
    re.I | re.S,
)
_SCHEME = re.compile(
    r"(?P<unix>unix|(?:redis|valkey)\+(?:unix|socket))"
    r"|(?:redis|valkey)(?P<tls>s)?(?:\+(?P<mode>sentinel|cluster))?"
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<name>[\w.\-]*))(?::(?P<port>[0-9]{1,5}))?")


class Endpoint(Struct, frozen=True):
    """Where an app's Redis is. As text it is only the addresses, and so safe to show."""

    addresses: list[Address]
    options: dict[str, Any] = {}
    db: int = 0
    tls: bool = False
    sentinel_service: str | None = None
    is_cluster: bool = False

    @property
    def timeout(self) -> float:
        """Seconds to wait for a reply."""
        return float(
            self.options.get("socket_timeout") or self.options.get("timeout") or DEFAULT_TIMEOUT
        )

    @property
    def connect_timeout(self) -> float:
        return float(self.options.get("socket_connect_timeout") or self.timeout)

    def __repr__(self) -> str:
        return ",".join(a if isinstance(a, str) else f"{a[0]}:{a[1]}" for a in self.addresses)


def parse_url(url: str) -> Endpoint:
    if not isinstance(url, str):
        raise _invalid(f"it must be a string, not a {type(url).__name__}; pass str(url)")
    if url.strip().lower().startswith("sentinel://"):
        return _parse_celery_sentinels(url)
    parts = _URL.fullmatch(url.strip())
    scheme = parts and _SCHEME.fullmatch(parts["scheme"].lower())
    if not parts or not scheme:
        raise _invalid(
            "it must start with redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://"
        )
    options = _options(parts["query"] or "")
    options |= _login(parts["login"] or "", "password" in options)
    _check_tls(options, bool(scheme["tls"]))
    # Messages show a socket's path and a service's name.
    if re.search(r"[&;]\w+=|:[^/]*@/", parts["path"]):
        raise _invalid(
            "its path holds an option or a login; write user:password@ straight after //, "
            "and put ? before the first option"
        )
    path = [_unescaped(part) for part in parts["path"].split("/") if part]
    addresses: list[Address]
    if scheme["unix"]:
        if parts["hosts"] not in ("", "localhost") or not path:
            raise _invalid("a socket is written unix:///path/to/redis.sock")
        addresses, path = [_unescaped(parts["path"])], []
    else:
        addresses = _addresses(parts["hosts"], scheme["mode"], options)
    service = options.get("master_name")
    if scheme["mode"] == "sentinel" and not service:
        if not path:
            raise _invalid("name the service, as in redis+sentinel://host:26379/mymaster")
        service = path.pop(0)
    elif service and scheme["mode"] != "sentinel":
        raise _invalid("it has master_name, so it must start with redis+sentinel://")
    db = str(options.get("db", "/".join(path) or 0))
    if not re.fullmatch("[0-9]{1,9}", db):
        raise _invalid("the database must be a number, as in redis://host:6379/0")
    is_cluster = scheme["mode"] == "cluster"
    return Endpoint(addresses, options, int(db), bool(scheme["tls"]), service, is_cluster)


def _parse_celery_sentinels(url: str) -> Endpoint:
    """`sentinel://a;sentinel://b?master_name=m`: a whole URL for each Sentinel."""
    parts = re.split(r"(?i)(?:^|;)\s*sentinel://", url.strip().rstrip(";"))[1:]
    names = re.findall(r"(?i)[?&](master_name=[^&;]+)", url)
    if not names:
        raise _invalid("a sentinel:// URL needs its service's name: end it with ?master_name=...")
    each = [
        parse_url(f"redis+sentinel://{part}{'&' if _has_query(part) else '?'}{names[-1]}")
        for part in parts
    ]
    return Endpoint(
        [address for endpoint in each for address in endpoint.addresses],
        {name: value for endpoint in each for name, value in endpoint.options.items()},
        max(endpoint.db for endpoint in each),
        sentinel_service=each[0].sentinel_service,
    )


def _has_query(rest: str) -> bool:
    parts = _URL.fullmatch(f"redis://{rest}")
    return bool(parts and parts["query"] is not None)


def _login(text: str, has_password_option: bool) -> dict[str, str]:
    username, colon, password = text.partition(":")
    # As for redis-cli, a lone word is the password.
    if not colon and not has_password_option:
        username, password = "", username
    login = {"username": username, "password": password}
    return {name: _unescaped(value) for name, value in login.items() if value}


def _addresses(text: str, mode: str | None, options: dict[str, Any]) -> list[Address]:
    addresses: list[Address] = []
    for host in [host for host in map(str.strip, text.split(",")) if host] or [""]:
        match = _HOST.fullmatch(host)
        default_port = options.get("port", "26379" if mode == "sentinel" else "6379")
        port = match and (match["port"] or default_port)
        if not (match and port and re.fullmatch("[0-9]{1,5}", port) and 0 < int(port) < 65536):
            raise _invalid("write the server as host:port, with a port from 1 to 65535")
        addresses.append(
            (match["ipv6"] or match["name"] or options.get("host", "localhost"), int(port))
        )
    if len(addresses) > 1 and not mode:
        raise _invalid("several hosts need redis+sentinel:// or redis+cluster://")
    return addresses


def _options(query: str) -> dict[str, Any]:
    options: dict[str, Any] = {}
    # Not parse_qsl, which would turn a password's `+` into a space.
    for name, equals, text in (pair.partition("=") for pair in query.split("&") if pair):
        name = name.strip().lower()
        if name not in _OPTIONS:
            # What follows a password may be the rest of it.
            is_safe = equals and not any("password" in earlier for earlier in options)
            which = (
                f"the unknown option {name!r}"
                if is_safe and re.fullmatch("[a-z_]{1,40}", name)
                else "an option other than those in docs/redis.md"
            )
            raise _invalid(f"it has {which}.{suggestion(name, _OPTIONS)}")
        if text:
            options[name] = _value(name, _unescaped(text))
    return options


def _value(name: str, text: str) -> Any:
    if name in _TIMEOUTS:
        return _seconds(name, text)
    if name == "client_name" and not re.fullmatch("[!-~]+", text):
        raise _invalid("Redis allows only ASCII without spaces in client_name")
    if name == "ssl_cert_reqs":
        if (text := text.lower().removeprefix("cert_")) not in ("required", "optional", "none"):
            raise _invalid("ssl_cert_reqs must be required or none")
        return text
    # The database may also be in the path, and is checked with that.
    if name == "db":
        return text
    import redis.connection

    if name not in redis.connection.URL_QUERY_ARGUMENT_PARSERS:
        return text
    try:
        query = urlencode({name: text}, errors="surrogatepass")
        return redis.connection.parse_url(f"redis://?{query}")[name]  # type: ignore[no-untyped-call]
    except ValueError:
        raise _invalid(f"redis-py cannot read its value of {name}") from None


def _seconds(name: str, text: str) -> float:
    for parse in (durations.parse, float):
        with contextlib.suppress(ValueError):
            if 0 < (seconds := parse(text)) <= _LONGEST_TIMEOUT:
                return seconds
    raise _invalid(f"{name} must be a duration of up to a week, such as 5 or 500ms")


def _check_tls(options: dict[str, Any], has_tls: bool) -> None:
    if not has_tls and (name := next((n for n in options if n.startswith("ssl_")), None)):
        raise _invalid(f"it has {name}, so it must start with rediss://")
    if "ssl_keyfile" in options and "ssl_certfile" not in options:
        raise _invalid("ssl_keyfile needs ssl_certfile beside it")


def _unescaped(text: str) -> str:
    return unquote(text, errors="surrogateescape")


def _invalid(problem: str) -> ConfigError:
    return ConfigError(f"the Redis URL is not valid: {problem}")
