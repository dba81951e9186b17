"""The named fields of an observation, which is a flat vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import Literal, get_args

import numpy as np
from gymnasium import spaces

from gridschool.actuators import ActionCoding
from gridschool.utils.errors import InputError, make_unknown_name_error

Role = Literal["plain", "mission", "objects", "choices", "words", "image"]
# A `words` field has one byte for each token, and is padded with 0.
N_WORD_CODES = 256


@dataclass(frozen=True)
class Field:
    """A named range of an observation's columns.

    Attributes:
        name: It must be unique within the observation.
        shape: Its shape in the result of `Layout.split`. In the observation it is flat.
        role: How the encoder processes it.
            `plain`: passed in unchanged.
            `mission`: like `plain`, and also selects the objects to attend to.
            `objects`: shape (slots, width), nearest first.
            `choices`: shape (choices, width), with zeros for an absent choice. The encoder selects among them based on
            the other fields.
            `words`: the mission, as a token id for each word.
            `image`: shape (columns, rows, channels), with the agent in the middle of the last row.
        n_attributes: For `objects`, the number of leading features of a slot that describe the object. The remaining
            features encode its position.
        holds_numbers: Whether its values are arbitrary floats. Otherwise each is 0 or 1, or a token id.
    """

    name: str
    shape: tuple[int, ...]
    role: Role = "plain"
    n_attributes: int = 0
    holds_numbers: bool = False

    def __post_init__(self) -> None:
        if self.role not in get_args(Role):
            raise make_unknown_name_error("role of a field", self.role, get_args(Role))

    @property
    def size(self) -> int:
        return prod(self.shape)


class Layout:
    """The columns of each field in an observation: each sensor's fields in order, and then the field `mask`.

    Args:
        fields_by_sensor: The fields of each sensor.
        coding: The action encoding, which defines the columns of the mask.
    """

    def __init__(self, fields_by_sensor: Sequence[Sequence[Field]], coding: ActionCoding) -> None:
        self.fields = (*chain.from_iterable(fields_by_sensor), Field("mask", (coding.mask_size,)))
        self.coding = coding
        self.sensor_sizes = [sum(field.size for field in fields) for fields in fields_by_sensor]
        self.columns: dict[str, slice] = {}
        self.size = 0
        for field in self.fields:
            if field.name in self.columns:
                raise InputError(f"Two fields of the observation are named '{field.name}'.")
            self.columns[field.name] = slice(self.size, self.size + field.size)
            self.size += field.size

    def to_space(self) -> spaces.Box:
        """Return the observation space."""
        if any(field.holds_numbers for field in self.fields):
            return spaces.Box(-np.inf, np.inf, (self.size,), np.float32)
        maxima = [np.full(field.size, N_WORD_CODES - 1 if field.role == "words" else 1) for field in self.fields]
        return spaces.Box(0, np.concatenate(maxima).astype(np.uint8), (self.size,), np.uint8)

    @property
    def last_action_column(self) -> int:
        """The first column of a built-in sensor's one-hot encoding of the last action."""
        return (self.columns.get("last_action") or self.columns["situation"]).start

    @property
    def binary_feature_columns(self) -> np.ndarray:
        """The columns of binary features with a fixed meaning. This excludes object slots, images and the mask."""
        columns = [
            self.columns[field.name]
            for field in self.fields[:-1]
            if field.role in ("plain", "mission", "choices") and not field.holds_numbers
        ]
        return np.r_[*columns].astype(np.int64)

    def split(self, observations: np.ndarray) -> dict[str, np.ndarray]:
        """Split `observations` into fields by name. Each has the leading axes, followed by the field's shape."""
        return {
            field.name: observations[..., self.columns[field.name]].reshape(*observations.shape[:-1], *field.shape)
            for field in self.fields
        }
