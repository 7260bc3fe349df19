import contextlib
import os
import pty
import select
import subprocess

from tests.support import wait_until
from tests.support.project import QWORKER


class Terminal:
    """Runs a qworker command in a pseudo-terminal of 100 by 30."""

    def __init__(self, project, *arguments):
        self._screen, side = pty.openpty()
        self._received = b""
        self.process = subprocess.Popen(
            [QWORKER, *arguments],
            cwd=project.path,
            env=project.env | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"},
            stdin=side,
            stdout=side,
            stderr=side,
        )
        os.close(side)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._screen)

    @property
    def output(self):
        with contextlib.suppress(OSError):
            while select.select([self._screen], [], [], 0)[0]:
                if not (data := os.read(self._screen, 65536)):
                    break
                self._received += data
        return self._received.decode(errors="replace")

    def wait_for(self, text):
        wait_until(lambda: text in self.output, what=f"{text!r} on the screen")

    def end_with(self, number):
        self.process.send_signal(number)
        wait_until(lambda: self.output and self.process.poll() is not None)
        return self.process.returncode
