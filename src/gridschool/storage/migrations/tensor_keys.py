"""Renames the tensors of stored networks, whose keys are the attribute names of their modules."""

from collections.abc import Mapping
from typing import NamedTuple


class RenamedModule(NamedTuple):
    """A module class whose attributes were renamed.

    A module is recognized by its tensors, so that a user's module with an attribute of the same name keeps it.

    Attributes:
        signature: Keys that together occur only in such a module, under its old names.
        names: The new name of each old attribute.
    """

    signature: tuple[str, ...]
    names: dict[str, str]


# Each module comes before those that contain it.
_RENAMED_MODULES = (
    # Model format 7.
    RenamedModule(
        ("meanings.weight", "marks.weight"),
        {
            "meanings": "value_embedding",
            "marks": "context_embedding",
            "first": "context_mlp",
            "second": "slot_mlp",
            "flags": "clause_head",
        },
    ),
    RenamedModule(
        ("to_features.weight", "judge.0.weight"),
        {
            "reader": "clause_encoder",
            "odometer": "path_integrator",
            "to_features": "feature_projection",
            "judge": "termination_head",
        },
    ),
    RenamedModule(
        ("from_mission.weight", "from_clause.weight", "from_place.weight"),
        {
            "reader": "instruction_encoder",
            "from_mission": "mission_projection",
            "from_clause": "clause_projection",
            "from_place": "index_projection",
            "flags": "clause_head",
        },
    ),
    RenamedModule(
        ("from_flags.weight", "norm.weight"),
        {
            "pointer": "conditioner",
            "readers": "instruction_encoders",
            "from_flags": "flat_projection",
            "from_objects": "object_projections",
            "from_words": "instruction_projections",
            "choosers": "choice_attention",
        },
    ),
    RenamedModule(
        ("from_features.weight", "from_state.weight"),
        {"from_features": "input_projection", "from_state": "hidden_projection"},
    ),
)


def upgrade_tensor_keys[T](tensors: Mapping[str, T]) -> dict[str, T]:
    """Return the state dict `tensors` under the current names. One that has them already is returned unchanged."""
    upgraded = dict(tensors)
    for module in _RENAMED_MODULES:
        first_key = module.signature[0]
        prefixes = [key.removesuffix(first_key) for key in upgraded if f".{key}".endswith(f".{first_key}")]
        for prefix in prefixes:
            if all(prefix + key in upgraded for key in module.signature):
                upgraded = {_rename_key(key, prefix, module.names): tensor for key, tensor in upgraded.items()}
    return upgraded


def _rename_key(key: str, prefix: str, names: Mapping[str, str]) -> str:
    if not key.startswith(prefix):
        return key
    attribute, dot, remainder = key.removeprefix(prefix).partition(".")
    return prefix + names.get(attribute, attribute) + dot + remainder
