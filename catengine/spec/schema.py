"""The base class of the models that are validated once, on the way in, and helpers for names and digests."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from types import UnionType
from typing import Annotated, Any, Self, Union, cast, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from catengine.errors import InputError, suggest


class Frozen(BaseModel):
    """An immutable model that raises `InputError` for values that it cannot take."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **data: Any) -> None:
        try:
            super().__init__(**data)
        except ValidationError as error:
            raise self._first_fault(error, type(self).__name__) from None

    # Without this mark, pydantic would call __init__ for nested models too, and lose the path to their faults.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def checked(cls, data: Any, where: str) -> Self:
        """Validate `data`, and put the first fault in one sentence that starts with `where`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise cls._first_fault(error, where) from None

    @classmethod
    def _first_fault(cls, error: ValidationError, where: str) -> InputError:
        faults = error.errors()
        # A misspelt key also makes the real one missing; the misspelling is the cause.
        fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
        raised = fault.get("ctx", {}).get("error")  # by one of our validators
        text = raised.args[0] if isinstance(raised, ValueError) else fault["msg"]
        if fault["type"] == "extra_forbidden":
            cure = "Check its spelling in docs/formats.md" if "." in key else suggest(key, cls.model_fields)
            text = f"unknown key '{key}'. {cure}"
        elif key and fault["type"] != "value_error":
            text = f"{key}: {text}"
        return InputError(f"{where}: " + text + ("" if text.endswith((".", "?")) else "."))

    @classmethod
    def restored(cls, data: dict[str, Any]) -> Self:
        """Rebuild a model from its own JSON without validating it, so that stricter rules never refuse stored data."""
        values = {key: _restored(cls.model_fields[key].annotation, value) for key, value in data.items()}
        return cast(Self, cls.model_construct(**values))


def _restored(kind: Any, value: Any) -> Any:
    if kind is Any or not isinstance(value, dict | list):
        return value
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return _restored(parts[0], value)
    if origin in (Union, UnionType):  # an optional value, or one of several models that their `kind` tells apart
        tag = value.get("kind") if isinstance(value, dict) else None
        return _restored(
            next(p for p in parts if tag is None or tag in get_args(p.model_fields["kind"].annotation)), value
        )
    if isinstance(value, list):
        return tuple(_restored(parts[0], part) for part in value)
    return {key: _restored(parts[1], part) for key, part in value.items()} if origin is dict else kind.restored(value)


def digest_of(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def names_of(names: object) -> tuple[str, ...]:
    """Return names as a tuple, from a sequence or from one string with commas."""
    given = names.split(",") if isinstance(names, str) else names if isinstance(names, Iterable) else [names]
    return tuple(filter(None, (str(name).strip() for name in given if name is not None)))


def name_key(name: object) -> str:
    """Normalise a name for comparison, ignoring letter case, spacing and the encoding of accents."""
    return "_".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


Names = Annotated[tuple[str, ...], BeforeValidator(names_of)]
