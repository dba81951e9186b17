"""Runs an ONNX file from ML-Agents' trainer. Such a file has tensor shapes, but no sensor or actuator config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from gridschool.actuators import ActionSpec
from gridschool.inference.agent_spec import BrainParameters
from gridschool.inference.metadata import ModelMetadata
from gridschool.inference.onnx_session import (
    MASK_INPUT,
    STATE_INPUT,
    VERSION_NUMBER,
    get_input_columns,
    get_input_shapes,
    import_runtime,
    open_session,
    require_burst_device,
    run_step,
)
from gridschool.inference.protocols import InferenceDevice, PolicyFunction
from gridschool.levels import Level
from gridschool.networks.config import MlAgentsNetworkConfig
from gridschool.sensors.layout import Layout
from gridschool.utils.errors import InputError

_ACTION_TYPES = ("continuous", "discrete")


class MlAgentsOnnxFile:
    """An ONNX file from ML-Agents' trainer. `bind_agent_spec` turns it into a model.

    Attributes:
        file: The file's path.
        content: The file's bytes.
        input_shapes: The shape of each input, without the batch axis.
        action_types: Those of "continuous" and "discrete" that the graph outputs.
        action_spec: The sizes of the graph's actions.
        memory_size: The size of the hidden state, which is 0 for a feedforward network.
    """

    def __init__(self, file: Path, content: bytes, session: Any) -> None:
        """Inspect the onnxruntime `session` of `file`. Raise `InputError` unless it has ML-Agents' tensors."""
        self.file = file
        self.content = content
        self.input_shapes = {tensor.name: tensor.shape[1:] for tensor in session.get_inputs()}
        try:
            inputs = {name: np.zeros((1, *shape), np.float32) for name, shape in self.input_shapes.items()}
            output_names = [tensor.name for tensor in session.get_outputs()]
            outputs = dict(zip(output_names, session.run(None, inputs), strict=True))
            self.action_types = [name for name in _ACTION_TYPES if f"deterministic_{name}_actions" in outputs]
            sizes = {
                name: outputs[f"{name}_action_output_shape"].ravel().astype(int).tolist() for name in self.action_types
            }
            self.action_spec = ActionSpec(sum(sizes.get("continuous", ())), tuple(sizes.get("discrete", ())))
            self.memory_size = int(outputs["memory_size"].item())
            is_supported = outputs["version_number"].item() == VERSION_NUMBER and bool(self.action_types)
        except Exception:  # onnxruntime's exceptions have no common base class.
            is_supported = False
        if not is_supported:
            raise InputError(f"'{file}' was written neither by gridschool export nor by a recent mlagents-learn.")

    def bind_agent_spec(self, brain: BrainParameters, layout: Layout, levels: Sequence[Level]) -> MlAgentsModel:
        """Build the model for an agent.

        Args:
            brain: The agent's parameters.
            layout: The observation layout that results from `brain`.
            levels: The levels to record in the model's metadata.

        Raises:
            InputError: The file's input shapes or action spec differ from the agent's.
        """
        input_columns = get_input_columns(layout)
        expected_shapes = get_input_shapes(input_columns, self.memory_size)
        expected_spec = layout.coding.spec
        if self.input_shapes != expected_shapes or self.action_spec != expected_spec:
            raise InputError(
                f"'{self.file}' does not fit: it has {_format_signature(self.input_shapes, self.action_spec)}, and "
                f"this agent, with sensor={brain.sensor.name}, has {_format_signature(expected_shapes, expected_spec)}"
                ". Set the sensor and the behavior keys that it was trained with."
            )
        network = MlAgentsNetworkConfig(self.memory_size)
        description = ModelMetadata("mlagents", "value", None, network, None, None, brain, tuple(levels))
        return MlAgentsModel(description, str(self.file.absolute()), self, input_columns)


@dataclass(frozen=True, eq=False)
class MlAgentsModel:
    """A bound `MlAgentsOnnxFile`. Its actions need no decoding: the continuous columns precede the discrete ones."""

    metadata: ModelMetadata
    source: str
    _onnx_file: MlAgentsOnnxFile
    _input_columns: dict[str, slice]

    def compute_hash(self) -> str:
        return sha256(self._onnx_file.content).hexdigest()

    def make_policy_function(self, device: InferenceDevice, seed: int, greedy: bool) -> PolicyFunction:
        require_burst_device(device)
        # The graph samples internally, from generators that a new session initializes with onnxruntime's global seed.
        import_runtime().set_seed(int(np.random.default_rng(seed).integers(2**30)))
        session = open_session(self._onnx_file.content, self._onnx_file.file)
        prefix = "deterministic_" if greedy else ""
        output_names = [f"{prefix}{action_type}_actions" for action_type in self._onnx_file.action_types]

        def select_actions(observations: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            actions, next_states = run_step(session, output_names, self._input_columns, observations, states)
            return np.concatenate(actions, axis=1), next_states

        return select_actions


def _format_signature(input_shapes: Mapping[str, Sequence[Any]], spec: ActionSpec) -> str:
    sizes = ["x".join(map(str, shape)) for name, shape in input_shapes.items() if name not in (MASK_INPUT, STATE_INPUT)]
    actions = []
    if spec.num_continuous_actions:
        actions.append(f"{spec.num_continuous_actions} continuous actions")
    if spec.branch_sizes:
        actions.append(f"the branches {list(spec.branch_sizes)}")
    return f"observations of [{', '.join(sizes)}] values and {' and '.join(actions)}"
