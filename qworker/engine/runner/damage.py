"""Puts back what a job has changed for the whole process, before it can fail the next job.

What cannot be put back is named, so that the runner is replaced.
"""

import _signal  # type: ignore[import-not-found]
import os
import resource
import signal
import socket
import sys
import time
from typing import Any

_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE)
_SIGNALS = (signal.SIGALRM, signal.SIGCHLD, signal.SIGPIPE, signal.SIGTERM, signal.SIGUSR1)
# Importing these changes nothing for the process.
_HARMLESS = sys.stdlib_module_names | {"qworker", "psutil", "redis", "rich"}
# The share of its file descriptors that a runner may have in use between two jobs.
_MOST_FILES = 0.9


class ProcessState:
    """As it is at its creation. `mend` runs after every job, so it has to be quick."""

    def __init__(self, *, has_main_thread: bool) -> None:
        self._has_main_thread = has_main_thread
        self._directory, self._socket_timeout = _directory(), socket.getdefaulttimeout()
        self._recursion_limit = sys.getrecursionlimit()
        self._umask = os.umask(0o022)
        os.umask(self._umask)
        self._has_own_timer = any(signal.getitimer(signal.ITIMER_REAL))
        self._outputs, self._limits, self._user = _outputs(), _limits(), os.geteuid()
        self._adopt()

    def has_changed(self) -> bool:
        """In a way that other jobs would notice, and that `mend` leaves until it is free."""
        return (
            self._directory != _directory()
            or self._environment != _environment()
            or self._socket_timeout != socket.getdefaulttimeout()
        )

    def mend(self, *, is_free: bool) -> str | None:
        """Returns what is beyond mending. Unless `is_free`, a running job may need its changes."""
        directory = _directory()
        if directory != self._directory and (is_free or directory is None):
            try:
                os.chdir(self._directory or "")
            except OSError:
                return "removed its working directory"
        if sys.getrecursionlimit() < self._recursion_limit:
            sys.setrecursionlimit(self._recursion_limit)
        if is_free:
            os.umask(self._umask)
            socket.setdefaulttimeout(self._socket_timeout)
            if self._has_main_thread and not self._has_own_timer:
                signal.alarm(0)
            self._mend_installed()
        else:
            self._mend_closed_streams()
        return None

    def find_lasting_damage(self, *, is_free: bool) -> str | None:
        """This takes several system calls."""
        outputs, limits = _outputs(), _limits()
        if outputs is None or (is_free and outputs != self._outputs):
            return "closed or redirected its standard output"
        if any(map(_is_lower, limits.values(), self._limits.values())):
            return "lowered its resource limits"
        if os.geteuid() != self._user:
            return "changed its user"
        if _has_few_descriptors_left(limits[resource.RLIMIT_NOFILE]):
            return "left too many files open"
        return None

    def _adopt(self) -> None:
        self._environment, self._modules = dict(_environment()), len(sys.modules)
        self._streams, self._handlers = (sys.stdout, sys.stderr), _handlers()

    def _mend_installed(self) -> None:
        """A module may set these up for good as a job first imports it. Then they stay."""
        is_same = self._streams == (sys.stdout, sys.stderr) and self._handlers == _handlers()
        if is_same and self._environment == _environment() and self._modules == len(sys.modules):
            return
        packages = {name.partition(".")[0] for name in list(sys.modules)[self._modules :]}
        has_imported = not packages <= _HARMLESS
        # New variables stay in any case, since they replace nothing.
        for name, value in self._environment.items():
            if name not in os.environb or not has_imported:
                os.environb[name] = value
        time.tzset()
        self._mend_closed_streams()
        if not has_imported:
            sys.stdout, sys.stderr = self._streams
            for number, handler in zip(_SIGNALS, self._handlers, strict=True):
                if self._has_main_thread and handler != _signal.getsignal(number):
                    signal.signal(number, signal.SIG_DFL if handler is None else handler)
        self._adopt()

    def _mend_closed_streams(self) -> None:
        if any(each is None or getattr(each, "closed", False) for each in (sys.stdout, sys.stderr)):
            sys.stdout, sys.stderr = self._streams


def _has_few_descriptors_left(limit: int) -> bool:
    try:
        # A new descriptor gets the lowest number that is free.
        os.close(lowest := os.dup(2))
    except OSError:
        return True
    return 0 < limit * _MOST_FILES < lowest


def _directory() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _outputs() -> tuple[int, int] | None:
    try:
        return os.fstat(1).st_ino, os.fstat(2).st_ino
    except OSError:
        return None


def _limits() -> dict[int, int]:
    return {kind: resource.getrlimit(kind)[0] for kind in _LIMITS}


def _is_lower(limit: int, before: int) -> bool:
    return limit != resource.RLIM_INFINITY and (before == resource.RLIM_INFINITY or limit < before)


def _handlers() -> list[Any]:
    # `signal.getsignal` makes an enum of each, which would take longer than a short job.
    return list(map(_signal.getsignal, _SIGNALS))


def _environment() -> dict[bytes, bytes]:
    # `os.environ` would decode every variable.
    return os.environb._data  # type: ignore[attr-defined, no-any-return]
