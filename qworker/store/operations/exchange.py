"""A runner's one call: it settles the runs that have ended, and claims jobs for its free slots."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from qworker.status import Failure
from qworker.store.format.records import NO_META, Meta, Record, read_record
from qworker.store.format.states import Action, Attempt, State, Summary, decode_state
from qworker.store.operations.failures import group_name, searchable_text
from qworker.store.operations.request import Argument, Request, pack


class Success(Struct, gc=False):
    job_id: str
    keep: int  # for how many milliseconds the summary stays
    summary: Summary


class Setback(Struct):
    """Any ending of a run but a success."""

    job_id: str
    action: Action
    delay: int = 0  # in milliseconds, before the job runs again
    attempt: Attempt | None = None  # for its history
    hold: str | None = None  # a gate to close for `delay`
    refund: bool = False  # it does not count towards --max-jobs
    failure: Failure | None = None
    # For `fail`: what the failed list is searched by, and whether to queue the failure hook.
    queue: str = ""
    meta: Meta = NO_META
    has_hook: bool = False


class Terms(Struct, omit_defaults=True):
    """The terms of a claim. Without `queues`, it takes from every queue in turn."""

    queues: list[str] | None = None
    follow: list[str] | None = None  # jobs to claim first, wherever they wait
    quota_of: str | None = None  # the worker whose --max-jobs applies
    was_idle: bool = False
    is_blocked: bool = False  # the runner's blocking read is still under way


class Verdict(enum.Enum):
    """What the runner should do next."""

    OK = b"ok"  # carry on; with a slot left free, there is nothing to claim
    MORE = b"more"  # ask again at once
    RESTART = b"restart"  # leave, because its code is outdated
    SPENT = b"spent"  # leave, because the quota is used up
    LAPSED = b"lapsed"  # wait until its worker has renewed the lease
    LOST = b"lost"  # give up: its lease is gone, or Redis has lost some of its exchanges


class Claim(Struct, gc=False):
    job_id: str
    record: Record
    state: State


class Note(Struct):
    """What became of a job, unless it simply succeeded: an Action, `failed`, `cancelled`,
    `dropped`, or `refused` if the lease no longer ran it."""

    id: str
    became: str
    hook: str | None = None  # the id of the failure hook that was queued
    # Only for a job that was dropped in place of being claimed:
    job: str = ""
    queue: str = ""


class Exchanged(Struct, gc=False):
    verdict: Verdict
    now: int
    claims: list[Claim]
    notes: Sequence[Note] = ()
    next_work: float = math.inf  # when its queues next have a job, if a slot is left free
    is_untidy: bool = False  # a large workflow has work left for `tidy_up`
    has_large_payloads: bool = False  # call `fetch_payloads` with the claims' records


_VERDICTS = {verdict.value: verdict for verdict in Verdict}
_decode_notes = msgspec.msgpack.Decoder(list[Note]).decode


class Exchange(Request[Exchanged]):
    """`number` counts a lease's exchanges from 1, so that a repeat gets the same jobs."""

    verb = "exchange"
    lease: str
    number: int
    free_slots: int
    terms: Terms | None = None
    settlements: Sequence[Success | Setback] = ()
    chore: Callable[[], None] | None = None  # something quick, to do while Redis works

    def meanwhile(self) -> None:
        if self.chore:
            self.chore()

    def arguments(self) -> list[Argument]:
        successes: list[Argument] = []
        setbacks = []
        for each in self.settlements:
            if isinstance(each, Success):
                successes += each.job_id, each.keep, each.summary.encode()
            else:
                setbacks.append(_for_script(each))
        # Most exchanges have neither, and each argument costs time on both sides.
        extras = (
            pack({"terms": self.terms, "setbacks": setbacks}) if self.terms or setbacks else b""
        )
        return [self.lease, self.number, self.free_slots, extras, *successes]

    def read(self, reply: Any) -> Exchanged:
        values = iter(reply)
        verdict, now, notes, next_work = next(values), next(values), next(values), next(values)
        exchanged = Exchanged(_VERDICTS[verdict], now, [], (), next_work or math.inf)
        for job_id in values:
            record, state = read_record(next(values)), decode_state(next(values))
            exchanged.claims.append(Claim(job_id.decode(), record, state))
            if record.payload_id:
                exchanged.has_large_payloads = True
        if notes:
            all_notes = _decode_notes(notes)
            exchanged.notes = [note for note in all_notes if note.became != "untidy"]
            exchanged.is_untidy = len(exchanged.notes) < len(all_notes)
        return exchanged


def _for_script(setback: Setback) -> dict[str, Any]:
    failure = setback.failure
    fields = {
        "id": setback.job_id,
        "action": setback.action,
        "delay": setback.delay,
        "run": setback.attempt and msgspec.json.encode(setback.attempt).decode(),
        "hold": setback.hold,
        "refund": setback.refund,
        "error": failure and failure.error,
    }
    if failure and setback.action == "fail":
        fields |= {
            # The arguments are in the record already.
            "failure": msgspec.json.encode(msgspec.structs.replace(failure, args={})).decode(),
            "text": searchable_text(setback.queue, failure, setback.meta),
            "group": group_name(setback.queue, failure),
            "hook": setback.has_hook,
        }
    return fields
