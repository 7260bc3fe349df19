"""Finds broken promises in a journal. It never asks qworker.

A run lasts from its `start` to the last entry that it wrote, since a killed one writes no end.
"""

import collections
import dataclasses
import itertools
from typing import NamedTuple

_ENDINGS = ("returned", "raised", "yielded")
# The kinds of job that overrun their timeouts on purpose.
_MAY_TIME_OUT = ("overdue", "blocking")
_NOT_FAILURES = ("cancelled", "expired")
_ABOUT_TRIES = ("entered", "left", "charged")
_ABOUT_STEPS = ("paying", "paid", "signalled", "received", "results")


class Violation(NamedTuple):
    rule: str
    key: str
    detail: str = ""


@dataclasses.dataclass(slots=True)
class Run:
    key: str
    facts: dict
    first: int
    last: int
    ending: str = "killed"
    rows: tuple = ()
    counts: dict | None = None


class History:
    def __init__(self, entries):
        self.runs = collections.defaultdict(list)
        # For everything but runs: what → key → facts, with the place in the journal.
        self.said = collections.defaultdict(dict)
        # What the runners said of each try, in order: 'key attempt' → what, facts and place.
        self.tries = collections.defaultdict(list)
        # What jobs with steps have said: what → key → each entry's facts and place.
        self.steps = collections.defaultdict(lambda: collections.defaultdict(list))
        by_id = {}
        for place, entry in enumerate(entries):
            if entry.what in _ABOUT_STEPS:
                self.steps[entry.what][entry.key].append(entry.facts | {"place": place})
            elif entry.what in _ABOUT_TRIES:
                self.tries[entry.key].append(entry.facts | {"what": entry.what, "place": place})
            elif not entry.run:
                self.said[entry.what].setdefault(entry.key, entry.facts | {"place": place})
            elif entry.what == "start":
                by_id[entry.run] = Run(entry.key, entry.facts, place, place)
                self.runs[entry.key].append(by_id[entry.run])
            else:
                run = by_id[entry.run]
                run.last = place
                if entry.what in _ENDINGS:
                    run.ending = entry.what
                elif entry.what == "row":
                    run.rows += (entry.facts["row"],)
                elif entry.what == "counts":
                    run.counts = entry.facts
        self.runs = dict(self.runs)
        self.workflows = self.said["chain"] | self.said["batch"]

    def grouped_by(self, fact):
        groups = collections.defaultdict(list)
        for run in itertools.chain.from_iterable(self.runs.values()):
            if fact in run.facts:
                groups[run.facts[fact]].append(run)
        return groups.items()

    def fate(self, key):
        """One of succeeded, failed, cancelled and expired; None for what never came to an end."""
        if key in self.workflows:
            fates = {self.fate(member) for member in self.workflows[key]["members"]}
            return (
                "failed" if "failed" in fates else "succeeded" if fates == {"succeeded"} else None
            )
        if hook := self.said["hook"].get(key):
            return hook["cause"] if hook["cause"] in _NOT_FAILURES else "failed"
        runs = self.runs.get(key)
        return "succeeded" if runs and runs[-1].ending == "returned" else None

    def runs_within(self, key):
        if key not in self.workflows:
            return self.runs.get(key, [])
        return [run for m in self.workflows[key]["members"] for run in self.runs_within(m)]


def check(entries):
    history = History(entries)
    rules = _losses, _overlaps, _tries, _charges, _rates, _hooks, _rows, _workflows, _leftovers
    rules += _holding, _order, _expiry, _steps, _signals, _children
    return [violation for rule in rules for violation in rule(history)]


def _losses(history):
    for key in history.said["accepted"]:
        if history.fate(key) not in ("succeeded", "failed", "expired"):
            yield Violation("lost", key, "it neither succeeded nor had its failure hook run")


def _overlaps(history):
    for key, runs in history.runs.items():
        for earlier, later in itertools.pairwise(runs):
            if later.first < earlier.last:
                yield Violation("overlaps itself", key, f"at entry {later.first}")
    for gate, runs in history.grouped_by("gate"):
        inside = []
        for run in sorted(runs, key=lambda run: run.first):
            inside = [*(other for other in inside if other.last > run.first), run]
            if len(inside) > run.facts["room"]:
                yield Violation("overlaps its lock", run.key, f"{gate}: with {inside[0].key}")


def _tries(history):
    for key, runs in history.runs.items():
        attempts = [run.facts["attempt"] for run in runs if run.ending != "yielded"]
        if len(attempts) > runs[0].facts["tries"]:
            yield Violation("beyond its tries", key, f"{len(attempts)} starts")
        elif any(later <= earlier for earlier, later in itertools.pairwise(attempts)):
            yield Violation("queued twice", key, f"attempts {attempts}")


def _charges(history):
    """A try may be spent only on a run that was under way, unless its whole worker was down."""
    for name, events in history.tries.items():
        key, last = name.split()[0], {}
        for event in events:
            if event["what"] != "charged":
                last = last | event if event["what"] == "left" else event
            elif event["cause"] in ("crash", "timeout"):
                yield from _unjust(history, key, last, event)


def _unjust(history, key, last, charge):
    if "its worker died" in charge["error"]:
        outages = history.said["worker down"].values()
        # Which worker held a job that it never began is not known.
        worker = last.get("worker") if last.get("what") == "entered" else None
        if not any(o["place"] < charge["place"] and worker in (None, o["worker"]) for o in outages):
            yield Violation("taken from a live worker", key, charge["error"])
    elif last.get("what") != "entered":
        what = "had finished" if last else "never began"
        yield Violation(f"charged for a run that {what}", key, charge["error"])
    elif charge["cause"] == "timeout" and not key.startswith(_MAY_TIME_OUT):
        yield Violation("timed out for another's fault", key, charge["error"])


