"""Notices changes to source files, for `work --watch`."""

import contextlib
import importlib.util
import os
import threading
from collections.abc import Callable
from pathlib import Path

import watchfiles

_IGNORED_FOLDERS = {*watchfiles.DefaultFilter.ignore_dirs, "venv", "site-packages"}


class Watcher(threading.Thread):
    def __init__(self, directory: Path, on_change: Callable[[str], None]) -> None:
        super().__init__(name="qworker-watch", daemon=True)
        self._directory, self._on_change = directory.resolve(), on_change
        self._is_watching, self._should_stop = threading.Event(), threading.Event()

    def __enter__(self) -> None:
        self.start()
        self._is_watching.wait(timeout=30)

    def __exit__(self, *_: object) -> None:
        self._should_stop.set()
        self.join()

    def run(self) -> None:
        for changes in watchfiles.watch(
            self._directory,
            watch_filter=self._matters,
            stop_event=self._should_stop,
            rust_timeout=100,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            self._is_watching.set()
            paths = sorted({path for _, path in changes})
            for path in paths:
                # Python would trust it after a save that keeps the file's size and second.
                with contextlib.suppress(OSError):
                    os.remove(importlib.util.cache_from_source(path))
            if paths:
                self._on_change(os.path.relpath(paths[0], self._directory))

    def _matters(self, _: watchfiles.Change, name: str) -> bool:
        path = Path(os.path.relpath(name, self._directory))
        is_source = path.suffix == ".py" or path.name.split(".")[:2] == ["", "env"]
        return (
            is_source and not path.name.startswith(".#") and _IGNORED_FOLDERS.isdisjoint(path.parts)
        )
