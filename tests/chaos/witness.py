"""Tells the journal what a runner does around a job's own code, for the rule on unjust charges.

A runner can die between taking a job up and the job's first line, or between its last line and
noting its end. The job's own entries cannot show that, so these stand on either side.
"""

from qworker.engine.runner import loop
from qworker.engine.runner.execute import Executor
from qworker.engine.runner.policy import Policy
from tests.chaos.journal import note

VARIABLE = "CHAOS_WORKER"


def _tell(what, run, **facts):
    if not run.is_hook:
        note(what, f"{run.record.raw_args()['key']} {run.state.attempts}", **facts)


def install(worker):
    execute, on_ended, settlement_for = Executor.execute, loop.Loop._on_ended, Policy.settlement_for

    def told_execute(self, run):
        _tell("entered", run, worker=worker)
        return execute(self, run)

    def told_on_ended(self, run):
        on_ended(self, run)
        if run.has_ended:
            _tell("left", run)

    def told_settlement_for(self, run, outcome):
        if failure := getattr(outcome, "failure", None):
            _tell("charged", run, cause=failure.cause, error=failure.error)
        return settlement_for(self, run, outcome)

    Executor.execute, Policy.settlement_for = told_execute, told_settlement_for
    loop.Loop._on_ended = told_on_ended
