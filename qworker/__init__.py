"""A job queue for Python on Redis."""

from qworker.app import App
from qworker.context import Fail, Interrupted, JobContext, JobTimeout, Release, current_job
from qworker.dispatch import Call
from qworker.errors import (
    ConfigError,
    InvalidArguments,
    JobError,
    LockLost,
    LockTimeout,
    QworkerError,
    ResultTimeout,
    StoreError,
    StoreFull,
    StoreUnavailable,
)
from qworker.handle import Handle
from qworker.integration import Integration
from qworker.job import Job
from qworker.limits import Concurrency, Debounce, RateLimit, Unique, Verdict, WithoutOverlapping
from qworker.locks import Lock
from qworker.records import Failure, Progress, Status
from qworker.version import __version__
from qworker.workflows import Batch, BatchHandle, Chain, ChainHandle, FlowState

__all__ = [
    "App",
    "Batch",
    "BatchHandle",
    "Call",
    "Chain",
    "ChainHandle",
    "Concurrency",
    "ConfigError",
    "Debounce",
    "Fail",
    "Failure",
    "FlowState",
    "Handle",
    "Integration",
    "Interrupted",
    "InvalidArguments",
    "Job",
    "JobContext",
    "JobError",
    "JobTimeout",
    "Lock",
    "LockLost",
    "LockTimeout",
    "Progress",
    "QworkerError",
    "RateLimit",
    "Release",
    "ResultTimeout",
    "Status",
    "StoreError",
    "StoreFull",
    "StoreUnavailable",
    "Unique",
    "Verdict",
    "WithoutOverlapping",
    "__version__",
    "current_job",
]
