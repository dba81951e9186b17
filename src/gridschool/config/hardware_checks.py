"""Rejects a run that this machine cannot execute. On a cluster, these checks run on the job's node."""

from itertools import pairwise
from math import prod

from gridschool.agents.body import build_body
from gridschool.config.resources import BYTES_PER_PROCESS, ResourceRequirements, get_memory_limit, list_gpu_memory_sizes
from gridschool.config.run_spec import RunSpec
from gridschool.networks.config import ModelConfig
from gridschool.utils.errors import InputError, require_extra

# In float32: the parameter, its gradient, its target copy and Adam's two moment estimates.
_BYTES_PER_PARAMETER = 20
# The environments, the cached layouts and the activations of a minibatch.
_BYTES_PER_RUN = 64 * 2**20


def check_machine(run_spec: RunSpec) -> None:
    """Raise `InputError` if `run_spec` needs a GPU, a display, a trainer or memory that this machine lacks."""
    behavior = run_spec.behavior
    _check_device("device", run_spec.config.device)
    if behavior.model is not None:
        behavior.model.make_policy_function(behavior.inference_device, 0, False)
    if _uses_keyboard(run_spec):
        from gridschool.agents.keyboard import require_display  # noqa: PLC0415 (start-up cost)

        require_display()
    trainer = run_spec.remote_trainer
    if trainer is not None:
        require_extra("mlagents", "algorithm=mlagents", "grpc")
        from gridschool.integrations.mlagents.connection import Connection  # noqa: PLC0415 (optional dependency)

        Connection(trainer.host, trainer.port, trainer.connect_seconds).close()
    if run_spec.trains:
        _check_device("behavior.inference_device", behavior.inference_device)

    allocations = _estimate_allocations(run_spec)
    total_bytes = sum(allocations.values())
    limit_bytes, limit_source = get_memory_limit()
    if total_bytes > limit_bytes:
        largest = max(allocations, key=allocations.__getitem__)
        raise InputError(
            f"The buffer and the networks need {total_bytes / 1e9:.1f} GB, and {limit_source} has "
            f"{limit_bytes / 1e9:.1f} GB. {largest} needs {allocations[largest] / 1e9:.1f} GB of that."
        )


def estimate_resources(run_spec: RunSpec) -> ResourceRequirements:
    """Return what a job with this `run_spec` needs of a machine."""
    config = run_spec.config
    extra_threads = run_spec.learner.get_extra_thread_count() if run_spec.trains else 0
    # Writing a checkpoint copies the buffer.
    memory_bytes = BYTES_PER_PROCESS + _BYTES_PER_RUN + 2 * sum(_estimate_allocations(run_spec).values())
    uses_gpu = config.uses_gpu or run_spec.behavior.inference_device == "gpu"
    is_exclusive = _uses_keyboard(run_spec) or run_spec.remote_trainer is not None
    return ResourceRequirements(config.threads + extra_threads, memory_bytes, int(uses_gpu), is_exclusive)


def _uses_keyboard(run_spec: RunSpec) -> bool:
    return run_spec.policy == "heuristic" and run_spec.behavior.heuristic == "keyboard"


def _check_device(key: str, device: str) -> None:
    if not device.startswith(("cuda", "gpu")):
        return
    gpu_count = len(list_gpu_memory_sizes())
    if not gpu_count:
        raise InputError(f"{key}={device}, but torch finds no GPU. Use {key}=cpu.")
    if int(device.partition(":")[2] or 0) >= gpu_count:
        raise InputError(f"{key}={device}, but the last GPU that torch finds is cuda:{gpu_count - 1}.")


def _estimate_allocations(run_spec: RunSpec) -> dict[str, int]:
    """Return the bytes of training's large allocations, by the override that sets each one's size."""
    if not run_spec.trains:
        return {}
    allocations = {}
    network = run_spec.network
    buffer_size = run_spec.learner.get_buffer_size(run_spec.training_context)
    if buffer_size is not None:
        observation_bytes = build_body(run_spec.behavior.brain, 1).layout.to_space().low.nbytes
        # A transition has two observations, and a hidden state in float32.
        transition_bytes = 2 * observation_bytes + 4 * network.state_size
        allocations[buffer_size.override] = buffer_size.transition_count * transition_bytes
    if isinstance(network, ModelConfig):
        gru_parameters = 3 * network.memory_size * (network.features_dim + network.memory_size)
        allocations[f"memory.size={network.memory_size}"] = gru_parameters * _BYTES_PER_PARAMETER
        head_parameters = sum(map(prod, pairwise([network.features_dim, *network.net_arch, network.n_quantiles])))
        heads = f"algorithm.net_arch={list(network.net_arch)} with {network.n_critics} critics"
        allocations[heads] = head_parameters * (network.n_critics + 1) * _BYTES_PER_PARAMETER
    return allocations
