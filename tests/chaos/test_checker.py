"""The checker, on journals that are written out here."""

import pytest

from tests.chaos.checker import check
from tests.chaos.journal import Entry


def said(what, key, **facts):
    return [Entry(what, key, "", facts)]


def start(key, attempt=1, run="", **facts):
    return [Entry("start", key, run or f"{key}{attempt}", {"attempt": attempt, "tries": 2} | facts)]


def then(what, key, attempt=1, run="", **facts):
    return [Entry(what, key, run or f"{key}{attempt}", facts)]


def ran(key, attempt=1, ending="returned", run="", **facts):
    return start(key, attempt, run, **facts) + then(ending, key, attempt, run)


def failed(key):
    return ran(key, ending="raised") + said("hook", key, cause="exception") + said("listed", key)


def rows(attempt, numbers, ending):
    written = [entry for row in numbers for entry in then("row", "a", attempt, row=row)]
    return start("a", attempt, rows=3, tries=3) + written + then(ending, "a", attempt)


def last_callback(**changes):
    counts = {"total": 2, "pending": 0, "succeeded": 2, "failed": 0, "cancelled": 0} | changes
    key = "f.finally"
    return start(key) + then("counts", key, **counts) + then("returned", key)


def charged(cause="crash", error="its runner was killed", name="a 1"):
    return said("charged", name, cause=cause, error=error)


ENTERED, LEFT = said("entered", "a 1", worker="w"), said("left", "a 1")
RECLAIMED = charged(error="its worker died or lost Redis")
LOCK = {"gate": "g", "room": 1}
RATE = {"rate": "r", "count": 2, "per": 100}
FIRST, SECOND = {"line": "l", "number": 1}, {"line": "l", "number": 2}
ACCEPTED = said("accepted", "a")
CHAIN = said("chain", "f", members=["a", "b"], tolerant=False)
BATCH = said("batch", "f", members=["a", "b"], tolerant=False)
PAYING, PAID = said("paying", "a", receipt="r"), said("paid", "a", receipt="r")
SIGNALLED = said("signalled", "a", value="v")
MEMBERS = ran("a") + ran("b")

SOUND = {
    "a retry after a kill": ACCEPTED + start("a", **LOCK) + ran("a", 2, **LOCK),
    "a failure with its hook": ACCEPTED + failed("a"),
    "releases": ran("a", 1, "yielded", "x") + ran("a", 1, "yielded", "y") + ran("a"),
    "a full window": ran("a", at=0, **RATE) + ran("b", at=0, **RATE) + ran("c", at=100, **RATE),
    "a window full by cost": ran("a", at=0, cost=2, **RATE) + ran("b", at=100, cost=2, **RATE),
    "a retry in its line": start("a", **FIRST) + ran("a", 2, **FIRST) + ran("b", **SECOND),
    "an expiry": ACCEPTED + start("a", at=9, expires=10) + said("hook", "a", cause="expired"),
    "a row again after a kill": rows(1, [0, 1], "alive") + rows(2, [1, 2], "returned"),
    "a crash during a run": ENTERED + charged(),
    "a crash after a release": ENTERED + LEFT + ENTERED + charged(),
    "a dead worker's claim": said("worker down", "1", worker="w") + RECLAIMED,
    "a just timeout": said("entered", "overdue 1") + charged("timeout", name="overdue 1"),
    "a step again after a kill": said("paying", "a", receipt="q") + PAYING + PAID + PAID,
    "a signal": SIGNALLED + said("received", "a", value="v"),
    "a child's retry": start("a", job="j") + ran("a", 2, job="j"),
    "a stopped chain": CHAIN + failed("a") + ran("f.catch"),
    "a batch": BATCH + MEMBERS + ran("f.then") + last_callback(),
}
BROKEN = [
    ("lost", ACCEPTED),
    ("lost", ACCEPTED + start("a")),
    ("lost", ACCEPTED + ran("a", ending="yielded")),
    ("lost", CHAIN + ran("a")),
    ("overlaps itself", start("a") + start("a", 2) + then("alive", "a")),
    ("overlaps its lock", start("a", **LOCK) + ran("b", **LOCK) + then("returned", "a")),
    ("beyond its tries", start("a") + start("a", 2) + ran("a", 3)),
    ("queued twice", ran("a", run="x") + ran("a", run="y")),
    ("charged for a run that never began", charged()),
    ("charged for a run that never began", charged("timeout")),
    ("charged for a run that had finished", ENTERED + LEFT + charged()),
    ("timed out for another's fault", ENTERED + charged("timeout")),
    ("taken from a live worker", ENTERED + RECLAIMED),
    ("taken from a live worker", ENTERED + said("worker down", "1", worker="other") + RECLAIMED),
    ("held on its last try", said("held", "1", jobs=1, on_last_try=["a"])),
    ("rate exceeded", ran("a", at=0, **RATE) + ran("b", at=1, **RATE) + ran("c", at=99, **RATE)),
    ("rate exceeded", ran("a", at=0, **RATE) + ran("b", at=99, cost=2, **RATE)),
    ("out of order", start("a", **FIRST) + ran("b", **SECOND) + ran("a", 2, **FIRST)),
    ("started after it expired", ran("a", at=10, expires=10)),
    ("hook not run", ran("a", ending="raised") + said("listed", "a")),
    ("not on the failed list", said("hook", "a", cause="crash")),
    ("ran after its hook", failed("a") + ran("a", 2)),
    ("wrong row", rows(1, [0], "alive") + rows(2, [2], "returned")),
    ("wrong row", rows(1, [0, 1], "yielded") + rows(2, [1, 2], "returned")),
    ("wrong row", rows(1, [0, 1], "returned")),
    ("step ran again", PAYING + PAID + PAYING),
    ("wrong result", PAYING + said("paid", "a", receipt="other")),
    ("wrong result", said("results", "a", right=False)),
    ("signal lost", SIGNALLED),
    ("signal lost", SIGNALLED + said("received", "a", value="other")),
    ("signal lost", SIGNALLED + SIGNALLED + said("received", "a", value="v")),
    ("child dispatched twice", start("a", job="j") + ran("a", 2, job="k")),
    ("link out of turn", CHAIN + ran("b") + ran("a")),
    ("link out of turn", CHAIN + failed("a") + ran("b") + ran("f.catch")),
    ("wrong callback", CHAIN + failed("a")),
    ("wrong callback", BATCH + MEMBERS + last_callback()),
    ("wrong callback", BATCH + MEMBERS + ran("f.then")),
    ("wrong callback", BATCH + MEMBERS + ran("f.then") + ran("f.catch") + last_callback()),
    ("wrong callback", BATCH + last_callback() + MEMBERS + ran("f.then")),
    ("wrong counts", BATCH + MEMBERS + ran("f.then") + last_callback(succeeded=3)),
    ("key left", said("key left", "gate:g")),
    ("process left", said("process left", "1")),
    ("worker failed", said("worker failed", "worker0-1.log")),
]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_journal_passes(name):
    assert check(SOUND[name]) == []


@pytest.mark.parametrize(("rule", "entries"), BROKEN, ids=[rule for rule, _ in BROKEN])
def test_a_broken_promise_is_named(rule, entries):
    assert {violation.rule for violation in check(entries)} == {rule}
