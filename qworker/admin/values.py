"""Reads arguments that a person has typed as `name=value`, by each parameter's annotation."""

from collections.abc import Sequence
from typing import Any

from qworker.codec.typed_text import HOW_TO_TYPE, read_typed
from qworker.errors import InvalidArguments
from qworker.jobs.definition import Definition
from qworker.util.text import one_line, suggestion


def read_values(definition: Definition, pairs: Sequence[str]) -> dict[str, Any]:
    codecs, values = definition.signature.codecs, {}
    for number, pair in enumerate(pairs, 1):
        name, has_value, text = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not has_value:
            raise InvalidArguments(f"write argument {number} as name=value ({', '.join(codecs)})")
        if name not in codecs:
            hint = suggestion(name, codecs)
            raise InvalidArguments(f"{definition.name} has no parameter {one_line(name)!r}.{hint}")
        if name in values:
            raise InvalidArguments(f"{name} is given twice")
        try:
            values[name] = read_typed(codecs[name], text)
        except Exception as error:  # A dataclass's own checks may raise anything.
            problem = (
                "" if name in definition.redact else f": {one_line(str(error) or repr(error))}"
            )
            raise InvalidArguments(
                f"argument {name!r} does not fit {definition.name}{problem}. {HOW_TO_TYPE}"
            ) from None
    return values
