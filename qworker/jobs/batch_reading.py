"""Reads a batch's results or failures a page at a time, so that any number take constant memory."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Protocol

from msgspec import UNSET
from msgspec.structs import replace

from qworker.errors import JobError, NotFound, QworkerError
from qworker.jobs.handle import Source
from qworker.status import Failure
from qworker.store import Store
from qworker.store.operations.failures import Criteria, FindFailures
from qworker.store.operations.flows import LookAtFlows, ReadResults
from qworker.store.operations.jobs import inspect_jobs
from qworker.store.operations.request import Operation
from qworker.store.operations.results import fetch_passed_on

_FAILURES_PER_PAGE = 50


class Pages[T](Protocol):
    def next_page(self) -> Operation[list[T] | None]:
        """None at the end."""


def each_in[T](store: Store, pages: Pages[T]) -> Iterator[T]:
    while (page := store.run(pages.next_page())) is not None:
        yield from page


async def aeach_in[T](store: Store, pages: Pages[T]) -> AsyncIterator[T]:
    while (page := await store.arun(pages.next_page())) is not None:
        for item in page:
            yield item


class Results:
    """`default` stands for a member that has no result, unless it is UNSET."""

    def __init__(self, source: Source, batch: str, default: Any) -> None:
        self._source, self._batch, self._default = source, batch, default
        self._offset = 0

    def next_page(self) -> Operation[list[Any] | None]:
        page = yield from ReadResults(self._batch, self._offset)
        if not page:
            raise _unknown(self._batch)
        if not page.collects:
            raise QworkerError(
                f"the batch {self._batch} keeps no results; make it with collect=True"
            )
        whole = iter((yield from fetch_passed_on([each for each in page.summaries if each])))
        results: list[Any] = []
        for summary in page.summaries:
            try:
                results.append(self._source.result_of(next(whole)) if summary else self._default)
            except JobError as error:
                if self._default is UNSET:
                    if results:
                        break  # Those before it are read first.
                    raise self._unreadable(error) from None
                results.append(self._default)
            self._offset += 1
        return [each for each in results if each is not UNSET] if results else None

    def _unreadable(self, error: JobError) -> JobError:
        return JobError(
            f"member {self._offset + 1:,} of the batch {self._batch} has no result: {error}. "
            "Pass default= to read past it",
            error.status,
        )


class Failures:
    """They are on the failed list, which can be searched by batch."""

    def __init__(self, batch: str) -> None:
        self._batch = batch
        self._cursor: str | None = None
        self._has_begun = False

    def next_page(self) -> Operation[list[Failure] | None]:
        if not self._has_begun:
            self._has_begun = True
            if not (yield from LookAtFlows([self._batch]))[0]:
                raise _unknown(self._batch)
        elif not self._cursor:
            return None
        wanted = Criteria(batch=self._batch)
        found = yield from FindFailures(wanted, False, _FAILURES_PER_PAGE, self._cursor)
        self._cursor, failures = found.cursor, []
        for job in (yield from inspect_jobs(found.ids)):
            # A callback is found by its batch too, and reports to no workflow.
            if job.failure and job.record and job.state and job.state.spec and job.state.spec.flow:
                failures.append(replace(job.failure, args=job.record.shown_args()))
        return failures


def _unknown(batch: str) -> NotFound:
    return NotFound(
        f"there is no batch {batch}: it still waits for a commit or in the outbox, or it has ended "
        "more than a day ago"
    )