def _holding(history):
    for claim in history.said["held"].values():
        for key in claim["on_last_try"]:
            yield Violation("held on its last try", key)


def _rates(history):
    for rate, runs in history.grouped_by("rate"):
        runs.sort(key=lambda run: run.facts["at"])
        window = []
        for run in runs:
            start = run.facts["at"] - run.facts["per"]
            window = [*(other for other in window if other.facts["at"] > start), run]
            if sum(other.facts.get("cost", 1) for other in window) > run.facts["count"]:
                yield Violation("rate exceeded", run.key, f"{rate}: since {window[0].key}")


def _order(history):
    for line, runs in history.grouped_by("line"):
        for earlier, later in itertools.pairwise(sorted(runs, key=lambda run: run.first)):
            if later.facts["number"] < earlier.facts["number"]:
                yield Violation("out of order", later.key, f"{line}: after {earlier.key}")


def _expiry(history):
    for expires, runs in history.grouped_by("expires"):
        for run in runs:
            if run.facts["at"] >= expires:
                yield Violation("started after it expired", run.key)


def _hooks(history):
    hooks, listed = history.said["hook"], history.said["listed"]
    for key in listed.keys() - hooks.keys():
        yield Violation("hook not run", key)
    for key, hook in hooks.items():
        if hook["cause"] not in _NOT_FAILURES and key not in listed:
            yield Violation("not on the failed list", key)
        if any(run.last > hook["place"] for run in history.runs.get(key, ())):
            yield Violation("ran after its hook", key)


def _rows(history):
    for key, runs in history.runs.items():
        if "rows" not in runs[0].facts:
            continue
        next_row, may_repeat = 0, False
        for run in runs:
            for row in run.rows:
                if row != next_row and not (may_repeat and row == next_row - 1):
                    yield Violation("wrong row", key, f"{row} in place of {next_row}")
                next_row, may_repeat = row + 1, False
            # Only the row between a checkpoint and a crash may be done again.
            may_repeat = may_repeat or run.ending in ("killed", "raised")
        if history.fate(key) == "succeeded" and next_row != runs[0].facts["rows"]:
            yield Violation("wrong row", key, f"it succeeded after {next_row} rows")


def _steps(history):
    for key, answers in history.steps["paid"].items():
        last = history.steps["paying"][key][-1]
        if last["place"] > answers[0]["place"]:
            yield Violation("step ran again", key, f"at entry {last['place']}")
        elif {answer["receipt"] for answer in answers} != {last["receipt"]}:
            yield Violation("wrong result", key, "of its step")


def _signals(history):
    for key, taken in history.steps["signalled"].items():
        received = {each["value"] for each in history.steps["received"][key]}
        is_excused = not received and history.fate(key) == "failed"
        if len(taken) > 1 or not (is_excused or received == {taken[0]["value"]}):
            yield Violation("signal lost", key, f"{len(taken)} taken, {len(received)} received")


def _children(history):
    for key, runs in history.runs.items():
        if len({run.facts.get("job") for run in runs}) > 1:
            yield Violation("child dispatched twice", key)
    for key, results in history.steps["results"].items():
        if not all(each["right"] for each in results):
            yield Violation("wrong result", key, "of its child")


def _workflows(history):
    nested = {member for flow in history.workflows.values() for member in flow["members"]}
    for key, flow in history.workflows.items():
        fate = history.fate(key)
        has_begun = key not in nested or bool(history.runs_within(key))
        if key not in nested and not fate:
            yield Violation("lost", key, "a member never ended, though none failed")
        if flow["tolerant"] and None in map(history.fate, flow["members"]):
            yield Violation("lost", key, "a member never ended, though failures are allowed")
        expected = {"catch": fate == "failed"}
        if key in history.said["chain"]:
            yield from _link_order(history, key, flow["members"])
        else:
            expected["then"] = fate == "succeeded"
            expected |= {"finally": True} if has_begun else {}
            yield from _batch_end(history, key, flow["members"])
        for name, is_due in expected.items():
            if is_due != (history.fate(f"{key}.{name}") is not None):
                yield Violation("wrong callback", key, f"{name} {'not ' * is_due}run; it {fate}")


def _link_order(history, key, links):
    for before, link in itertools.pairwise(links):
        if runs := history.runs_within(link):
            ended = max((run.last for run in history.runs_within(before)), default=0)
            if history.fate(before) != "succeeded" or min(run.first for run in runs) < ended:
                yield Violation("link out of turn", key, f"{link} did not wait for {before}")


def _batch_end(history, key, members):
    fates = collections.Counter(map(history.fate, members))
    succeeded, failed = fates["succeeded"], fates["failed"]
    expected = {"total": len(members), "pending": 0, "succeeded": succeeded, "failed": failed}
    expected["cancelled"] = len(members) - succeeded - failed
    for run in history.runs.get(f"{key}.finally", ()):
        if any(member.last > run.first for member in history.runs_within(key)):
            yield Violation("wrong callback", key, "finally ran before a member had ended")
        if run.counts not in (None, expected):
            yield Violation("wrong counts", key, f"{run.counts} in place of {expected}")


def _leftovers(history):
    for rule in ("key left", "process left", "worker failed"):
        for key, facts in history.said[rule].items():
            yield Violation(rule, key, facts.get("detail", ""))
