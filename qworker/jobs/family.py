"""What a parent job and its child need of each other. A child is a call, a chain or a batch."""

from typing import Any, NamedTuple, Protocol

from qworker.errors import ConfigError, InvalidArguments
from qworker.store import Store
from qworker.store.format.records import Spec
from qworker.store.format.states import Summary
from qworker.store.format.steps import Adoption
from qworker.store.operations.request import Operation


class Parent(NamedTuple):
    store: Store
    adoption: Adoption
    held_keys: tuple[str, ...]  # as in Meta

    def check_store(self, store: Store) -> None:
        if store is not self.store:
            raise InvalidArguments("a child must belong to the same app as its parent")


class Child[R](Protocol):
    def start_for(self, parent: Parent) -> Operation[None]: ...

    def result_for_parent(self, child_id: str, summary: Summary) -> R: ...

    def call_directly(self) -> Any:
        """For a parent that is itself called directly, as a plain function."""


def keys_held_by(spec: Spec | None) -> tuple[str, ...]:
    """Those that a job keeps for as long as it waits for a child."""
    if not spec:
        return ()
    unique = spec.unique and not (spec.unique.until_started or spec.unique.ttl)
    return tuple(key for key in _keys_of(spec) if unique or key.startswith("ordered"))


def check_keys_are_free(spec: Spec, held: tuple[str, ...], job: str) -> None:
    for key in _keys_of(spec):
        if key in held:
            raise ConfigError(
                f"{job} needs the {key}, which a job that waits for it keeps, so neither could "
                "ever end; give it another key, or dispatch it without waiting for it"
            )


def _keys_of(spec: Spec) -> list[str]:
    keys = [f"unique key {spec.unique.key!r}"] if spec.unique else []
    return keys + ([f"ordered key {spec.ordered!r}"] if spec.ordered else [])
