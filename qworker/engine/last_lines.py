"""The end of what a run has logged or printed, which is kept if it fails.

It is written to a ring in shared memory, so that it takes no more room however much the job
prints, and the worker can still read it when the runner has been killed.
"""

from collections.abc import Callable

from qworker.util.text import printable, shorten

RING_SIZE = 64 * 1024

_MOST_LINES = 50
# So many lines of this length fit the ring, in any script.
_LONGEST_LINE = 280
# A secret may be written in pieces, so a line that has not ended is remembered at greater length.
_LONGEST_OPEN_LINE = 4000


class LastLines:
    """`written` has one number: how many bytes have gone through the ring.

    A line that has not ended is written anew as it grows, so each line is scrubbed as a whole.
    """

    def __init__(self, ring: memoryview, written: memoryview, scrub: Callable[[str], str]) -> None:
        self._ring, self._written, self._scrub = ring, written, scrub
        self._open_line, self._line_start = "", 0

    def add(self, text: str) -> None:
        *lines, rest = self._scrub(self._open_line + text).rsplit("\n", _MOST_LINES + 1)
        if lines:
            self._line_start = self._write("\n".join(map(_shown, lines[-_MOST_LINES:])) + "\n")
        # A progress bar redraws its line after a carriage return.
        self._open_line = rest = shorten(rest[rest.rfind("\r", 0, -1) + 1 :], _LONGEST_OPEN_LINE)
        self._written[0] = self._write(_shown(rest)) if rest else self._line_start

    def _write(self, text: str) -> int:
        """From the start of the open line. Returns where it ends."""
        ring, data = self._ring, text.encode(errors="backslashreplace")[-len(self._ring) :]
        start = self._line_start % len(ring)
        before_end = min(len(data), len(ring) - start)
        ring[start : start + before_end] = data[:before_end]
        if before_end < len(data):
            ring[: len(data) - before_end] = data[before_end:]
        return self._line_start + len(data)


def read_ring(ring: memoryview, written: int) -> str:
    if written <= len(ring):
        data = bytes(ring[:written])
    else:
        start = written % len(ring)
        # The first line has lost its start.
        data = (bytes(ring[start:]) + bytes(ring[:start])).partition(b"\n")[2]
    lines = data.decode(errors="replace").rstrip().rsplit("\n", _MOST_LINES)
    return printable("\n".join(lines[-_MOST_LINES:]))


def _shown(line: str) -> str:
    return shorten(line.rstrip("\r").rpartition("\r")[2], _LONGEST_LINE)
