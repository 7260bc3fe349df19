"""Standard streams that no job can close, so that the next one can still print."""

import errno
import io
import os
import sys
import threading
from typing import Any


def _only_flush(stream: io.IOBase) -> None:
    stream.flush()


class _File(io.FileIO):
    close = _only_flush

    # A pipe takes a long write in parts, between which another thread's could land.
    lock = threading.RLock()

    def write(self, data: Any, /) -> int:
        with self.lock, memoryview(data).cast("B") as view:
            done = 0
            while done < len(view):
                done += self._write_some(view[done:])
            return done

    def _write_some(self, view: memoryview) -> int:
        try:
            written: int | None = super().write(view)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            return len(view)  # A job has closed the descriptor, so this runner is being replaced.
        if written is None:
            # A subprocess, as of Node.js, has made the pipe that it shares with us non-blocking.
            os.set_blocking(self.fileno(), True)
        return written or 0


class _Buffer(io.BufferedWriter):
    close = _only_flush

    def detach(self) -> Any:
        self.flush()
        return self.raw


class Text(io.TextIOWrapper):
    close = _only_flush
    mode = "w"

    def reconfigure(self, **settings: Any) -> None:
        """Whatever the encoding, the next job can print any text."""
        settings["errors"] = "backslashreplace"
        super().reconfigure(**settings)

    def detach(self) -> Any:
        self.flush()
        return self.buffer


def open_stream[T: Text](kind: type[T], descriptor: int, like: Any) -> T:
    file = _File(descriptor, "w", closefd=False)
    file.name = like.name
    buffer = file if like.write_through else _Buffer(file)
    return kind(
        buffer,
        like.encoding,
        "backslashreplace",
        line_buffering=True,
        write_through=like.write_through,
    )


def own_stream() -> Text:
    """For the runner's own lines, on a descriptor that no job knows."""
    os.register_at_fork(after_in_child=lambda: setattr(_File, "lock", threading.RLock()))
    return open_stream(Text, os.dup(1), sys.stdout)
