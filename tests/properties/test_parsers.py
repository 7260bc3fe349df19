"""Whatever text comes in is either understood or refused with one of qworker's own errors."""

import contextlib
import re
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from qworker.coordination.templates import Template, bounded, stable_text
from qworker.engine.options import MOST_PROCESSES, Queues, parse_processes
from qworker.engine.runner.order import QueueOrder
from qworker.errors import ConfigError, InvalidArguments
from qworker.store.transport.url import parse_url
from qworker.util import durations
from qworker.util.text import printable

any_text = st.text(st.characters(exclude_categories=()), max_size=30)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=6,
)


def near(words, *others):
    """Text made mostly of a grammar's own pieces, which gets further than random text does."""
    own = st.sampled_from((*words.split(), *others))
    return st.lists(st.one_of(own, own, own, own, any_text), max_size=9).map("".join)


@given(near("0 1 90 . .5 e - + s ms m h d w min inf nan _ ٣", " ", "9" * 400))
def test_a_duration_is_in_range_or_refused(text):
    with contextlib.suppress(ConfigError):
        assert 0 <= durations.parse(text) <= durations.LONGEST


@given(st.floats(0.001, durations.LONGEST * 0.99))
def test_a_shown_duration_reads_back_nearly_equal(span):
    assert abs(durations.parse(durations.human(span)) - span) <= 0.05 * span


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 99), st.sampled_from(("", " ")))
def test_the_parts_of_a_duration_add_up(days, minutes, seconds, gap):
    text = f"{days}{gap}d{gap}{minutes}{gap}m{gap}{seconds}{gap}s"
    assert durations.parse(text) == days * 86400 + minutes * 60 + seconds


@given(near("high low * , , : :3 :0 :-1 :1.5 é {", " ", "\n", "9" * 5000))
def test_a_queue_list_names_usable_queues_or_is_refused(text):
    with contextlib.suppress(ConfigError):
        queues = Queues.parse(text)
        assert sorted(QueueOrder(queues).names) == sorted(set(queues.names))
        assert queues.names or "*" in text
        assert not any(re.search(r"[\s{}*:]", name) for name in queues.names)


@given(st.dictionaries(st.text("abc-_.1", min_size=1), st.integers(1, 999_999), min_size=1))
def test_a_weighted_queue_list_reads_back(weights):
    text = ", ".join(f"{name}:{weight}" for name, weight in weights.items())
    assert Queues.parse(text) == Queues(list(weights), list(weights.values()))


@given(near("0 1 2 10 512 513 : - ٣", " "))
def test_a_process_count_is_in_range_or_refused(text):
    with contextlib.suppress(ConfigError):
        least, most = parse_processes(text)
        assert 1 <= least <= most <= MOST_PROCESSES


schemes = st.sampled_from(
    ("redis://", "rediss://", "unix://", "redis+sentinel://", "redis+cluster://", "valkey://", "")
)
url_pieces = "host 127.0.0.1 [::1] [ : :6379 :0 :99999 , / /0 /x @ ? & = # % %00 %ff db= timeout="


@given(schemes, near(url_pieces, "ssl_cert_reqs=", "9" * 5000))
def test_a_url_is_usable_or_refused(scheme, rest):
    with contextlib.suppress(ConfigError):
        endpoint = parse_url(scheme + rest)
        assert endpoint.addresses and endpoint.db >= 0 and endpoint.timeout > 0
        assert all(isinstance(a, str) or (a[0] and 0 < a[1] < 65536) for a in endpoint.addresses)


@given(schemes, near(url_pieces))
def test_a_password_is_never_shown(scheme, rest):
    try:
        shown = repr(parse_url(f"{scheme}user:hunter2@{rest}"))
    except ConfigError as error:
        shown = str(error)
    assert "hunter2" not in shown


@given(st.text(min_size=1), st.text(min_size=1), st.integers(1, 65535), st.integers(0, 15))
def test_an_escaped_login_reads_back(username, password, port, db):
    login = f"{quote(username, safe='')}:{quote(password, safe='')}"
    endpoint = parse_url(f"redis://{login}@host:{port}/{db}")
    assert endpoint.options == {"username": username, "password": password}
    assert (endpoint.addresses, endpoint.db) == ([("host", port)], db)


template_pieces = "{a} {b} {a {b { } } {{ }} {} {0} [0] [x] . .real !r !x : :>5 :d :c :.2f :{b} x"


@given(near(template_pieces), json_values, json_values)
def test_a_key_template_gives_a_short_printable_key_or_is_refused(source, a, b):
    with contextlib.suppress(ConfigError, InvalidArguments):
        template = Template(source, "the key")
        template.check("job", ["a", "b"])
        key = template.render({"a": a, "b": b})
        assert len(key) <= 700 and printable(key) == key and "\n" not in key


@given(st.dictionaries(any_text, json_values, max_size=4))
def test_a_key_does_not_depend_on_the_order_of_a_dict(values):
    assert stable_text(values) == stable_text(dict(reversed(values.items())))


@given(*[st.lists(near("a , ' \" [ ] \\ 1") | st.integers(0, 1), max_size=3)] * 2)
def test_different_arguments_give_different_keys(some, others):
    assert (bounded(stable_text(some)) == bounded(stable_text(others))) == (some == others)
