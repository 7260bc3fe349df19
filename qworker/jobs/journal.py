"""The journal of one run: the steps that earlier runs have stored, and what this one has reached.

A job with steps resumes by running again from its first line. Each step first looks here.
"""

from qworker.errors import ConfigError
from qworker.jobs.control import Interrupted, Suspended
from qworker.store.format.steps import (
    MOST_STEPS,
    Ending,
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
        self._errors: list[BaseException] = []
        self._final_errors: list[BaseException] = []
        self._error_endings: dict[int, tuple[str, Ending, Exception]] = {}  # by the error's id
        self._caught: list[tuple[str, Ending]] = []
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

    def note_wait(self, step: Step | None, listens: bool) -> None:
        if step and step.due and step.due <= (self.waits.due or step.due):
            self.waits.due, self.waits.span = step.due, step.span
        self.waits.listens |= listens

    def note_error(self, error: BaseException) -> None:
        """As a step's error reaches the job's code."""
        self._errors.append(error)
        if ending := self._error_endings.pop(id(error), None):
            self._caught.append(ending[:2])

    def final[E: Exception](self, error: E) -> E:
        """For an error that every try would meet again."""
        self._final_errors.append(error)
        return error

    def ending_in[E: Exception](self, error: E, field: str, raised: Ending) -> E:
        """For the error with which a step has ended, where a retry might end it otherwise."""
        self._error_endings[id(error)] = field, raised, error
        return error

    def take_caught(self) -> list[tuple[str, Ending]]:
        """Those of such endings that the job has been told of. A new step may rest on them."""
        caught, self._caught = self._caught, []
        return caught

    def has_raised(self, errors: list[BaseException]) -> bool:
        return _has_any(self._errors, errors)

    def is_final(self, errors: list[BaseException]) -> bool:
        return _has_any(self._final_errors, errors)


def _has_any(known: list[BaseException], errors: list[BaseException]) -> bool:
    return not set(map(id, known)).isdisjoint(map(id, errors))
