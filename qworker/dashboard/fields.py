"""Reads the values of a query or a form. One that makes no sense raises BadFields, naming it."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request

from qworker.admin.filters import FIELDS, BadFields, Filter, cleaned, full_job_name, read_filter
from qworker.app import App
from qworker.errors import ConfigError, NotFound
from qworker.store import Store
from qworker.util import durations
from qworker.util.text import checked_name, one_line

_LARGEST_FORM = 64 * 1024

type Pairs = list[tuple[str, str]]


class Fields(QueryParams):
    def text(self, name: str) -> str | None:
        return self.get(name, "").strip() or None

    def required(self, name: str) -> str:
        if not self.text(name):
            raise BadFields({name: "it is missing"})
        return self[name]

    def choice[Choice: str](self, name: str, choices: Sequence[Choice]) -> Choice:
        """The first is the default."""
        self._matching(name, "|".join(choices), "one of " + ", ".join(choices))
        return next(each for each in choices if self.text(name) in (each, None))

    def number(self, name: str) -> int:
        return int(self._matching(name, "[0-9]{1,18}", "a whole number, 0 or more") or 0)

    def queue(self, name: str = "queue") -> str:
        self.required(name)
        return self._parsed(name, lambda text: checked_name(text, "queue")) or ""

    def duration(self, name: str) -> float | None:
        return self._parsed(name, durations.parse_positive)

    def read_all(self, readers: dict[str, Callable[[], Any]]) -> list[Any]:
        """What each reader returns. If any raises, every field at fault is named."""
        values = []
        problems: dict[str, str] = {}
        for name, read in readers.items():
            try:
                values.append(read())
            except BadFields as error:
                problems |= error.problems
            except ConfigError as error:
                problems[name] = str(error)
        if problems:
            raise BadFields(problems)
        return values

    def prefixed(self, prefix: str) -> Pairs:
        """The fields such as `set:order_id` that are not empty, without their prefix."""
        pairs = self.multi_items()
        return [(n.removeprefix(prefix), v) for n, v in pairs if n.startswith(prefix) and v]

    def filter_pairs(self) -> Pairs:
        return [(n, v) for n, v in self.multi_items() if n in FIELDS and cleaned(n, v)]

    def filter(self) -> Filter:
        """Its `job` is a full name, so that a link or a question never changes its meaning."""
        pairs = self.filter_pairs()
        return read_filter({name: [v for n, v in pairs if n == name] for name in FIELDS})

    def with_job_named(self, store: Store, app: App | None) -> Fields:
        """Turns `named`, which a person has typed, into `job`."""
        if not (typed := self.text("named")):
            return self
        try:
            name = full_job_name(store, app, one_line(typed))
        except NotFound as error:
            raise BadFields({"named": str(error)}) from None
        others = [(n, v) for n, v in self.multi_items() if n not in ("named", "job") and v]
        return Fields([*others, ("job", name)])

    def back(self, name: str = "back") -> str:
        """A path below the dashboard's prefix."""
        return "/" + self.get(name, "").lstrip("/\\\t\r\n ")

    def _matching(self, name: str, pattern: str, meaning: str) -> str | None:
        text = self.text(name)
        if text and not re.fullmatch(pattern, text):
            raise BadFields({name: f"it must be {meaning}, not {one_line(text, 60)!r}"})
        return text

    def _parsed[T](self, name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(text) if (text := self.text(name)) else None
        except ConfigError as error:
            raise BadFields({name: one_line(str(error))}) from None


async def read_form(request: Request) -> Fields:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LARGEST_FORM:
            break
    return form_of(body)


def form_of(body: bytes) -> Fields:
    if len(body) > _LARGEST_FORM:
        raise HTTPException(413, f"a form may hold at most {_LARGEST_FORM:,} bytes")
    return Fields(body)
