"""Loads a stored model from a directory or an ONNX file."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import get_args

from gridschool.actuators import ActionKind
from gridschool.agents.body import build_body
from gridschool.inference.agent_spec import Actuators, BrainParameters
from gridschool.inference.mlagents_onnx import MlAgentsOnnxFile
from gridschool.inference.onnx_model import METADATA_KEY, OnnxModel
from gridschool.inference.onnx_session import open_session
from gridschool.inference.protocols import InferenceModel
from gridschool.inference.torch_model import Model, read_model_directory
from gridschool.levels import Level
from gridschool.networks.catalog import Catalog
from gridschool.sensors.layout import Layout
from gridschool.utils.errors import InputError
from gridschool.utils.files import read_bytes


def open_model(
    path: str | Path, catalog: type[Catalog] | None = None, trust: Collection[str] = ()
) -> InferenceModel | MlAgentsOnnxFile:
    """Open a stored model, or an ONNX file from ML-Agents' trainer, which must then be bound to an agent.

    Args:
        path: A run directory, a model directory or an `.onnx` file.
        catalog: The custom catalog class that the model was trained with, if any.
        trust: The custom classes and modules that the model may import.
    """
    path = Path(path).expanduser()
    if path.suffix.casefold() != ".onnx" or path.is_dir():
        return load_model_directory(path, catalog, trust)
    content = read_bytes(path)
    session = open_session(content, path)
    if METADATA_KEY in session.get_modelmeta().custom_metadata_map:
        return OnnxModel(path, session, _build_layout, trust)
    return MlAgentsOnnxFile(path, content, session)


def load_model(path: str | Path, catalog: type[Catalog] | None = None, trust: Collection[str] = ()) -> InferenceModel:
    """Load a model as `open_model` does, but reject a file from ML-Agents' trainer, which has no metadata."""
    model = open_model(path, catalog, trust)
    if isinstance(model, MlAgentsOnnxFile):
        raise InputError(
            f"'{path}' is from mlagents-learn, so it does not name its sensor or its levels. Use it with "
            "behavior=inference, gridschool evaluate, gridschool play or gridschool.make_agent."
        )
    return model


def bind_mlagents_file(
    file: MlAgentsOnnxFile, brain: BrainParameters, levels: Sequence[Level], explicit_keys: Collection[str]
) -> InferenceModel:
    """Bind `file` to an agent, and infer the agent's `actuators` and `actions` from the file's action spec.

    Args:
        file: An ONNX file from ML-Agents' trainer.
        brain: The agent's parameters.
        levels: The levels to record in the model's metadata.
        explicit_keys: The fields of `brain` that must not be inferred.
    """
    actuator_options = (brain.actuators,) if "actuators" in explicit_keys else get_args(Actuators)
    action_options = (brain.actions,) if "actions" in explicit_keys else get_args(ActionKind)
    for actuators, actions in product(actuator_options, action_options):
        candidate = replace(brain, actuators=actuators, actions=actions)
        layout = _build_layout(candidate)
        if layout.coding.spec == file.action_spec:
            return file.bind_agent_spec(candidate, layout, levels)
    # No candidate matches, so this raises the error that describes the mismatch.
    return file.bind_agent_spec(brain, _build_layout(brain), levels)


def load_model_directory(path: Path, catalog: type[Catalog] | None = None, trust: Collection[str] = ()) -> Model:
    """Load a run directory, its `model/` directory or a checkpoint. Unlike an ONNX file, these include the critics."""
    return read_model_directory(path, _build_layout, catalog, trust)


def _build_layout(brain: BrainParameters) -> Layout:
    return build_body(brain, n_agents=1).layout
