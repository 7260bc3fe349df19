"""The line that a runner or a worker writes for a job that Redis has dropped."""

import logging

from qworker.engine.output import Output
from qworker.store.operations.exchange import Note

_REASONS = {
    "dropped": "a limit with drop=True was full",
    "expired": "it had expired",
    "duplicate": "a job that has succeeded keeps its unique key",
}


def tell_dropped(output: Output, note: Note) -> None:
    message = f"{note.job} {note.id} on {note.queue}: {_REASONS[note.became]}"
    output.write(
        logging.WARNING, "dropped", message, job=note.job, job_id=note.id, queue=note.queue
    )
