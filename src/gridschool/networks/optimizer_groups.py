"""Lets a module declare which optimizer trains its weight matrices, so that no parameter's name decides it."""

from collections.abc import Iterator
from typing import Literal

from torch import nn

type OptimizerGroup = Literal["adam", "muon"]

_ATTRIBUTE = "optimizer_group"
# Smaller matrices gain nothing from orthogonalized updates.
_MIN_MUON_DIMENSION = 64


def declare_optimizer_group[T: nn.Module](module: T, group: OptimizerGroup) -> T:
    """Assign the matrices of `module` and of its submodules to `group`, and return `module`."""
    setattr(module, _ATTRIBUTE, group)
    return module


def select_muon_parameters(module: nn.Module, include_undeclared: bool) -> Iterator[nn.Parameter]:
    """Yield the matrices of `module` that Muon trains. The outermost declaration decides.

    Args:
        module: The network.
        include_undeclared: Whether large matrices that belong to no declared group are included.
    """
    group = getattr(module, _ATTRIBUTE, None)
    if group == "muon":
        yield from (parameter for parameter in module.parameters() if parameter.ndim == 2)
    if group is not None:
        return
    if include_undeclared:
        for parameter in module.parameters(recurse=False):
            if parameter.ndim == 2 and min(parameter.shape) >= _MIN_MUON_DIMENSION:
                yield parameter
    for child in module.children():
        yield from select_muon_parameters(child, include_undeclared)
