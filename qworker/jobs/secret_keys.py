"""Refuses a call if a key or tag, which every command shows, would hold a redacted value."""

from typing import Any

import msgspec

from qworker.codec import to_json
from qworker.coordination.templates import Template, stable_text
from qworker.errors import InvalidArguments
from qworker.jobs.definition import Definition
from qworker.jobs.redaction import bytes_in, leaves, texts_of
from qworker.jobs.signature import Values
from qworker.util.marks import without_marks

# Text of this length is not in a key by chance.
_LONG = 8
# A key may be cut short.
_MOST_COMPARED = 50
# Each puts other digits and letters in the place of a short secret's own.
_SHIFTS = range(1, 9)
_ALPHABETS = ("123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")


def check_keys_hide_secrets(definition: Definition, values: Values, payload: bytes) -> None:
    """Format strings are checked where the job is defined; what a function makes, only here."""
    for template in definition.templates:
        for name in definition.redact:
            is_read = template.takes_all or name in template.names
            if is_read and _shows(template, definition, values, name, payload):
                raise InvalidArguments(
                    f"a key or tag of {definition.name} would show the redacted {name!r}; "
                    "let its function return a hash"
                )


def _shows(
    template: Template, definition: Definition, values: Values, name: str, payload: bytes
) -> bool:
    def key_with(value: Any) -> str:
        return stable_text(template.evaluate(values | {name: value})).casefold()

    def follows(secret: str, shift: int, place: slice) -> bool:
        """Whether another secret shows as well, which it would not in a hash."""
        other = _shifted(secret, shift)
        try:
            value = definition.signature.codecs[name].decode(to_json(_with(stored, secret, other)))
            return other.casefold() in key_with(value)[place]
        except Exception:  # It cannot be shown to be chance.
            return True

    key, value = key_with(values[name]), values[name]
    spellings = (text for each in bytes_in(value) for text in (each.hex(), *texts_of(each)))
    if any(len(text) > 2 and text[:_MOST_COMPARED].casefold() in key for text in spellings):
        return True
    if isinstance(value, bytes):
        return False
    stored = msgspec.json.decode(payload).get(name, value if isinstance(value, str) else None)
    return any(
        len(secret) >= _LONG or all(follows(secret, shift, place) for shift in _SHIFTS)
        for secret in leaves(without_marks(stored, reveal=True))
        for place in _places(secret[:_MOST_COMPARED].casefold(), key)
    )


def _places(secret: str, key: str) -> list[slice]:
    """Where to look for another secret. Two digits are somewhere in many a hash."""
    if not secret or secret not in key:
        return []
    if len(secret) > 2:
        return [slice(None)]
    return [slice(at, at + len(secret)) for at in range(len(key)) if key.startswith(secret, at)]


def _shifted(text: str, shift: int) -> str:
    moved = "".join(each[shift:] + each[:shift] for each in _ALPHABETS)
    return text.translate(str.maketrans("0" + "".join(_ALPHABETS), str(shift) + moved))


def _with(data: Any, old: str, new: str) -> Any:
    if isinstance(data, dict):
        return {key: _with(item, old, new) for key, item in data.items()}
    if isinstance(data, list):
        return [_with(item, old, new) for item in data]
    return type(data)(new) if isinstance(data, str | int | float) and str(data) == old else data
