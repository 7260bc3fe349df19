"""A worker's log, which a fault can stall or close."""

import os
import select
import threading


class Log:
    """The worker writes to the named pipe `inlet`, and a thread copies its own lines to `path`."""

    def __init__(self, path):
        self.path, self.inlet = path, path.with_suffix(".pipe")
        os.mkfifo(self.inlet)
        self._source = os.open(self.inlet, os.O_RDONLY | os.O_NONBLOCK)
        self.is_read, self.is_closed = threading.Event(), False
        self.is_read.set()
        self._thread = threading.Thread(target=self._copy, daemon=True)

    def start(self):
        """Call it once the worker has the pipe open."""
        self._thread.start()

    def close(self):
        self.is_closed = True

    def text(self):
        """Call it once the worker has exited."""
        self._thread.join(10)
        return self.path.read_text(errors="replace")

    def _copy(self):
        poll, unfinished = select.poll(), b""
        poll.register(self._source, select.POLLIN)
        with self.path.open("wb", buffering=0) as file:
            while self.is_read.wait() and not self.is_closed:
                if not poll.poll(50):
                    continue
                if not (data := os.read(self._source, 65536)):
                    break
                *lines, unfinished = (unfinished + data).split(b"\n")
                file.write(b"".join(x + b"\n" for x in lines if not x.startswith(b"working on")))
        os.close(self._source)
