"""pydantic models, without importing pydantic."""

from collections.abc import Iterator
from typing import Any

import msgspec

# A model's JSON does not say which fields were left unset, and `exclude_unset` depends on that.
_UNSET = "$unset"

Path = list[str | int]


def is_model(value: Any) -> bool:
    return hasattr(value, "model_dump_json")


def dump(model: Any) -> bytes:
    data: bytes = model.model_dump_json(by_alias=True, round_trip=True).encode()
    unset = [
        [*path, name]
        for path, each in _models_in(model, [])
        for name in type(each).model_fields
        if name not in each.model_fields_set
    ]
    if not unset or not data.startswith(b'{"') or model.__pydantic_root_model__:
        return data
    return b'%b,"%b":%b}' % (data[:-1], _UNSET.encode(), msgspec.json.encode(unset))


def load(kind: Any, value: Any) -> Any:
    unset = value.pop(_UNSET, []) if isinstance(value, dict) else []
    try:
        model = kind.model_validate_json(msgspec.json.encode(value))
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        # pydantic's own message quotes the input, which may be a secret.
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ValueError(f"{kind.__name__} refuses {'; '.join(problems)}") from None
    models = {tuple(path): each for path, each in _models_in(model, [])} if unset else {}
    for *path, name in unset:
        if (each := models.get(tuple(path))) is not None:
            each.model_fields_set.discard(name)
    return model


def _models_in(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if is_model(value):
        yield path, value
        for name, item in vars(value).items():
            yield from _models_in(item, [*path, name])
    elif isinstance(value, list | tuple | dict):
        for index, item in enumerate(value.values() if isinstance(value, dict) else value):
            if not isinstance(item, str | int | float):
                yield from _models_in(item, [*path, index])
