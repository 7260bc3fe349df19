"""Standard streams that no job can close, so that the next one can still print."""

import errno
import io
import os
import sys
from typing import Any, TextIO


def _only_flush(stream: io.IOBase) -> None:
    stream.flush()


class _File(io.FileIO):
    close = _only_flush

    def write(self, data: Any, /) -> int:
        try:
            written: int | None = super().write(data)
        except OSError as error:
            if error.errno != errno.EBADF:
                raise
            return len(data)  # A job has closed the descriptor, so this runner is being replaced.
        if written is not None:
            return written
        # A subprocess, as of Node.js, has made the pipe that it shares with us non-blocking.
        os.set_blocking(self.fileno(), True)
        return self.write(data)


class _Buffer(io.BufferedWriter):
    close = _only_flush

    def detach(self) -> Any:
        self.flush()
        return self.raw


class _Text(io.TextIOWrapper):
    close = _only_flush

    def detach(self) -> Any:
        self.flush()
        return self.buffer


def _stream(descriptor: int, like: Any) -> TextIO:
    file = _File(descriptor, "w", closefd=False)
    file.name = like.name
    buffer = file if like.write_through else _Buffer(file)
    return _Text(
        buffer,
        like.encoding,
        "backslashreplace",
        line_buffering=True,
        write_through=like.write_through,
    )


def install_streams() -> TextIO:
    """Returns a further one for the runner's own lines, on a descriptor that no job knows."""
    own = _stream(os.dup(1), sys.stdout)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        stream = _stream(descriptor, getattr(sys, name))
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    return own
