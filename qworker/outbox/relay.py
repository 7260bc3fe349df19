"""The relay sends the rows that their producers have not, and deletes the stamps of sent ones.
It also ends the reservations that rows have in batches, if those rows were rolled back.

Each runner has a relay, and one at a time has the *turn*. That only spares the databases: the
fence keeps any number of senders right (see `sending.py`).
"""

import collections
import contextlib
import math
import time
from collections.abc import Callable, Iterator

from qworker.errors import QworkerError
from qworker.outbox.sending import FenceMoved, Sender, set_aside
from qworker.outbox.table import MissingTable, StoredRow, Table
from qworker.store import Store
from qworker.store.format.outbox import Backlog, Parcel, Row, as_of_its_dispatch, row_id, stem_of
from qworker.store.operations.outbox import (
    FileReport,
    ReadLeftReservations,
    ReadStamps,
    Stamp,
    TakeTurn,
    Unreserve,
    Unstamp,
)
from qworker.store.operations.server import tidy_up
from qworker.util.ids import new_id

# In seconds.
INTERVAL = 1.0  # between rounds, and for how long one round sends from one table
_SHORTEST_TURN = 3.0
_HEAD_START = 1.0  # for which a row is left to its producer
_STRAY_STAMP_LIFE = 86400

NO_DATABASE = (
    "the workers know of no database whose outbox they could read; with SQLAlchemy, pass the "
    "integration an engine, and with Django, see `manage.py check`"
)


