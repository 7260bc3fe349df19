"""Resolves a job's rules, with one call's arguments, into the Spec that the scripts act on."""

import time

from qworker.coordination.limits import merge_gates
from qworker.errors import ConfigError
from qworker.jobs.definition import Definition
from qworker.jobs.signature import Values
from qworker.store.format.records import Spec


def add_keys(spec: Spec, definition: Definition, values: Values, given: Values) -> None:
    gates = [limit.gate(values) for limit in definition.limits]
    if definition.breakers:
        for rule, tripping in enumerate(gate.breaker for gate in gates if gate.breaker):
            tripping.rule = rule
    if definition.unique:
        spec.unique, mutex = definition.unique.resolve(definition.name, values, given)
        gates += [mutex] if mutex else []
    spec.gates = merge_gates(gates) if len(gates) > 1 else gates or None
    if fair := definition.fair:
        spec.fair, weight = fair.key.render(values), fair.weight_for(values)
        spec.weight = None if weight == 1 else weight
    if ordered := definition.ordered:
        spec.ordered, spec.holds = ordered.key.render(values), ordered.holds


def check_expiry(spec: Spec, job: str) -> None:
    """A moment that has simply passed is no mistake in the code, so that job is dropped instead."""
    wait = max(spec.delay or 0, (spec.unique and spec.unique.wait) or 0)
    due = max(spec.at or 0, wait and time.time() * 1000 + wait)
    if due and spec.expires_at and due >= spec.expires_at:
        raise ConfigError(
            f"{job} would expire before it is due, so it could never run; pass "
            "a later expires, or a duration, which counts from when the job is due"
        )
