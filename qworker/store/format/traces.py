"""A traceback as it is stored: its frames and its messages apart.

Failures of one kind have the same frames, even where each message names another id. So the
scripts can store those once.
"""

import re
from collections.abc import Sequence

# A frame's place, or the source under it. In an exception group, a bar stands before each line.
_FRAME = re.compile(r" *\|   |  (?! *[|+])")


def split_trace(trace: str) -> list[str]:
    """The frames, with an empty line in place of each other line; and those other lines."""
    lines = trace.split("\n")
    frames = [line if _FRAME.match(line) else "" for line in lines]
    return ["\n".join(frames), "\n".join(line for line in lines if not _FRAME.match(line))]


def join_trace(parts: Sequence[bytes | None]) -> str:
    frames, messages = ((part or b"").decode().split("\n") for part in parts)
    remaining = iter(messages)
    return "\n".join(line or next(remaining, "") for line in frames)
