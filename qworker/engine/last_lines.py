"""The end of what a run has logged or printed, which is kept if it fails.

It is written to a ring in shared memory, so that it takes no more room however much the job
prints, and the worker can still read it when the runner has been killed.
"""

from qworker.util.text import printable, shorten

RING_SIZE = 16 * 1024

_MOST_LINES = 50
# So many lines of this length fit the ring.
_LONGEST_LINE = 280


def write_to_ring(ring: memoryview, written: int, text: str) -> int:
    """`written` is how many bytes have gone through the ring. Returns that anew."""
    if len(text) > _LONGEST_LINE:
        text = "\n".join(_last_of(text))
    data = text.encode(errors="backslashreplace")[-len(ring) :]
    start = written % len(ring)
    before_end = min(len(data), len(ring) - start)
    ring[start : start + before_end] = data[:before_end]
    if before_end < len(data):
        ring[: len(data) - before_end] = data[before_end:]
    return written + len(data)


def read_ring(ring: memoryview, written: int) -> str:
    if written <= len(ring):
        data = bytes(ring[:written])
    else:
        start = written % len(ring)
        data = bytes(ring[start:]) + bytes(ring[:start])
        # The first line has lost its start.
        data = data[data.find(b"\n", 0, -1) + 1 :]
    # A progress bar redraws its line after a carriage return.
    lines = _last_of(data.decode(errors="replace").rstrip())[-_MOST_LINES:]
    return printable("\n".join(line.rstrip().rpartition("\r")[2] for line in lines))


def _last_of(text: str) -> list[str]:
    lines = text.rsplit("\n", _MOST_LINES + 1)[-_MOST_LINES - 1 :]
    return [shorten(line, _LONGEST_LINE) for line in lines]
