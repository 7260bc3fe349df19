"""Finds where a value has changed in its trial, by comparing its JSON before and after."""

from collections.abc import Iterator
from typing import Any

from qworker.codec.forms.attributes import remade_attributes, stored_attributes
from qworker.util.marks import ATTRIBUTES


def changes(sent: Any, back: Any, twin: Any, path: str = "") -> Iterator[str]:
    """The paths to where `back` differs from `sent`. `twin` has been rebuilt just as `back` has."""
    kinds = {type(sent), type(back), type(twin)}
    if kinds == {list} and len(sent) == len(back) == len(twin):
        for index, item in enumerate(sent):
            yield from changes(item, back[index], twin[index], f"{path}[{index}]")
    elif kinds == {dict}:
        if ATTRIBUTES in sent:
            yield from _changed_attributes(sent, back, twin, path)
        for key in sent | back:
            step = "" if key[:1] == "$" else f".{key}"
            if (key in sent) != (key in back):
                yield path + step
            elif key != ATTRIBUTES:
                yield from changes(sent[key], back[key], twin.get(key), path + step)
    elif len(kinds) > 1 or sent != back:
        yield path


def _changed_attributes(sent: Any, back: Any, twin: Any, path: str) -> Iterator[str]:
    versions = sent, back, twin
    before, after, again = map(remade_attributes, versions)
    for name, fingerprint in before.items():
        # One that comes out differently each time, such as a thread pool, has nothing to lose.
        if fingerprint != after.get(name) == again.get(name):
            yield f"{path}.{name}"
    before, after, again = map(stored_attributes, versions)
    yield from changes(before, after, again, path)
