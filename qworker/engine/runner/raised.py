"""Finds what a job meant, when a task group or a retrying decorator has wrapped what it raised."""

import sys

from qworker.jobs.control import Fail, Interrupted, Release


def signal_in(error: BaseException) -> BaseException:
    """The control exception that all its causes agree on, or else `error`."""
    causes = causes_in(error)
    releases = [each for each in causes if isinstance(each, Release)]
    if len(releases) == len(causes) > 1:
        hold = next((each.hold for each in releases if each.hold), None)
        return Release(max(each.milliseconds for each in releases) / 1000, hold)
    is_lone = len(causes) == 1 and isinstance(causes[0], Fail | Release)
    return causes[0] if is_lone or all(isinstance(each, Interrupted) for each in causes) else error


def reasons_for(error: BaseException) -> list[BaseException]:
    """Its causes, and what each of those has been raised in place of."""
    causes = causes_in(error)
    earlier = (e.__cause__ or (e.__context__ if isinstance(e, Fail) else None) for e in causes)
    return [*causes, *(each for each in earlier if each)]


def causes_in(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [cause for each in error.exceptions for cause in causes_in(each)]
    gave_up = getattr(sys.modules.get("tenacity"), "RetryError", ())
    return causes_in(error.__cause__) if isinstance(error, gave_up) and error.__cause__ else [error]
