"""Reads a dead runner's board: which of its jobs are to be settled, and which to be blamed.

Any other job that its lease still holds never began, so Redis refunds it.
"""

from qworker.engine.worker.processes import RunnerProcess
from qworker.store.operations.leases import Blame, Closing
from qworker.store.operations.remains import Remains
from qworker.util.text import plural

# Characters, for all its jobs together, since they go through one script.
_MOST_OUTPUT = 500_000


def remains_of(runner: RunnerProcess) -> Remains:
    reading, now, ended = runner.board.read(), runner.board.clock(), runner.take_settlements()
    unsettled = {job: due <= now for job, due in reading.begun.items()}
    unsettled |= dict.fromkeys(reading.ended, False)
    for each in ended:
        unsettled.pop(each.job_id, None)
    # Unless qworker itself killed it, for a reason that it knows, any of its jobs may have.
    is_mystery = runner.is_over_memory or not runner.error
    outputs, share = runner.board.outputs(), _MOST_OUTPUT // max(len(unsettled), 1)
    begun = {
        job: Blame(
            is_overdue,
            is_mystery or (is_overdue and len(unsettled) > 1),
            outputs.get(job, "")[-share:],
        )
        for job, is_overdue in unsettled.items()
    }
    error = f"its runner {runner.cause_of_death()}"
    if len(begun) > 1:
        error += f", with {plural(len(begun), 'job')} running in it"
    return Remains(Closing(runner.lease, error, begun, runner.board.exchanges), ended)
