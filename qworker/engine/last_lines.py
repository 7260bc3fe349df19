"""The end of what a run has logged or printed, which is kept if it fails.

It is written to shared memory, where the worker can still read it when the runner has been killed.
Most runs succeed, so text is only appended, and is cut to its last lines when the room is full.
"""

import threading
from collections.abc import Callable

from qworker.util.text import printable

# In bytes. The last lines take at most 56,000 of them.
OUTPUT_ROOM = 96 * 1024

_MOST_LINES = 50
_LONGEST_LINE = 280
# A secret may be written in pieces, so a line that has not ended is remembered at greater length.
_LONGEST_OPEN_LINE = 4000


class LastLines:
    """`used` has one number: how many bytes of `room` hold text."""

    def __init__(self, room: memoryview, used: memoryview) -> None:
        self._room, self._used = room, used
        # A job's threads print together. Re-entrant, since a signal handler may print too.
        self._lock = threading.RLock()

    def add(self, text: str) -> None:
        with self._lock:
            self._append(text)

    def _append(self, text: str) -> None:
        start, data = self._used[0], text.encode("utf-8", "backslashreplace")
        if start + len(data) > len(self._room):
            text = _last_lines(str(self._room[:start], "utf-8", "replace") + text)
            start, data = 0, text.encode("utf-8", "backslashreplace")[-len(self._room) :]
        end = start + len(data)
        self._room[start:end] = data
        self._used[0] = end


class ScrubbedLines(LastLines):
    """A line that has not ended is written anew as it grows, so that it is scrubbed as a whole."""

    def __init__(self, room: memoryview, used: memoryview, scrub: Callable[[str], str]) -> None:
        super().__init__(room, used)
        self._scrub, self._open_line, self._open_size = scrub, "", 0

    def _append(self, text: str) -> None:
        text = self._open_line + text
        ended, line_end, rest = self._scrub(text).rpartition("\n")
        # Unscrubbed, as a secret may yet grow into a longer one; but not if the cut has split one.
        plain = _cut(text.rpartition("\n")[2], _LONGEST_OPEN_LINE)
        hidden, shown = _cut(rest, _LONGEST_OPEN_LINE), _cut(rest, _LONGEST_LINE)
        self._open_line = plain if self._scrub(plain) == hidden else hidden
        self._used[0] = max(self._used[0] - self._open_size, 0)
        super()._append(ended + line_end + shown)
        self._open_size = len(shown.encode("utf-8", "backslashreplace"))


def read_lines(data: memoryview) -> str:
    lines = _last_lines(str(data, "utf-8", "replace").rstrip()).split("\n")
    return printable("\n".join(line.rstrip("\r") for line in lines[-_MOST_LINES:]))


def _last_lines(text: str) -> str:
    """And one more, since the last may be empty."""
    lines = text.rsplit("\n", _MOST_LINES + 1)[-_MOST_LINES - 1 :]
    return "\n".join(_cut(line, _LONGEST_LINE) for line in lines)


def _cut(line: str, limit: int) -> str:
    # A progress bar redraws its line after a carriage return.
    line = line[line.rfind("\r", 0, -1) + 1 :]
    return line if len(line) <= limit else f"{line[: limit // 2 - 1]}…{line[-limit // 2 :]}"
