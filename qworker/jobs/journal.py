"""The journal of one run: the steps that earlier runs have stored, and what this one has reached.

A job with steps resumes by running again from its first line. Each step first looks here.
"""

from qworker.errors import ConfigError
from qworker.jobs.control import Interrupted, Suspended
from qworker.store.format.steps import (
    MOST_STEPS,
    Step,
    StepKind,
    Suspension,
    decode_step,
    field_of,
)

_SIGNAL_FIELDS = field_of(StepKind.RECEIVE, "")


class Journal:
    def __init__(self, stored: dict[str, bytes] | None = None) -> None:
        self._stored = stored or {}
        self._names: set[str] = set()
        # A signal that the job has not asked for is not its doing.
        self._fields = {field for field in self._stored if not field.startswith(_SIGNAL_FIELDS)}
        self._raised: list[tuple[BaseException, str | None, bool]] = []
        self.waits = Suspension()
        # Once a step has raised one of these, the run ends so, whatever the job makes of it.
        self.ending: type[Suspended | Interrupted] | None = None

    def reach(self, field: str, name: str) -> Step | None:
        """Takes the name for this run. Returns the step, if it is stored."""
        if name in self._names:
            raise self.final(
                ConfigError(
                    f"the step name {name!r} is used twice in one run, so the second would get the "
                    "result of the first; give each its own, as in f'send-{user_id}'"
                )
            )
        if field not in self._fields and len(self._fields) >= MOST_STEPS:
            raise self.final(
                ConfigError(
                    f"a job may have {MOST_STEPS:,} steps, and {name!r} is one more; split the "
                    "work among children, or use a checkpoint for a long loop"
                )
            )
        self._names.add(name)
        self._fields.add(field)
        return decode_step(stored) if (stored := self._stored.get(field)) else None

    @property
    def size(self) -> int:
        """How many steps the job has reached, in all of its runs."""
        return len(self._fields)

    def free(self, name: str) -> None:
        """For a step that has raised with nothing stored, so that the job may try it again."""
        self._names.discard(name)

    def note_ending(self, raised: Suspended | Interrupted) -> None:
        """An interrupted job has more to do, so it must not be left waiting."""
        if self.ending is not Interrupted:
            self.ending = type(raised)

    def note_wait(self, due: float | None, listens: bool) -> None:
        if due is not None:
            self.waits.due = min(due, self.waits.due or due)
        self.waits.listens |= listens

    def final[E: BaseException](self, error: E, field: str | None = None) -> E:
        """For an error that every try would meet again. If it makes the job fail, the step with
        that `field` is opened again for a `failed retry`."""
        self._raised.append((error, field, True))
        return error

    def passing[E: BaseException](self, error: E, field: str) -> E:
        """For the error of a child, which someone may retry."""
        self._raised.append((error, field, False))
        return error

    def origin_of(self, errors: list[BaseException]) -> tuple[str | None, bool]:
        """The field of the step that has raised one of these, and whether its error is final."""
        for raised, field, is_final in reversed(self._raised):
            if any(raised is each for each in errors):
                return field, is_final
        return None, False
