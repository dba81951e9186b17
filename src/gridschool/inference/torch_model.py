"""A trained policy in torch, and its directory: tensors and JSON, so that loading it runs no code."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from gridschool.inference.metadata import ModelMetadata, read_metadata
from gridschool.inference.protocols import InferenceDevice, LayoutFactory, PolicyFunction
from gridschool.networks.actor_critic import ActorCritic
from gridschool.networks.catalog import CATALOGS, Catalog
from gridschool.networks.config import MlAgentsNetworkConfig, Sb3PolicyConfig
from gridschool.networks.value_transform import ValueTransform
from gridschool.sensors.layout import Layout
from gridschool.storage.migrations.tensor_keys import upgrade_tensor_keys
from gridschool.storage.model_directory import METADATA_FILE, WEIGHTS_FILE, read_weights
from gridschool.storage.versioned_json import write_versioned_json
from gridschool.utils.errors import InputError
from gridschool.utils.files import create_directory_atomic, make_corrupt_file_error, read_bytes, write_atomic
from gridschool.utils.plugins import get_class_path, import_class, is_sb3_path, require_trusted
from gridschool.utils.torch_threads import limit_torch_threads


@dataclass(frozen=True, eq=False)
class Model:
    """A network with its metadata.

    Attributes:
        layout: The fields of its observations.
        source: The path that it was loaded from, if it was.
    """

    metadata: ModelMetadata
    network: ActorCritic
    layout: Layout
    source: str | None = None

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @property
    def has_return_distribution(self) -> bool:
        return self.metadata.network.n_quantiles > 1

    def compute_hash(self) -> str:
        """Return the SHA-256 hash of the weights. It depends on their order, and not on their names."""
        content = b"".join(tensor.cpu().numpy().tobytes() for tensor in self.network.state_dict().values())
        return hashlib.sha256(content).hexdigest()

    def make_policy_function(self, device: InferenceDevice, seed: int, greedy: bool) -> PolicyFunction:
        """On the model's own device the function reads the current weights, which validation relies on."""
        torch_device = self.device
        if device == "gpu" and torch_device.type != "cuda":
            if not torch.cuda.is_available():
                raise InputError("behavior.inference_device=gpu, but torch finds no GPU. Use cpu or burst.")
            torch_device = torch.device("cuda")
        forward = self.network if torch_device == self.device else bind_to_device(self.network, torch_device)
        generator = torch.Generator(torch_device).manual_seed(seed)

        @torch.inference_mode()
        def select_actions(observations: np.ndarray, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            inputs = [torch.from_numpy(array).to(torch_device) for array in (observations, states)]
            # For one observation, threads cost more than they save, and far more next to another busy process.
            with limit_torch_threads(1) if len(observations) == 1 else nullcontext():
                actions, next_states = forward(*inputs, greedy=greedy, generator=generator)
            return actions.cpu().numpy(), next_states.cpu().numpy()

        return select_actions

    @torch.inference_mode()
    def compute_critic_scores(self, observations: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return each critic's uncalibrated mean value of `actions`, as (critics, batch).

        Args:
            observations: (batch, observation_size).
            states: (batch, state_size), the hidden state before each observation.
            actions: The actor's outputs.
        """
        network = self.network
        metadata = self.metadata
        inputs = torch.from_numpy(observations).to(self.device)
        action_tensor = torch.from_numpy(actions).to(self.device)
        features, _ = network.encode(inputs, torch.from_numpy(states).to(self.device))
        value_transform = ValueTransform(metadata.return_knee)
        if metadata.brain.actions == "continuous":
            quantiles = network.critic(features, action_tensor, network.get_action_mask(inputs))
        else:
            quantiles = value_transform.add_advantages(
                network.critic(features), action_tensor, metadata.network.n_quantiles, metadata.shift_gain or 1
            )
        return value_transform.invert(quantiles).mean(2).cpu().numpy()

    def save(self, directory: Path, tensors: Mapping[str, Tensor] | None = None) -> None:
        """Write the model to `directory` atomically, with `tensors` in place of its weights if they are given."""
        with create_directory_atomic(directory) as temporary_directory:
            self.write_files(temporary_directory, tensors)

    def write_files(self, directory: Path, tensors: Mapping[str, Tensor] | None = None) -> None:
        """Write the files of `save` into the existing `directory`."""
        # A stable-baselines3 policy may list one tensor under two names, which safetensors rejects.
        copies = {name: tensor.cpu().clone() for name, tensor in (tensors or self.network.state_dict()).items()}
        weights = safetensors.torch.save(copies)
        write_atomic(directory / WEIGHTS_FILE, weights)
        checksum = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
        write_versioned_json(directory / METADATA_FILE, "model", self.metadata.to_dict() | checksum)


def bind_to_device(network: ActorCritic, device: torch.device) -> Callable[..., tuple[Tensor, Tensor]]:
    """Return the forward pass of `network` with a copy of its weights on `device`.

    The module cannot be deep-copied after training, since a stable-baselines3 policy keeps its last distribution.
    """
    tensors = {
        name: tensor.detach().to(device) for name, tensor in (*network.named_parameters(), *network.named_buffers())
    }
    return lambda *inputs, **options: torch.func.functional_call(network, tensors, inputs, options)


def read_model_directory(
    path: Path, make_layout: LayoutFactory, catalog: type[Catalog] | None, trust: Collection[str]
) -> Model:
    """Load a model.

    Args:
        path: A run's directory, its `model/` or one of its checkpoints.
        make_layout: Returns the observation's fields for the model's sensors and actuators.
        catalog: The user's catalog, which then need not be among `trust`.
        trust: The user's classes and modules that may be imported.
    """
    directory = _find_model_directory(path)
    metadata_file = directory / METADATA_FILE
    metadata = read_metadata(read_bytes(metadata_file), metadata_file, trust)
    weights = read_weights(directory)

    layout = make_layout(metadata.brain)
    network = _build_network(metadata, layout, catalog, trust)
    try:
        network.load_state_dict(upgrade_tensor_keys(safetensors.torch.load(weights)))
    except (RuntimeError, safetensors.SafetensorError) as error:
        cause = f"it does not fit the network that {METADATA_FILE} describes"
        raise make_corrupt_file_error(directory / WEIGHTS_FILE, cause) from error
    return Model(metadata, network.eval(), layout, str(path.absolute()))


def _find_model_directory(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"There is no model at '{path}': the path does not exist.")
    for directory in (path / "model", path):
        if (directory / METADATA_FILE).is_file() or (directory / WEIGHTS_FILE).is_file():
            return directory
    raise InputError(f"There is no model at '{path}': give the directory of a run that trained one.")


def _build_network(
    metadata: ModelMetadata, layout: Layout, catalog: type[Catalog] | None, trust: Collection[str]
) -> ActorCritic:
    config = metadata.network
    assert not isinstance(config, MlAgentsNetworkConfig)
    # The weights are about to be replaced, so drawing them must not advance the caller's generator.
    with torch.random.fork_rng(devices=[]):
        if isinstance(config, Sb3PolicyConfig):
            from gridschool.integrations.sb3.policies import build_sb3_network  # noqa: PLC0415 (start-up cost)

            require_trusted([] if is_sb3_path(config.policy) else [config.policy], trust, "The model")
            return build_sb3_network(config, layout)
        if metadata.catalog is None:
            catalog = config.get_catalog_class() or CATALOGS[metadata.critic]
        elif catalog is None or get_class_path(catalog) != metadata.catalog:
            require_trusted([metadata.catalog], trust, "The model")
            catalog = import_class(metadata.catalog, CATALOGS[metadata.critic])
        return catalog(layout.to_space(), layout.coding.to_space(), config, layout).build()
