"""Keeps users' text harmless and short, and checks the names that become parts of keys."""

import re
from collections.abc import Iterable

from qworker.errors import ConfigError

HIDDEN = "[redacted]"

# Control characters, lone surrogates, and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_NAME = re.compile(r"[\w.\-/]{1,200}")
_JOB_NAME = re.compile(r"[\w.\-/:]{1,200}")


def printable(text: str) -> str:
    """Escapes whatever a terminal would obey. Line breaks and tabs stay."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """Cuts out the middle: a traceback's cause is at its end."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]} … {len(text) - 2 * half:,} characters cut … {text[-half:]}"


def one_line(text: str, limit: int = 500) -> str:
    return printable(" ".join(shorten(text, limit).split()))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: list[str], most: int) -> str:
    """Such as `a, b, 3 more`."""
    rest = [f"{len(names) - most:,} more"] if len(names) > most else []
    return ", ".join(names[:most] + rest)


def suggestion(word: str, choices: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def checked_name(name: str, what: str) -> str:
    pattern, marks = (_JOB_NAME, ". - _ / :") if what == "job" else (_NAME, ". - _ /")
    if not isinstance(name, str) or not pattern.fullmatch(name):
        raise ConfigError(
            f"{shorten(repr(name), 80)} is not a valid {what} name; "
            f"use up to 200 letters, digits and {marks}"
        )
    return name
