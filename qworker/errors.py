"""The errors that qworker raises. Each message names the cause and the fix."""

from typing import Any

from qworker.status import Failure, Status


class QworkerError(Exception):
    """The base of every error here."""


class ConfigError(QworkerError, ValueError):
    """A setting, option or definition is wrong."""


class InvalidArguments(QworkerError, TypeError, ValueError):
    """A value does not fit its annotation, is too large, or would come back changed."""


class NotFound(QworkerError, LookupError):
    """There is no such job, batch or id."""


class StoreError(QworkerError):
    """Redis refused a request."""


class StoreUnavailable(StoreError):
    """Redis cannot be reached."""


class StoreFull(StoreUnavailable):
    """Redis is at its memory limit."""


class LockTimeout(QworkerError):
    """Someone else held the lock for the whole wait."""


class LockLost(QworkerError):
    """The holder was silent for so long that its lock may have gone to someone else."""


class ResultTimeout(QworkerError, TimeoutError):
    """The job or workflow had not ended when the wait did."""


class SignalTimeout(QworkerError, TimeoutError):
    """The signal that a job was waiting for did not come in time."""


class JobError(QworkerError):
    """The job ended without a result."""

    def __init__(self, message: str, status: Status, failure: Failure | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.failure = failure

    def __reduce__(self) -> tuple[Any, ...]:
        """So that it can cross a process pool, which pickles it."""
        return type(self), (str(self), self.status, self.failure), vars(self)


class MissingExtra(QworkerError, ImportError):
    """An optional part of qworker is not installed."""

    def __init__(self, extra: str, cause: ImportError) -> None:
        super().__init__(
            f"{cause}. Install qworker's '{extra}' extra, from where you installed qworker: "
            f"pip install '/path/to/qworker[{extra}]'"
        )
        self._given = (extra, cause)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._given, vars(self)
