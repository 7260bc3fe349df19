"""What waits in the app's outboxes, in figures."""

import contextlib
import time
from collections.abc import Iterator

from msgspec import Struct

from qworker.app import App
from qworker.errors import StoreUnavailable
from qworker.outbox.table import Table
from qworker.store import Store
from qworker.store.format.outbox import Backlog, time_of
from qworker.store.operations.outbox import ReadReport
from qworker.util.durations import human
from qworker.util.errands import call_within
from qworker.util.text import one_line

# Seconds that the databases get to count their rows.
LONGEST_WAIT = 3
NO_ANSWER = f"its database has not answered in {LONGEST_WAIT} s"
# A row that has waited for so many seconds is not merely on its way.
_OVERDUE = 10

NO_DATABASE = (
    "this process knows of no database whose outbox it could read; a command runs no lifespan or "
    "app factory, so with SQLAlchemy, create an engine at import and pass it to the integration, "
    "and with Django, see `manage.py check`"
)


class OutboxStatus(Struct):
    """With `trouble`, the counts may be unknown."""

    database: str
    unsent: int | None
    oldest_age: float | None  # of the unsent rows
    set_aside: int | None
    trouble: str | None
    is_relayed: bool  # a worker is reading it

    @property
    def is_overdue(self) -> bool:
        return (self.oldest_age or 0) > _OVERDUE

    @property
    def is_quiet(self) -> bool:
        return not (self.unsent or self.set_aside or self.trouble)

    @property
    def text(self) -> str:
        parts = [] if self.unsent is None else [f"{self.unsent:,} unsent"]
        if self.oldest_age is not None:
            parts += [f"the oldest for {human(round(self.oldest_age))}"]
        if self.set_aside:
            parts += [f"{self.set_aside:,} set aside"]
        if self.unsent and not self.is_relayed:
            parts += ["no worker is relaying"]
        sentence = "; ".join(filter(None, (", ".join(parts), self.trouble)))
        return f"outbox{self.database and ' of '}{self.database}: {sentence}"


def outboxes(store: Store, app: App | None) -> list[OutboxStatus]:
    """As the relay has just found them. While none runs, `app` lets the databases be asked."""
    report = store.call(ReadReport())
    if report.is_current:
        backlogs = report.backlogs
    elif app:
        backlogs = _counted_in_time(app)
    else:
        trouble = "no worker is relaying it, and without the app's code its rows cannot be counted"
        backlogs = [Backlog(each.database, trouble=trouble) for each in report.backlogs]
    return _statuses(backlogs, report.is_current)


@contextlib.contextmanager
def noting_outboxes(app: App | None) -> Iterator[None]:
    """If Redis is away, adds to that error what is piling up meanwhile."""
    try:
        yield
    except StoreUnavailable as error:
        for status in _statuses(_counted_in_time(app) if app else [], is_relayed=False):
            error.add_note(one_line(status.text, 1000))
        raise


def _statuses(backlogs: list[Backlog], is_relayed: bool) -> list[OutboxStatus]:
    # Two aliases or engines may lead to one table.
    distinct = {(each.first or each.database, each.trouble): each for each in reversed(backlogs)}
    return [_status(each, is_relayed) for each in reversed(distinct.values())]


def _status(backlog: Backlog, is_relayed: bool) -> OutboxStatus:
    age = max(time.time() - time_of(backlog.oldest), 0) if backlog.oldest else None
    counts = backlog.unsent, age, backlog.set_aside
    return OutboxStatus(backlog.database, *counts, backlog.trouble, is_relayed)


def _counted_in_time(app: App) -> list[Backlog]:
    if not app.has_outbox():
        return []
    try:
        backlogs = call_within(LONGEST_WAIT, lambda: list(map(_counted, app.outboxes())))
    except TimeoutError:
        return [Backlog("", trouble=NO_ANSWER)]
    return backlogs or [Backlog("", trouble=NO_DATABASE)]


def _counted(table: Table) -> Backlog:
    try:
        return table.backlog()
    except Exception as error:
        return Backlog(table.database, trouble=table.explain(error))
    finally:
        table.close()
