"""The types of config schemas: dataclasses without defaults, which pydantic validates."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, dataclass_transform

from pydantic import BeforeValidator, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator, with_config


class _Marker(StrEnum):
    AUTO = "auto"


# The value of a derived key until `resolve_config` replaces it. `is AUTO` distinguishes it from the name "auto".
AUTO: Any = _Marker.AUTO


@dataclass_transform(frozen_default=True)
def schema[T](cls: type[T]) -> type[T]:
    """Make `cls` a frozen dataclass whose validation rejects unknown keys and non-finite numbers."""
    config = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
    return with_config(config)(dataclass(frozen=True)(cls))


def _fold_case(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value


def _reject_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _accept_auto(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return AUTO if _fold_case(value) == AUTO else validate(value)


def _accept_auto_or_null(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    return AUTO if value is None else _accept_auto(value, validate)


# A derived key. Code that runs after `resolve_config` sees only a `T`.
type Auto[T] = Annotated[T, WrapValidator(_accept_auto)]
# A derived key that cannot be disabled, so null also means `auto`.
type AutoOrNull[T] = Annotated[T, WrapValidator(_accept_auto_or_null)]

CaseInsensitive = BeforeValidator(_fold_case)
Integer = Annotated[int, BeforeValidator(_reject_booleans)]
Count = Annotated[Integer, Field(ge=1)]
EnvCount = Annotated[Integer, Field(ge=1, le=16384)]
TimeLimit = Annotated[Integer, Field(ge=1, le=10**6)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
UnitInterval = Annotated[float, Field(ge=0, le=1)]
