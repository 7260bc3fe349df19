"""URLs as people type them."""

import pytest
import redis
from hypothesis import given
from hypothesis import strategies as st

from qworker import App, ConfigError
from qworker.store.transport.url import parse_url

LOCAL = [("localhost", 6379)]


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://", {"addresses": LOCAL, "db": 0, "tls": False, "timeout": 2}),
        (" REDIS://localhost/\n", {"addresses": LOCAL, "db": 0}),
        ("redis://:6380", {"addresses": [("localhost", 6380)]}),
        ("redis://my_cache.internal:6380/3", {"addresses": [("my_cache.internal", 6380)], "db": 3}),
        ("redis://[::1]:6380?db=2", {"addresses": [("::1", 6380)], "db": 2}),
        ("valkey://localhost?timeout=500ms&", {"addresses": LOCAL, "timeout": 0.5}),
        ("valkeys://localhost", {"tls": True}),
        ("rediss://h?ssl_cert_reqs=CERT_NONE", {"options": {"ssl_cert_reqs": "none"}}),
        ("rediss://localhost?ssl_ca_certs=/home/a@b/ca.pem", {"addresses": LOCAL}),
        ("unix:///run/redis.sock?db=1", {"addresses": ["/run/redis.sock"], "db": 1}),
        ("unix://:pw@/run/my%20redis.sock", {"addresses": ["/run/my redis.sock"]}),
        ("redis+socket:///run/redis@6379.sock", {"addresses": ["/run/redis@6379.sock"]}),
        ("redis+cluster://a, b:7001,", {"addresses": [("a", 6379), ("b", 7001)]}),
        (
            "rediss+sentinel://a,b:5000/main/2",
            {"addresses": [("a", 26379), ("b", 5000)], "sentinel_service": "main", "db": 2},
        ),
        (
            "redis://h?socket_timeout=7&socket_connect_timeout=.5",
            {"timeout": 7, "connect_timeout": 0.5},
        ),
        ("redis://h:1/2#note", {"addresses": [("h", 1)], "db": 2}),
        (
            "redis://h?socket_timeout=&socket_connect_timeout=72e2",
            {"timeout": 2, "connect_timeout": 7200},
        ),
        ("unix://:pw@localhost/run/redis.sock", {"addresses": ["/run/redis.sock"]}),
        ("redis://?host=cache&port=6380&password=", {"addresses": [("cache", 6380)]}),
        ("rediss://h?ssl_check_hostname=No", {"options": {"ssl_check_hostname": False}}),
        ("redis+sentinel://a/3?master_name=main", {"sentinel_service": "main", "db": 3}),
        (
            "sentinel://:p?w@a:5000/1; sentinel://:p?w@b/1?master_name=main",
            {
                "addresses": [("a", 5000), ("b", 26379)],
                "options": {"password": "p?w", "master_name": "main"},
                "sentinel_service": "main",
                "db": 1,
            },
        ),
    ],
)
def test_a_url_is_understood(url, expected):
    endpoint = parse_url(url)
    assert {field: getattr(endpoint, field) for field in expected} == expected


@pytest.mark.parametrize(
    ("url", "username", "password"),
    [
        ("redis://:pw@localhost", None, "pw"),
        ("redis://pw@localhost", None, "pw"),
        ("redis://me:pw@localhost", "me", "pw"),
        ("redis://me:@localhost", "me", None),
        ("redis://me@localhost?password=pw", "me", "pw"),
        ("redis://me:p@s/s?w#o:r+d=@localhost/0", "me", "p@s/s?w#o:r+d="),
        ("redis://me%40shop:p%2Fss@localhost", "me@shop", "p/ss"),
        ("redis://localhost?username=me&password=p@s+s==", "me", "p@s+s=="),
    ],
)
def test_a_login_is_read_with_or_without_escapes(url, username, password):
    endpoint = parse_url(url)
    assert endpoint.addresses == LOCAL
    assert (endpoint.options.get("username"), endpoint.options.get("password")) == (
        username,
        password,
    )


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("localhost:6379", "must start with redis://"),
        ('"redis://:s3cret@localhost"', "must start with redis://"),
        ("postgres://me:s3cret@localhost/shop", "must start with redis://"),
        ("redis://me:s3cret", "host:port"),
        ("redis://:s3cret@localhost:99999", "host:port"),
        ("redis://:s3cret@localhost/shop", "database must be a number"),
        ("redis://:s3cret@a,b", "several hosts"),
        ("redis://:s3cret@localhost?timout=3", "Did you mean 'timeout'"),
        ("redis://localhost?s3cret", "an option other than"),
        ("redis://localhost?timeout=s3cret", "timeout must be a duration"),
        ("redis://localhost?timeout=0", "timeout must be a duration"),
        ("redis://:s3cret@localhost?ssl_cert_reqs=none", "must start with rediss://"),
        ("rediss://:s3cret@localhost?ssl_cert_reqs=maybe", "required or none"),
        ("rediss://:s3cret@localhost?ssl_keyfile=key.pem", "needs ssl_certfile"),
        ("redis+sentinel://:s3cret@localhost", "name the service"),
        ("redis://:s3cret@localhost?visibility_timeout=9", "unknown option 'visibility_timeout'"),
        ("redis://localhost?password=x&s3cret=y", "an option other than"),
        ("redis://localhost?max_connections=s3cret", "cannot read its value of max_connections"),
        ("sentinel://:s3cret@a;sentinel://:s3cret@b", "?master_name="),
        ("redis://:s3cret@a?master_name=main", "must start with redis+sentinel://"),
        ("unix:///run/redis.sock&password=s3cret", "put ? before the first option"),
        ("unix:///:s3cret@/run/redis.sock", "straight after //"),
        ("redis+sentinel://a/main;password=s3cret?db=1", "put ? before the first option"),
        ("redis://:s3cret@a?client_name=my app", "without spaces in client_name"),
        ("unix://run/redis.sock", "unix:///path"),
        (b"redis://:s3cret@localhost", "must be a string"),
    ],
)
def test_a_wrong_url_is_refused_with_advice_and_without_its_password(url, advice):
    with pytest.raises(ConfigError) as caught:
        App("shop", url=url)
    assert advice in str(caught.value)
    assert "s3cret" not in str(caught.value)


@given(st.text("@:/?&=#,[]+ aZ9", max_size=12))
def test_no_password_shows_in_the_name_of_its_server(marks):
    endpoint = parse_url(f"redis://me:{marks}s3cret@localhost/0?timeout=1")
    assert endpoint.options["password"] == marks + "s3cret"
    assert f"{endpoint} {endpoint!r}" == "localhost:6379 localhost:6379"


def test_the_apps_url_comes_before_the_variable_and_redis_url_is_ignored(monkeypatch):
    monkeypatch.setenv("REDIS_URL", "redis://cache")
    monkeypatch.setenv("QWORKER_URL", " ")
    assert App("shop").store.url is None
    monkeypatch.setenv("QWORKER_URL", "redis://variable")
    assert App("shop").store.url == "redis://variable"
    assert App("shop", url="redis://own").store.url == "redis://own"


def test_every_option_that_redis_py_can_read_from_a_url_is_accepted():
    values = {"retry_on_error": "TimeoutError"}
    values |= dict.fromkeys(
        ("ssl_include_verify_flags", "ssl_exclude_verify_flags"), "VERIFY_DEFAULT"
    )
    for name in redis.connection.URL_QUERY_ARGUMENT_PARSERS:
        assert name in parse_url(f"rediss://localhost?{name}={values.get(name, 2)}").options
