"""Where a runner's loop lets another part look at its runs: upkeep, or the test sandbox."""

from collections.abc import Collection
from typing import NoReturn

from qworker.engine.runner.changes import Changes
from qworker.engine.runner.run import Run


class Observer:
    """Hears of the loop's progress. Where it returns a reason, the runner leaves."""

    def __init__(self) -> None:
        self.changes = Changes()

    def before_work(self) -> None:
        """After the WorkerStarted listeners."""

    def allows_next(self, run: Run) -> bool:
        """On the thread of a job that has just ended: whether the next may begin at once. If not,
        it waits until the two methods below have seen that run."""
        return True

    def before_settling(self, ended: list[Run]) -> str | None:
        return None

    def while_settling(self, ended: list[Run], others: Collection[Run]) -> str | None:
        """While Redis settles some runs, and so before the next ones begin."""
        return None

    def break_down(self, error: BaseException) -> NoReturn:
        """On any thread, for an error of the runner's own."""
        raise error
