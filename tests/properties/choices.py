"""What Hypothesis chooses among, for the state machine's steps."""

from hypothesis import strategies as st

from qworker.store.format.records import LARGE_PAYLOAD
from tests.properties.world import (
    JOBS,
    QUEUES,
    SPAN,
)

FOREVER = 10**12
LARGE = "x" * LARGE_PAYLOAD
ENDINGS = (
    *("succeed", "fail", "retry", "retry later"),
    *("release", "hold", "suspend", "interrupt", "unknown"),
)

picks = st.integers(0, 50)
keys = st.integers(0, 1)
queues = st.sampled_from(QUEUES)
endings = st.lists(st.sampled_from(("succeed", "fail", *ENDINGS, "go on")), min_size=1, max_size=4)


def _calls(names):
    delays = st.sampled_from((0, 0, 0, SPAN))
    priorities = st.sampled_from((0, 0, 0, 0, 1, -1))
    expiries = st.sampled_from((None,) * 4 + (SPAN,))
    names = st.sampled_from(["plain"] * 6 + names)
    return st.tuples(names, keys, keys, queues, delays, priorities, expiries)


calls = _calls(list(JOBS))
LINKS = [name for name in JOBS if "debounced" not in name]
links = _calls(LINKS)


def _plans(members):
    kinds = st.sampled_from(("batch", "chain", "tolerant batch"))
    return st.tuples(kinds, st.lists(members, max_size=4))


plans = _plans(st.one_of(links, links, _plans(st.one_of(links, links, _plans(links)))))


def chosen(options, pick):
    return list(options)[pick % len(options)] if options else None
