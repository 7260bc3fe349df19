"""Large results, which like large payloads travel beside the scripts.

A script gives only the start of a large summary, or for a chain a short one that names a payload.
"""

from collections.abc import Sequence

from qworker.store.format.keys import Keys
from qworker.store.format.records import LARGE_PAYLOAD
from qworker.store.format.states import Summary
from qworker.store.operations.payloads import fetch
from qworker.store.operations.request import Operation

GONE = "its large result is no longer in Redis"


def read_summary_start(start: bytes) -> Summary:
    """One that was cut short has no result until `fetch_results` has been called."""
    is_cut = len(start) > LARGE_PAYLOAD
    return Summary.without_result(start, GONE) if is_cut else Summary.decode(start)


def fetch_results(summaries: dict[str, Summary]) -> Operation[None]:
    """Makes whole those from `read_summary_start`, which are given by their jobs' ids."""
    cut = [job for job, summary in summaries.items() if (summary.problem or "").endswith(GONE)]
    for job, data in (yield from fetch(Keys.summary, cut)).items():
        whole = Summary.decode(data)
        summaries[job].result, summaries[job].problem = whole.result, whole.problem


def fetch_passed_on(summaries: Sequence[Summary]) -> Operation[list[Summary]]:
    """Replaces each of a chain's summaries that names a payload with the whole one."""
    found = yield from fetch(Keys.payload, (s.payload_id for s in summaries if s.payload_id))
    wholes = {name: Summary.decode(data) for name, data in found.items()}
    return [wholes.get(summary.payload_id or "", summary) for summary in summaries]
