"""Exports a policy as an ONNX file with the inputs and outputs of Unity ML-Agents."""

import io
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gridschool.inference.onnx_model import DISTRIBUTION_OUTPUT, METADATA_KEY
from gridschool.inference.onnx_session import STATE_INPUT, STATE_OUTPUT, VERSION_NUMBER, get_input_columns
from gridschool.inference.torch_model import Model
from gridschool.networks.action_decoder import ActionDecoder
from gridschool.utils.errors import InputError, format_exception, require_extra
from gridschool.utils.files import write_atomic
from gridschool.worlds.base import RIGHT

# The highest opset that the early releases of Unity's inference engine document.
OPSET = 15
_TRACE_BATCH_SIZE = 2
# The outputs without a batch axis.
_CONSTANT_OUTPUTS = ("version_number", "memory_size", "continuous_action_output_shape", "discrete_action_output_shape")


class _ExportedPolicy(nn.Module):
    """Adapts a model's actor to ML-Agents' inputs and outputs."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = model.network
        self.decoder = ActionDecoder(model.layout.coding)
        self._action_spec = model.layout.coding.spec
        self._mask_columns = model.layout.columns["mask"]

    def forward(self, inputs: list[Tensor]) -> dict[str, Tensor]:
        """Compute the named outputs. `inputs` are the observation's blocks, then the hidden state if there is one."""
        network = self.network
        state_size = network.state_size
        observations = torch.cat(inputs[:-1] if state_size else inputs, 1)
        states = inputs[-1][:, 0] if state_size else None
        features, next_states = network.encode(observations, states)
        distribution = network.actor(features, network.get_action_mask(observations))

        outputs = {
            "version_number": torch.tensor([float(VERSION_NUMBER)]),
            "memory_size": torch.tensor([float(state_size)]),
        }
        if state_size:
            outputs[STATE_OUTPUT] = next_states[:, None]
        for prefix, actions in (("", distribution.sample()), ("deterministic_", distribution.mode())):
            continuous, discrete = self.decoder(actions, observations[:, self._mask_columns])
            if continuous is not None:
                outputs[f"{prefix}continuous_actions"] = continuous
            if discrete is not None:
                outputs[f"{prefix}discrete_actions"] = discrete
        spec = self._action_spec
        if spec.num_continuous_actions:
            outputs["continuous_action_output_shape"] = torch.tensor([float(spec.num_continuous_actions)])
        if spec.branch_sizes:
            outputs["discrete_action_output_shape"] = torch.tensor([spec.branch_sizes], dtype=torch.float32)
        outputs[DISTRIBUTION_OUTPUT] = distribution.parameters
        return outputs


def export_onnx(model: Model, file: Path) -> None:
    """Write the policy of `model` to `file`, together with the model's metadata.

    Raises:
        InputError: A custom module cannot be exported, or its exported graph computes different values.
    """
    require_extra("onnx", "gridschool export", "onnx")
    import onnx  # noqa: PLC0415 (optional dependency)

    policy = _ExportedPolicy(model).eval()
    buffer = io.BytesIO()
    # The exporter's deprecation warnings do not concern the user.
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]), torch.no_grad():
        inputs = _make_example_inputs(model, _TRACE_BATCH_SIZE)
        outputs = policy(list(inputs.values()))
        try:
            # The dynamo exporter cannot write an opset below 18, and takes seconds to import.
            torch.onnx.export(
                policy,
                (list(inputs.values()),),
                buffer,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs) if name not in _CONSTANT_OUTPUTS},
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            raise InputError(
                f"The network cannot be exported to ONNX opset {OPSET}: {format_exception(error)}."
            ) from error
        model_proto = onnx.load_from_string(buffer.getvalue())
        _verify_export(model_proto, policy, _make_example_inputs(model, _TRACE_BATCH_SIZE + 1))
    model_proto.metadata_props.add(key=METADATA_KEY, value=json.dumps(model.metadata.to_dict()))
    write_atomic(file, model_proto.SerializeToString())


def _make_example_inputs(model: Model, batch_size: int) -> dict[str, Tensor]:
    """Return the graph's inputs for random binary observations and zero hidden states."""
    layout = model.layout
    generator = torch.Generator().manual_seed(batch_size)
    observations = torch.randint(2, (batch_size, layout.size), generator=generator).float()
    for field in layout.fields:
        if field.role == "words":
            # Token 0 is padding, which cannot occur inside a mission.
            observations[:, layout.columns[field.name]] += 1
    if model.metadata.network.memory_turns:
        # The previous action cannot be both a left turn and a right turn.
        observations[:, layout.last_action_column + RIGHT] = 0
    inputs = {name: observations[:, columns].clone() for name, columns in get_input_columns(layout).items()}
    if model.network.state_size:
        inputs[STATE_INPUT] = torch.zeros(batch_size, 1, model.network.state_size)
    return inputs


def _verify_export(model_proto: Any, policy: _ExportedPolicy, inputs: dict[str, Tensor]) -> None:
    """Raise `InputError` unless `model_proto` and `policy` agree on `inputs`, which must differ from the traced ones.

    Tracing records each value that passes through Python or NumPy as a constant.
    """
    from onnx import checker, reference, shape_inference  # noqa: PLC0415 (optional dependency)

    expected = policy(list(inputs.values()))[DISTRIBUTION_OUTPUT].numpy()
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    with suppress(
        ValueError, IndexError, TypeError, RuntimeError, checker.ValidationError, shape_inference.InferenceError
    ):
        checker.check_model(model_proto, full_check=True)
        (actual,) = reference.ReferenceEvaluator(model_proto).run([DISTRIBUTION_OUTPUT], arrays)
        if np.allclose(actual, expected, rtol=1e-3, atol=1e-4):
            return
    raise InputError(
        "The ONNX graph does not compute what the network does. A custom module must keep its values in tensors, "
        "and read the batch size from x.shape[0] instead of len(x)."
    )
