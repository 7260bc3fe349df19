"""Carries what runners and their subprocesses write to the worker's own output.

They write to pipes that the worker always empties. So a full disk, a closed pipe or a reader that
has stalled can neither fail a job nor hold it up: lines are then dropped, and counted.
"""

import collections
import contextlib
import os
import select
import sys
import termios
import threading
import time
import tty

_MOST_BUFFERED = 4 * 2**20
_READ_SIZE = 2**16
# Seconds for which a runner waits for a slow reader, before lines are dropped.
_LONGEST_WAIT = 1
# Seconds for which the end of the worker waits for its last lines to be read.
_LONGEST_FLUSH = 5


class Sink:
    """One of the worker's own outputs. A thread writes it, so that no caller ever blocks on it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.dropped_lines = 0
        self._error = ""
        self._is_overrun = False
        self._chunks: collections.deque[bytes] = collections.deque()
        self._size = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._drain, name="qworker-output", daemon=True).start()

    @property
    def trouble(self) -> str:
        """Why lines are being dropped, if they are."""
        return self._error or ("its reader does not keep up" if self._is_overrun else "")

    def isatty(self) -> bool:
        return os.isatty(self.descriptor)

    def write(self, text: str) -> None:
        encoding = sys.stdout.encoding if sys.stdout else "utf-8"
        self.put(text.encode(encoding, "backslashreplace"), may_wait=False)

    def flush(self) -> None:
        """Its thread writes all that it gets at once."""

    def put(self, data: bytes, *, may_wait: bool = True) -> None:
        with self._changed:
            if self._size > _MOST_BUFFERED and may_wait and not self._is_overrun:
                self._is_overrun = not self._changed.wait_for(self._has_room, _LONGEST_WAIT)
            if self._is_overrun or self._size > 2 * _MOST_BUFFERED:
                self.dropped_lines += data.count(b"\n")
            else:
                self._chunks.append(data)
                self._size += len(data)
                self._changed.notify_all()

    def wait_until_written(self, deadline: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, deadline - time.monotonic())

    def _has_room(self) -> bool:
        return self._size <= _MOST_BUFFERED / 2

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._chunks)
                data = self._chunks.popleft()
            unwritten = self._send(data)
            with self._changed:
                self._size -= len(data)
                self.dropped_lines += unwritten.count(b"\n")
                self._is_overrun &= not self._has_room()
                self._changed.notify_all()

    def _send(self, data: bytes) -> bytes:
        """Returns what could not be written."""
        while data:
            try:
                data, self._error = data[os.write(self.descriptor, data) :], ""
            except BlockingIOError:
                select.select([], [self.descriptor], [])
            except OSError as error:
                self._error = error.strerror or str(error)
                break
        return data


class Tap:
    """A pipe for one runner, and a thread that empties it into a sink.

    For a terminal it is a pseudo-terminal, so that debuggers and colours work in jobs.
    """

    def __init__(self, sink: Sink) -> None:
        self._sink, self._is_terminal = sink, sink.isatty()
        self._source, self.inlet = os.openpty() if self._is_terminal else os.pipe()
        if self._is_terminal:
            tty.setraw(self.inlet)
            self.copy_size()
        self._thread = threading.Thread(target=self._empty, name="qworker-tap", daemon=True)
        self._thread.start()

    def copy_size(self) -> None:
        if self._is_terminal and self._source >= 0:
            with contextlib.suppress(termios.error):
                termios.tcsetwinsize(self._source, termios.tcgetwinsize(self._sink.descriptor))

    def join(self) -> None:
        """Lets the last lines of a runner that has exited through."""
        self._thread.join(timeout=0.2)

    def _empty(self) -> None:
        poll, unfinished = select.poll(), b""
        poll.register(self._source, select.POLLIN)
        # A pseudo-terminal ends with an error.
        with contextlib.suppress(OSError):
            while data := os.read(self._source, _READ_SIZE):
                # Whole lines, so that those of two runners do not mix, unless the rest is slow.
                lines, end, unfinished = (unfinished + data).rpartition(b"\n")
                if end:
                    self._sink.put(lines + end)
                may_wait = not self._is_terminal and len(unfinished) < _MOST_BUFFERED / 4
                if unfinished and not (may_wait and poll.poll(50)):
                    self._sink.put(unfinished)
                    unfinished = b""
                # Waking this thread for every line would slow the runner.
                if len(data) < _READ_SIZE / 16 and not self._is_terminal:
                    time.sleep(0.005)
        if unfinished:
            self._sink.put(unfinished)
        source, self._source = self._source, -1
        os.close(source)


class Conduit:
    def __init__(self) -> None:
        # A descriptor that the caller left closed would go to the next socket.
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(spare, True)
        os.close(spare)
        # With one destination they share a pipe, which keeps the order of their lines.
        self._sinks = [Sink(1)] if os.path.sameopenfile(1, 2) else [Sink(1), Sink(2)]
        self.stdout, self.stderr = self._sinks[0], self._sinks[-1]
        self._reported = 0

    @property
    def dropped_lines(self) -> int:
        return sum(sink.dropped_lines for sink in self._sinks)

    @property
    def trouble(self) -> str:
        return next((sink.trouble for sink in self._sinks if sink.trouble), "")

    def open_taps(self) -> list[Tap]:
        """The first is for a runner's standard output, and the last for its errors."""
        return [Tap(sink) for sink in self._sinks]

    def unreported_drops(self) -> int:
        """None, until the output works again."""
        count = 0 if self.trouble else self.dropped_lines - self._reported
        self._reported += count
        return count

    def close(self) -> None:
        deadline = time.monotonic() + _LONGEST_FLUSH
        for sink in self._sinks:
            sink.wait_until_written(deadline)
