"""Opens and runs onnxruntime sessions for graphs with ML-Agents' tensor names."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gridschool.sensors.layout import Layout
from gridschool.utils.errors import InputError, require_extra
from gridschool.utils.files import make_corrupt_file_error

MASK_INPUT = "action_masks"
STATE_INPUT = "recurrent_in"
STATE_OUTPUT = "recurrent_out"
# The version of ML-Agents' model format.
VERSION_NUMBER = 3
_LOG_SEVERITY_FATAL = 4


def get_input_columns(layout: Layout) -> dict[str, slice]:
    """Map the name of each graph input to its columns in an observation.

    ML-Agents masks only discrete branches, so the mask of the continuous actions is an extra `obs_N` input.
    """
    spec = layout.coding.spec
    observation_sizes = list(layout.sensor_sizes)
    if spec.num_continuous_actions:
        observation_sizes.append(spec.num_continuous_actions)
    input_sizes = {f"obs_{index}": size for index, size in enumerate(observation_sizes)}
    if spec.branch_sizes:
        input_sizes[MASK_INPUT] = spec.sum_of_discrete_branch_sizes
    input_columns = {}
    start = 0
    for name, size in input_sizes.items():
        input_columns[name] = slice(start, start + size)
        start += size
    return input_columns


def get_input_shapes(input_columns: Mapping[str, slice], state_size: int) -> dict[str, list[int]]:
    """Return the expected shape of each input without its batch axis. A `state_size` of 0 means no hidden state."""
    shapes = {name: [columns.stop - columns.start] for name, columns in input_columns.items()}
    if state_size:
        shapes[STATE_INPUT] = [1, state_size]
    return shapes


def run_step(
    session: Any,
    output_names: Sequence[str],
    input_columns: Mapping[str, slice],
    observations: np.ndarray,
    states: np.ndarray,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Run the graph for one step, and return the requested outputs and the next hidden states.

    Args:
        session: An onnxruntime session.
        output_names: The outputs to compute.
        input_columns: The result of `get_input_columns`.
        observations: Shape (batch, observation_size).
        states: Shape (batch, state_size). `state_size` is 0 for a feedforward network.
    """
    observations = observations.astype(np.float32)
    inputs = {name: observations[:, columns] for name, columns in input_columns.items()}
    if not states.size:
        return session.run(output_names, inputs), states
    inputs[STATE_INPUT] = states[:, None]
    *outputs, next_states = session.run([*output_names, STATE_OUTPUT], inputs)
    return outputs, next_states[:, 0]


def import_runtime() -> Any:
    """Import and return `onnxruntime` with telemetry disabled, or raise `InputError` if it is not installed."""
    require_extra("onnx", "An ONNX file", "onnxruntime")
    # onnxruntime reads this variable only at import.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime  # noqa: PLC0415 (optional dependency)

    return onnxruntime


def open_session(content: bytes, file: Path) -> Any:
    """Open a single-threaded CPU session for the graph in `content`. `file` is used only in error messages."""
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _LOG_SEVERITY_FATAL
    try:
        return runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions have no common base class.
        raise make_corrupt_file_error(file, "onnxruntime cannot load it") from error


def require_burst_device(device: str) -> None:
    """Raise `InputError` unless `device` is "burst", the only inference device that can run an ONNX file."""
    if device != "burst":
        raise InputError(
            f"behavior.inference_device={device} uses torch, which cannot run an ONNX file. "
            "Set behavior.inference_device=burst."
        )
