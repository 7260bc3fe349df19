"""Turns a value into JSON and back by its annotation, or refuses it.

The forms say how each annotation is stored. msgspec does the same far faster for most, so it goes
first wherever it can.
"""

import contextlib
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

import msgspec

from qworker.codec.annotations import Unresolved, decodable, is_plain, members_of
from qworker.codec.changes import changes
from qworker.codec.fields import excluded_fields
from qworker.codec.forms.catalog import Catalog
from qworker.codec.forms.form import Misfit
from qworker.codec.forms.scalars import DecimalNumber, Float
from qworker.codec.forms.untyped import Untyped
from qworker.codec.sizes import MAX_DEPTH, is_too_deep, survey, too_large
from qworker.errors import InvalidArguments
from qworker.util.marks import DEFAULTED, MARK, MARK_START
from qworker.util.text import one_line

to_json = msgspec.json.Encoder().encode
split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _decode_other(kind: Any, value: Any) -> Any:
    return kind(value) if isinstance(kind, type) and issubclass(kind, PurePath) else value


def decoder_for(kind: Any) -> Callable[[Any], Any]:
    return msgspec.json.Decoder(kind, dec_hook=_decode_other).decode


class Codec:
    def __init__(self, annotation: Any = Any) -> None:
        catalog = Catalog()
        self._form = catalog.form_of(annotation)
        if isinstance(annotation, Unresolved):
            annotation = Any
        self.kinds, self.classes = members_of(annotation), catalog.classes
        self.is_untyped = type(self._form) is Untyped
        # Values of these types need no trial.
        self.exact = self._form.as_is
        # What msgspec can decode it as by itself, if anything.
        self.native: Any = None
        if all(form.is_native for form in catalog.forms):
            with contextlib.suppress(TypeError, NameError, ValueError):
                native = decodable(annotation)
                self._decode_natively, self.native = decoder_for(native), native
        # Its values are JSON's own, and never have a mark.
        self.is_plain = self.native is not None and is_plain(annotation)
        self._needs_trial = any(form.needs_trial for form in catalog.forms)
        self.has_decimals = any(isinstance(form, DecimalNumber) for form in catalog.forms)
        self._has_floats = any(isinstance(form, Float) for form in catalog.forms)

    @property
    def has_secrets(self) -> bool:
        """Whether its values may have parts that are never shown."""
        kinds = self.classes.values()
        return any(hasattr(kind, "get_secret_value") or excluded_fields(kind) for kind in kinds)

    def encode(self, value: Any, what: str, limit: int) -> bytes:
        """Raises InvalidArguments unless `decode` gives the value back with nothing lost.

        `limit` is the most bytes that it may take.
        """
        try:
            if type(value) in self.exact:
                return _within(limit, to_json(value), what)
            found = survey(value, limit)
            if found.least_size > limit:
                raise too_large(what, found.least_size, limit, is_exact=False)
            # Where no type can change, equal is enough.
            if found.is_plain and self.is_plain and not (self._has_floats and found.has_ints):
                with contextlib.suppress(msgspec.ValidationError, TypeError):
                    data = _within(limit, to_json(value), what)
                    if self._decode_natively(data) == value:
                        return data
            data = _within(limit, to_json(self._form.write(value, False)), what)
            if is_too_deep(data):
                raise RecursionError
            if self._needs_trial or _has_unusual_mark(data):
                self._try_out(data)
            return data
        except InvalidArguments:
            raise
        except RecursionError:
            problem = f" is nested more than {MAX_DEPTH} deep, or contains itself; flatten it"
        except Misfit as misfit:
            problem = f"{' at ' * misfit.path.startswith(('.', '['))}{misfit.path} {misfit}"
        except UnicodeEncodeError:
            problem = (
                " has text with a lone surrogate, as a file name that is not UTF-8 has; "
                "pass os.fsencode(text), annotated as bytes"
            )
        except Exception as error:  # A value's own code may raise anything, as a query may.
            problem = f" cannot be stored ({type(error).__name__}: {error})"
        raise InvalidArguments(one_line(what + problem))

    def decode(self, data: Any) -> Any:
        """Raises msgspec.ValidationError if the JSON does not fit."""
        try:
            return self._decode(data)
        except Misfit as misfit:
            raise msgspec.ValidationError(f"it{misfit.path} {misfit}") from None

    def _decode(self, data: Any) -> Any:
        if self.is_plain or (self.native is not None and not _has_mark(data)):
            try:
                return self._decode_natively(data)
            except msgspec.ValidationError:
                pass  # The form may yet read it, or else says why not.
        return self._form.read(msgspec.json.decode(data))

    def _try_out(self, data: bytes) -> None:
        if (back := self._written_again(data)) == data:
            return
        versions = map(msgspec.json.decode, (data, back, self._written_again(data)))
        if (path := next(changes(*versions), None)) is not None:
            raise Misfit(
                "would arrive with another value, since its class does not rebuild it as it is; "
                "pass the values that the job needs"
            ).within(path)

    def _written_again(self, data: bytes) -> bytes:
        return to_json(self._form.write(self._decode(data), False))


def _has_mark(data: Any) -> bool:
    return MARK_START in (data.encode() if isinstance(data, str) else bytes(data))


def _has_unusual_mark(data: bytes) -> bool:
    return data.count(MARK) > data.count(b'"%b":' % DEFAULTED.encode())


def _within(limit: int, data: bytes, what: str) -> bytes:
    if len(data) > limit:
        raise too_large(what, len(data), limit)
    return data


PLAIN = Codec()
