"""What a worker and its runners write: coloured lines in a terminal, else plain or JSON."""

import contextlib
import functools
import logging
import os
import time
from datetime import UTC, datetime, tzinfo
from typing import Any, Protocol

import msgspec

from qworker.util.text import printable

_STYLES = {
    **dict.fromkeys(("succeeded", "started"), "green"),
    **dict.fromkeys(("released", "suspended", "interrupted"), "cyan"),
    **dict.fromkeys(("retrying", "warning", "cancelled", "dropped", "postponed"), "yellow"),
    **dict.fromkeys(("failed", "error", "critical"), "bold red"),
}


class Stream(Protocol):
    def write(self, text: str, /) -> object: ...

    def flush(self) -> None: ...

    def isatty(self) -> bool: ...


class Output:
    def __init__(self, stream: Stream, *, json: bool = False, quiet: bool = False) -> None:
        self.is_json = json
        self.level = logging.WARNING if quiet else logging.INFO
        self._stream = stream
        # Taken now, because an app may change the process's zone, as Django does.
        self._zone = datetime.now().astimezone().tzinfo
        self._is_terminal = not json and self._stream.isatty()

    def write(
        self,
        level: int,
        event: str,
        message: str,
        traceback: str = "",
        always: bool = False,
        **fields: Any,
    ) -> None:
        """`fields` are for JSON; the message says the same to a person."""
        if level < self.level and not always:
            return
        now = time.time()
        if self.is_json:
            entry = {
                "time": f"{_clock(int(now), UTC)}.{int(now % 1 * 1000):03}Z",
                "level": logging.getLevelName(level).lower(),
                "event": event,
                "message": printable(message),
                "pid": os.getpid(),
                **fields,
                **({"traceback": printable(traceback)} if traceback else {}),
            }
            line = msgspec.json.encode(entry).decode() + "\n"
        else:
            if traceback:
                message += "\n" + traceback.rstrip()
            if not message.isprintable():
                # Indented, so that no text can pass for a line of ours.
                message = printable(message).replace("\n", "\n    ")
            if self._is_terminal:
                line = _coloured(_clock(int(now), self._zone)[11:], event, message)
            else:
                line = f"{_clock(int(now), UTC)}Z {event:<11} {message}\n"
        # The test sandbox writes to the caller's own stream, whose errors must not stop the work.
        with contextlib.suppress(OSError, ValueError):
            self._stream.write(line)
            self._stream.flush()

    def info(self, event: str, message: str) -> None:
        self.write(logging.INFO, event, message)

    def warning(self, message: str) -> None:
        self.write(logging.WARNING, "warning", message)

    def error(self, message: str) -> None:
        self.write(logging.ERROR, "error", message)


@functools.lru_cache(maxsize=1)
def _clock(second: int, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(second, zone).isoformat(timespec="seconds")[:19]


def _coloured(clock: str, event: str, message: str) -> str:
    from rich.style import Style

    if os.environ.get("NO_COLOR"):
        return f"{clock} {event:<11} {message}\n"
    label = Style.parse(_STYLES.get(event, "blue")).render(f"{event:<11}")
    return f"{Style.parse('dim').render(clock)} {label} {message}\n"