class Relay:
    """All calls must come from one thread. `find_tables` gives each a connection of its own."""

    def __init__(
        self, store: Store, sender: Sender, find_tables: Callable[[], list[Table]]
    ) -> None:
        self._store, self._sender, self._find_tables = store, sender, find_tables
        self._id, self._fence, self._is_in_doubt = new_id(), "", False
        self._tables: list[Table] = []
        self._found_at = self._count_due = -math.inf
        self._term = _SHORTEST_TURN
        self._cursor: bytes | None = None
        # The databases that Redis has rows of, and no table here: in the last scan, and this one.
        self._strays: set[str] = set()
        self._new_strays: set[str] = set()
        self._troubles: dict[Table, str] = {}
        self.backlogs: list[Backlog] = []

    def look(self) -> None:
        """Counts the rows, which needs no turn."""
        self._find_if_lacking()
        self._count()

    def do_round(self) -> bool:
        """Returns whether there is more to do at once."""
        fence = self._store.call(TakeTurn(self._id, round(self._term * 1000), self._is_in_doubt))
        if not fence:
            self._close()
            return False
        began, self._fence, self._is_in_doubt, has_more = time.monotonic(), fence, False, False
        self._find_if_lacking()
        self._troubles = {}
        with contextlib.suppress(FenceMoved):
            for table in self._tables:
                with self._noting_trouble(table):
                    has_more = self._send_rows(table) or has_more
            self._unreserve()
            has_more = (not self._is_in_doubt and self._unstamp()) or has_more
        if not has_more or time.monotonic() > self._count_due:
            self._count()
        # Or, with a slow database, relays would take the turn from each other and send nothing.
        self._term = max(_SHORTEST_TURN, 2 * (time.monotonic() - began))
        # Another runner may not have this one's trouble.
        self._report(self._term, ends_turn=any(each.trouble for each in self.backlogs))
        return has_more

    def leave(self) -> None:
        if self._fence and not self._is_in_doubt:
            with contextlib.suppress(FenceMoved):
                self._unstamp()
            self._unreserve()
            self._report(0, ends_turn=True)
        self._close()

    def _find_if_lacking(self) -> None:
        # A session may have been given its engine since.
        if time.monotonic() > self._found_at + 10 and (self._strays or not self._tables):
            self._close()
            self._tables, self._found_at = self._find_tables(), time.monotonic()

    def _send_rows(self, table: Table) -> bool:
        """Returns whether more are left. Each round starts from the first row, since ids are
        handed out before commits."""
        after, stop_at, now = "", time.monotonic() + INTERVAL, time.time()
        young = row_id(int((now - _HEAD_START) * 1e6)), row_id(int((now + _HEAD_START) * 1e6))
        while stored := table.page(after, skip=young):
            if not after:
                table.check_writable()
            rows = list(_readable(table, stored))
            for _ in self._sender.send(table, rows, self._fence, self._store.call, is_shared=True):
                pass
            after = stored[-1].id
            if time.monotonic() > stop_at:
                return True
        return False

    def _unstamp(self) -> bool:
        """Returns whether it has deleted some, and more may be left."""
        stop_at, has_deleted = time.monotonic() + INTERVAL, False
        while time.monotonic() < stop_at:
            page = self._store.call(ReadStamps(self._cursor))
            if gone := self._of_rows_that_are_gone(page.stamps):
                if not (fence := self._store.call(Unstamp(self._fence, gone))):
                    raise FenceMoved("")
                self._fence, has_deleted = fence, True
            self._cursor = page.cursor
            if not page.cursor:
                self._strays, self._new_strays = self._new_strays, set()
                return False
        return has_deleted

    def _of_rows_that_are_gone(self, stamps: list[Stamp]) -> list[str]:
        by_home = collections.defaultdict(list)
        for stamp in stamps:
            by_home[stamp.home].append(stamp)
        gone: list[str] = []
        for home, own in by_home.items():
            tables = [table for table in self._tables if table.database == home]
            if not tables:
                self._new_strays.add(home)
                # By then the database has been renamed or given up, or the operator has been told.
                own = [stamp for stamp in own if stamp.age > _STRAY_STAMP_LIFE]
            rows = {stamp.row for stamp in own}
            for table in tables or self._tables:
                rows &= self._absent(table, rows)
            gone += rows
        return gone

    def _unreserve(self) -> None:
        """Lets batches go on that wait for additions which were rolled back."""
        cursor = None
        while True:
            page = self._store.call(ReadLeftReservations(cursor))
            if rows := self._of_rows_that_are_gone(page.stamps):
                self._store.call(Unreserve(rows))
                self._store.run(tidy_up())
            if not (cursor := page.cursor):
                return

    def _absent(self, table: Table, rows: set[str]) -> set[str]:
        with self._noting_trouble(table):
            return rows - table.existing(list(rows))
        return set()

    def _count(self) -> None:
        began, backlogs = time.monotonic(), []
        for table in self._tables:
            backlog = Backlog(table.database)
            with self._noting_trouble(table):
                backlog = table.backlog()
            backlog.trouble = self._troubles.get(table)
            backlogs.append(backlog)
        strays = [Backlog(home, trouble=_stray(home)) for home in sorted(self._strays)]
        self.backlogs = [*backlogs, *strays] or [Backlog("", trouble=NO_DATABASE)]
        # Counting a large backlog must not slow its sending much.
        self._count_due = began + 20 * (time.monotonic() - began)

    def _report(self, current_for: float, *, ends_turn: bool) -> None:
        self._store.call(FileReport(self._id, self.backlogs, round(current_for * 1000), ends_turn))

    @contextlib.contextmanager
    def _noting_trouble(self, table: Table) -> Iterator[None]:
        try:
            yield
        except FenceMoved:
            raise
        except Exception as error:
            is_from_redis = isinstance(error, QworkerError) and not isinstance(error, MissingTable)
            self._troubles.setdefault(table, str(error) if is_from_redis else table.explain(error))
            if is_from_redis:
                self._is_in_doubt = True
            elif not isinstance(error, MissingTable):
                table.close()

    def _close(self) -> None:
        for table in self._tables:
            table.close()


def _readable(table: Table, stored: list[StoredRow]) -> Iterator[Row]:
    """Sets the others aside, each with its workflow's later parts."""
    stopped = ""
    for each in stored:
        if stem_of(each.id) == stopped:
            continue
        try:
            parcel = Parcel.decode(each.body)
        except ValueError as error:
            set_aside(table, each.id, str(error))
            stopped = stem_of(each.id)
            continue
        yield as_of_its_dispatch(Row(each.id, parcel, each.home))


def _stray(home: str) -> str:
    return (
        f"jobs commit to the database {home!r}, whose outbox no worker reads; give the workers' "
        "integration that database, under the same name"
    )
