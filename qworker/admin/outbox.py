"""What waits in the app's outboxes, and the rows that are set aside there."""

import contextlib
import time
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from qworker.admin.jobs import moment
from qworker.app import App
from qworker.errors import ConfigError, NotFound, QworkerError
from qworker.outbox.table import StoredRow, Table
from qworker.store import Store
from qworker.store.format.outbox import Backlog, Parcel, stem_of, time_of
from qworker.store.operations.outbox import ReadReport
from qworker.util.durations import human
from qworker.util.errands import call_within
from qworker.util.text import one_line, plural

# Seconds that the databases get to count their rows.
_LONGEST_COUNT = 3
# A row that has waited for so many seconds is not merely on its way.
_OVERDUE = 10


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


class RowView(Struct):
    id: str
    database: str
    holds: str
    dispatched_at: datetime | None
    problem: str | None  # why it is set aside


class OutboxTrouble(QworkerError):
    """A database does not let its outbox be used."""


def outboxes(store: Store, app: App | None) -> list[OutboxStatus]:
    """As the relay has just found them. While none runs, `app` lets the databases be asked."""
    report = store.call(ReadReport())
    if report.is_current:
        backlogs = report.backlogs
    elif app:
        backlogs = _counted_in_time(app) if app.has_outbox() else []
    else:
        trouble = "no worker is relaying it, and without the app's code its rows cannot be counted"
        backlogs = [Backlog(each.database, trouble=trouble) for each in report.backlogs]
    statuses, oldest_rows = [], set()
    for each in backlogs:
        # Two names may lead to one database.
        if not (each.oldest and each.oldest in oldest_rows):
            oldest_rows.add(each.oldest)
            age = max(time.time() - time_of(each.oldest), 0) if each.oldest else None
            counts = each.unsent, age, each.set_aside
            statuses.append(OutboxStatus(each.database, *counts, each.trouble, report.is_current))
    return statuses


def rows(app: App, limit: int) -> list[RowView]:
    """Those that are set aside come first, and of each kind the oldest."""
    views: dict[str, RowView] = {}
    for set_aside in (True, False):
        for table, row in _rows(app, set_aside):
            if len(views) == limit:
                break
            at = moment(time_of(row.id) * 1000)
            views.setdefault(row.id, RowView(row.id, table.database, _holds(row), at, row.problem))
    return list(views.values())


def retry(app: App, ids: list[str] | None) -> int:
    """Puts set-aside rows back for the relay; with None, all. Returns how many."""
    chosen = _chosen(app, ids)
    for table, own in chosen.items():
        with _using(table):
            for row in own:
                table.set_problem(row, None)
    return sum(map(len, chosen.values()))


def forget(app: App, ids: list[str]) -> int:
    """Deletes set-aside rows. Returns how many."""
    chosen = _chosen(app, ids)
    for table, own in chosen.items():
        with _using(table):
            table.delete(own)
    return sum(map(len, chosen.values()))


def _chosen(app: App, ids: list[str] | None) -> dict[Table, list[str]]:
    """A workflow's parts go together."""
    stems = {stem_of(each.strip().lower()): each for each in ids or ()}
    chosen: dict[Table, list[str]] = {}
    seen: set[str] = set()
    for table, row in _rows(app, set_aside=True):
        if row.id not in seen and (ids is None or stem_of(row.id) in stems):
            chosen.setdefault(table, []).append(row.id)
            seen.add(row.id)
    for stem in stems.keys() - set(map(stem_of, seen)):
        unknown = one_line(stems[stem], 60)
        raise NotFound(f"no row {unknown!r} is set aside; see `qworker outbox list`")
    return chosen


def _rows(app: App, set_aside: bool) -> Iterator[tuple[Table, StoredRow]]:
    if not app.has_outbox():
        raise ConfigError(f"{app.name} has no outbox; that comes with Django() or SQLAlchemy()")
    for table in app.outboxes():
        with _using(table):
            after = ""
            while page := table.page(after, set_aside=set_aside):
                yield from ((table, row) for row in page)
                after = page[-1].id


def _holds(row: StoredRow) -> str:
    try:
        parcel = Parcel.decode(row.body)
    except ValueError:
        return "?"
    if parcel.job:
        return f"{parcel.job.name} {parcel.id}"
    return f"{plural(len(parcel.jobs()), 'job')} of the workflow {parcel.id}"


def _counted_in_time(app: App) -> list[Backlog]:
    try:
        return call_within(_LONGEST_COUNT, lambda: list(map(_counted, app.outboxes())))
    except TimeoutError:
        return [Backlog("", trouble=f"its database has not answered in {_LONGEST_COUNT} s")]


def _counted(table: Table) -> Backlog:
    try:
        with _using(table):
            return table.backlog()
    except OutboxTrouble as error:
        return Backlog(table.database, trouble=str(error))


@contextlib.contextmanager
def _using(table: Table) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OutboxTrouble(table.explain(error)) from None
    finally:
        table.close()
