"""Reads the values of a query or a form. One that makes no sense is a 400 that names it."""

import re
from collections.abc import Callable, Sequence

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request

from qworker.admin import failed
from qworker.errors import ConfigError
from qworker.util import durations
from qworker.util.text import checked_name, one_line

FILTER_NAMES = ("queue", "job", "type", "error", "tag", "batch", "since")

_LARGEST_FORM = 64 * 1024


class Fields(QueryParams):
    def text(self, name: str) -> str | None:
        return self.get(name, "").strip() or None

    def choice[Choice: str](self, name: str, choices: Sequence[Choice]) -> Choice:
        """The first is the default."""
        self._matching(name, "|".join(choices), "one of " + ", ".join(choices))
        return next(each for each in choices if self.text(name) in (each, None))

    def number(self, name: str) -> int:
        return int(self._matching(name, "[0-9]{1,13}", "a whole number, 0 or more") or 0)

    def cursor(self, name: str) -> str | None:
        return self._matching(name, "(?:[0-9a-f]{2})+", "taken from a link to the next page")

    def queue(self, name: str = "queue") -> str | None:
        return self._parsed(name, lambda text: checked_name(text, "queue"))

    def duration(self, name: str) -> float | None:
        return self._parsed(name, durations.parse_positive)

    def failures(self) -> failed.Filter:
        return failed.Filter(
            queue=self.queue(),
            job=self.text("job"),
            error=self.text("error"),
            error_type=self.text("type"),
            tags=tuple(filter(None, [self.text("tag")])),
            batch=self.text("batch"),
            since=self.duration("since"),
        )

    def _matching(self, name: str, pattern: str, meaning: str) -> str | None:
        text = self.text(name)
        if text and not re.fullmatch(pattern, text):
            raise HTTPException(400, f"{name} must be {meaning}, not {one_line(text, 60)!r}")
        return text

    def _parsed[T](self, name: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(text) if (text := self.text(name)) else None
        except ConfigError as error:
            raise HTTPException(400, f"{name}: {one_line(str(error))}") from None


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
