"""The optimizers: torch's functional Adam, and Muon (Jordan et al. 2024) for selected matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

# That of `clip_grad_norm_`.
_CLIP_EPSILON = 1e-6
_MUON_MOMENTUM = 0.9
# Muon's step size as a multiple of the learning rate.
_MUON_LR_SCALE = 6.0
# The coefficients of the authors' Newton-Schulz iteration, which moves every singular value close to 1.
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_STEPS = 5


class FusedAdam(torch.optim.Optimizer):
    """`torch.optim.Adam(fused=True)`, through torch's functional form.

    The bookkeeping methods of `Optimizer` import torch's compiler, which adds about three seconds to the start of every
    process. So this class overrides them.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, eps: float = 1e-8) -> None:
        super().__init__(parameters, {"lr": lr, "eps": eps, "betas": (0.9, 0.999), "weight_decay": 0.0})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.param_groups.append(self.defaults | param_group | {"params": list(param_group["params"])})

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self._list_parameters():
            parameter.grad = None

    @torch.no_grad()
    def step(self, closure: Any = None, max_grad_norm: float | None = None) -> Any:
        """Take one step. `max_grad_norm` clips the gradients as `clip_grad_norm_` does, in fewer operations."""
        divisor = None
        if max_grad_norm is not None:
            gradients = [
                parameter.grad.flatten() for parameter in self._list_parameters() if parameter.grad is not None
            ]
            divisor = ((torch.cat(gradients).norm() + _CLIP_EPSILON) / max_grad_norm).clamp_(min=1)
        self._update_parameters(divisor)

    def state_dict(self) -> dict[str, Any]:
        parameters = self._list_parameters()
        indices = {parameter: index for index, parameter in enumerate(parameters)}
        return {
            "state": {indices[parameter]: self.state[parameter] for parameter in parameters if self.state[parameter]},
            "param_groups": [
                group | {"params": [indices[parameter] for parameter in group["params"]]} for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for group, stored_group in zip(self.param_groups, state_dict["param_groups"], strict=True):
            group.update(stored_group | {"params": group["params"]})
        parameters = self._list_parameters()
        self.state.clear()
        for index, state in state_dict["state"].items():
            parameter = parameters[index]
            for name, value in state.items():
                # The fused kernel requires each moment estimate to have its parameter's strides.
                tensor = parameter.new_empty(()) if name == "step" else torch.empty_like(parameter)
                self.state[parameter][name] = tensor.copy_(value)

    def _update_parameters(self, gradient_divisor: Tensor | None) -> None:
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            states = [self.state[parameter] or self._initialize_state(parameter) for parameter in parameters]
            adam(
                parameters,
                [parameter.grad for parameter in parameters],
                exp_avgs=[state["exp_avg"] for state in states],
                exp_avg_sqs=[state["exp_avg_sq"] for state in states],
                max_exp_avg_sqs=[],
                state_steps=[state["step"] for state in states],
                fused=True,
                grad_scale=gradient_divisor,
                amsgrad=False,
                maximize=False,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                lr=group["lr"],
                eps=group["eps"],
                weight_decay=group["weight_decay"],
            )

    def _list_parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _initialize_state(self, parameter: Tensor) -> dict[str, Tensor]:
        state = self.state[parameter]
        state["step"] = parameter.new_zeros(())
        state["exp_avg"] = torch.zeros_like(parameter)
        state["exp_avg_sq"] = torch.zeros_like(parameter)
        return state


class MuonAdam(FusedAdam):
    """Trains `matrices` with Muon, and all other `parameters` with Adam.

    Adam moves a recurrent layer mostly along the component that all its inputs share, which saturates it before it has
    learned to store rare events. `torch.optim.Muon` always computes in bfloat16, which is many times slower on a CPU
    without instructions for it. Here that depends on `bfloat16`.
    """

    def __init__(
        self, parameters: Iterable[Tensor], matrices: Iterable[Tensor], lr: float, eps: float, bfloat16: bool
    ) -> None:
        super().__init__(parameters, lr, eps)
        self._matrices = list(matrices)
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    def _update_parameters(self, gradient_divisor: Tensor | None) -> None:
        for matrix in self._matrices:
            gradient = matrix.grad
            if gradient is None:
                continue
            # Adam skips a parameter that has no gradient.
            matrix.grad = None
            if gradient_divisor is not None:
                gradient = gradient / gradient_divisor
            state = self.state[matrix]
            if not state:
                state["momentum"] = torch.zeros_like(matrix)
            momentum = state["momentum"].lerp_(gradient, 1 - _MUON_MOMENTUM)
            direction = orthogonalize_matrix(gradient.lerp(momentum, _MUON_MOMENTUM), self._dtype)
            aspect_ratio = len(matrix) / matrix.shape[1]
            matrix.sub_(direction, alpha=self.param_groups[0]["lr"] * _MUON_LR_SCALE * aspect_ratio**0.5)
        super()._update_parameters(gradient_divisor)


def orthogonalize_matrix(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `matrix` with its singular values close to 1, computed in `dtype`."""
    if len(matrix) < matrix.shape[1]:
        return orthogonalize_matrix(matrix.T, dtype).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = (matrix / matrix.norm().clamp(min=1e-7)).to(dtype)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix.T @ matrix
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, matrix, polynomial, beta=linear)
    return matrix
