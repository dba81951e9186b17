"""Evaluates the networks of several runs in one forward pass.

A network is written for one run. In a stacked network, the rows of every activation are those of the first run, then
those of the second, and so on. Code without parameters so needs no change, and one call serves all runs. Each run keeps
its own parameters, and nothing is reduced across runs.
"""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn


class StackableModule(nn.Module):
    """A module that treats its rows independently, and reads its own parameters only through `runs`.

    Attributes:
        stacked_modules: In a stacked network, the module of each run that this one replaces.
    """

    stacked_modules: tuple[Self, ...] = ()

    @property
    def runs(self) -> tuple[Self, ...]:
        """This module, for each run whose rows it gets."""
        return self.stacked_modules or (self,)


def add_run_terms(rows: Tensor, terms: Sequence[Tensor]) -> Tensor:
    """Add to each run's `rows` that run's element of `terms`, which has the shape of one row."""
    if len(terms) == 1:
        return rows + terms[0]
    return (rows.unflatten(0, (len(terms), -1)) + torch.stack(list(terms))[:, None]).flatten(0, 1)


def concatenate_runs(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Concatenate one tensor of each run along `axis`. A single run's tensor is not copied."""
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), axis)


def split_runs(tensor: Tensor, run_count: int, axis: int = 0) -> Sequence[Tensor]:
    """Return each run's part of `tensor`, whose rows are along `axis`."""
    return (tensor,) if run_count == 1 else tensor.chunk(run_count, axis)


def stack_runs[M: nn.Module](modules: Sequence[M]) -> M:
    """Return a module that applies each of `modules`, which have one architecture, to its run's rows.

    The result shares their parameters. It serves only forward passes, since it does not list those parameters.
    """
    first = modules[0]
    if len(modules) == 1 or next(first.parameters(), None) is None:
        return first
    stacked: Any
    if type(first) is nn.Linear:
        stacked = RunLinear(modules)  # type: ignore[arg-type]
    elif isinstance(first, StackableModule) or type(first) in (nn.Sequential, nn.ModuleList):
        replacements: dict[int, Any] = {id(parameter): None for parameter in first.parameters(recurse=False)}
        for children in zip(*(module.children() for module in modules), strict=True):
            replacements[id(children[0])] = stack_runs(children)
        stacked = deepcopy(first, replacements)
        stacked.stacked_modules = tuple(modules)
    else:
        stacked = RunLoop(modules)
    return stacked


class RunLoop(nn.Module):
    """Calls each of `modules` on its run's rows. They are along the modules' `row_axis`, which defaults to 0."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        self._run_modules = tuple(modules)
        self._row_axis = getattr(modules[0], "row_axis", 0)

    def forward(self, *inputs: Tensor) -> Tensor:
        parts = [tensor.chunk(len(self._run_modules), self._row_axis) for tensor in inputs]
        outputs = [module(*run_inputs) for module, *run_inputs in zip(self._run_modules, *parts, strict=True)]
        return torch.cat(outputs, self._row_axis)


class RunLinear(RunLoop):
    """The linear `layers` of several runs.

    A GPU multiplies all matrices in one kernel. A CPU multiplies each run's separately, as it does for a single run,
    because its batched product rounds differently.
    """

    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        super().__init__(layers)
        self._weights = [layer.weight for layer in layers]
        self._biases = [layer.bias for layer in layers if layer.bias is not None]

    def forward(self, inputs: Tensor) -> Tensor:  # type: ignore[override]
        if inputs.is_cpu:
            return super().forward(inputs)
        outputs = torch.bmm(inputs.unflatten(0, (len(self._weights), -1)), torch.stack(self._weights).mT).flatten(0, 1)
        return add_run_terms(outputs, self._biases) if self._biases else outputs
