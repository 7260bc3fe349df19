"""Random ids for jobs, workflows, leases and connections."""

from os import urandom

ID_LENGTH = 20


def new_id() -> str:
    # Not a generator of our own: a fork would copy its state, and uWSGI runs no fork hooks.
    return urandom(ID_LENGTH // 2).hex()
