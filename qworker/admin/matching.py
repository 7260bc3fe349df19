"""Whether a job matches a filter. Only what an operator may see is compared, never a secret."""

import contextlib
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from msgspec import Struct

from qworker.admin.filters import Filter
from qworker.util import durations

# Quotes and brackets keep words together.
_TERM = re.compile(r'(?:\[[^][]*]|\{[^{}]*}|[^\s"]|"(?:\\"|[^"])*")+')
# What may be stored in a spelling that starts in another way: a time, a span or a small number.
_RESPELT = re.compile(
    r"[0-9-]{10}.[0-9]{2}:.*|[0-9.]+ ?[a-z]+(?: ?[0-9.]+ ?[a-z]+)?|-?0?\.0.*|[0-9.]+e.*"
)
_PAIR = re.compile(r"([\w.-]+)=(.+)")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
# Fewer characters are in too many ids by chance.
_SHORTEST_ID = 6
_UUID_LENGTH = 36


class Candidate(Struct, gc=False):
    """What a filter can be about, besides the job's state and queue."""

    id: str
    job: str
    queue: str
    shown_args: Callable[[], dict[str, Any]]  # with its carried variables
    tags: Sequence[str] = ()
    batches: Sequence[str] = ()
    fair: str | None = None
    outcome: str = ""  # its error, or its result


def fold(text: str) -> str:
    """The same for every case and spelling of its letters."""
    return unicodedata.normalize("NFKC", text).casefold()


class Matcher:
    """A search is made of terms, which must all be found. `name=value` is an argument's value, at
    any depth; in a job without such an argument it is text, like any other term."""

    def __init__(self, wanted: Filter) -> None:
        self._wanted = wanted
        terms = _TERM.findall(fold(wanted.search or "")) or [wanted.search or ""]
        self._terms = [(_without_quotes(term), _PAIR.fullmatch(term)) for term in terms if term]
        exact = (wanted.job, wanted.batch, wanted.fair, *wanted.tags)
        patterns = [_pattern_of_text(fold(text)) for text in exact if text]
        patterns += [_pattern_of_pair(fold(name), fold(value)) for name, value in wanted.args]
        patterns += [
            f"{_pattern_of_pair(*pair.groups())}|{re.escape(pair[1])}="
            if pair
            else _pattern_of_text(term)
            for term, pair in self._terms
        ]
        self._sieves = [re.compile(pattern).search for pattern in patterns]
        self.is_selective = bool(patterns)
        self.reads_arguments = bool(wanted.args or self._terms)

    def sift(self, texts: list[str | None]) -> list[int]:
        """The places of the jobs that may match, by their stored texts. It is far quicker than
        decoding them, and keeps any that has no text."""
        folded = [text and fold(text) for text in texts]
        places = list(range(len(texts)))
        for sieve in self._sieves:
            places = [at for at in places if (text := folded[at]) is None or sieve(text)]
        return places

    def has_labels(self, job: Candidate) -> bool:
        """All that does not need its arguments."""
        wanted = self._wanted
        return (
            wanted.queue in (None, job.queue)
            and wanted.job in (None, job.job)
            and wanted.fair in (None, job.fair)
            and (not wanted.batch or wanted.batch in job.batches)
            and all(tag in job.tags for tag in wanted.tags)
        )

    def has_contents(self, job: Candidate) -> bool:
        labels = fold("\n".join((job.job, job.queue, job.outcome, *job.tags)))
        terms = [
            (term, pair)
            for term, pair in self._terms
            if pair
            or not (term in labels or (len(term) >= _SHORTEST_ID and job.id.startswith(term)))
        ]
        if not (terms or self._wanted.args):
            return True
        args = job.shown_args()
        if not all(_has_argument(args, name, value) for name, value in self._wanted.args):
            return False
        return all(_has_term(args, labels, term, pair) for term, pair in terms)


def _has_argument(args: Any, name: str, typed: str) -> bool:
    """Dots in `name` lead into an object."""
    for part in name.split("."):
        if not isinstance(args, dict):
            return False
        key = part if part in args else part.replace("-", "_")
        if key not in args:
            return False
        args = args[key]
    return _is_typed_as(args, typed)


def _has_term(args: dict[str, Any], labels: str, term: str, pair: re.Match[str] | None) -> bool:
    if pair:
        name = f".{pair[1]}"
        named = [value for path, value in _values_in(args) if fold(path).endswith(name)]
        if named:
            folded = (fold(value) if isinstance(value, str) else value for value in named)
            return any(_is_typed_as(value, pair[2]) for value in folded)
    if term in labels or term in fold(msgspec.json.encode(args).decode()):
        return True
    # JSON spells these in another way.
    has_escapes = not term.isprintable() or '"' in term or "\\" in term
    return has_escapes and any(type(v) is str and term in fold(v) for _, v in _values_in(args))


def _values_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """At every depth, each with its path. A list's items have the list's."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}", item
            if isinstance(item, dict | list):
                yield from _values_in(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield path, item
            yield from _values_in(item, path)


def _is_typed_as(value: Any, typed: str) -> bool:
    if isinstance(value, str):
        return value in (typed, unquoted(typed)) or _means_the_same(value, unquoted(typed))
    if value is None or isinstance(value, bool):
        return _WORDS.get(typed.lower(), typed) is value
    try:
        meant = msgspec.json.decode(typed)
    except ValueError:
        return False
    return not isinstance(meant, bool) and bool(meant == value)


def _means_the_same(stored: str, typed: str) -> bool:
    """For the types that are stored as text, in one of their several spellings."""
    with contextlib.suppress(ValueError):
        if stored[:1] in ("P", "p") and stored[-1:] in ("S", "s", "D", "d"):
            return msgspec.convert(stored.upper(), timedelta).total_seconds() == durations.parse(
                typed
            )
        if len(stored) == _UUID_LENGTH and stored[8] == "-":
            return UUID(stored) == UUID(typed)
        if stored[4:5] == "-" and ":" in stored:
            return datetime.fromisoformat(stored.upper()) == datetime.fromisoformat(typed.upper())
    return False


def _without_quotes(term: str) -> str:
    """Its backslashes stay, as in a path."""
    return term[1:-1] if len(term) > 2 and term[0] == term[-1] == '"' else term


def unquoted(text: str) -> str:
    if len(text) < 2 or not text[0] == text[-1] == '"':
        return text
    try:
        return msgspec.json.decode(text, type=str)
    except ValueError:
        return text[1:-1]


def _pattern_of_text(text: str) -> str:
    """Its longest word, since stored JSON may spell or part the rest in another way."""
    return re.escape(max(re.findall(r"\w+", text), key=len, default=""))


def _pattern_of_pair(name: str, typed: str) -> str:
    """The name as a key of JSON, and the start of its value. An object may stand for any value."""
    key = re.split(r"\W", name)[-1]
    start = "n" if typed == "none" else re.split(r"[^\w-]", unquoted(typed))[0]
    start = "" if _RESPELT.fullmatch(unquoted(typed)) else start
    return rf'{re.escape(key)}":\s*(?:"?{re.escape(start)}|[\[{{])'
