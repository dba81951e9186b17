"""The resources that a sweep requests from Slurm for each job."""

from math import ceil

from omegaconf import DictConfig

from gridschool.config.resources import ResourceRequirements

# The memory estimate excludes the levels and the user's code.
_MIN_MEMORY_GIB = 4
# For each key that is filled in, the other Slurm options that request the same resource.
_ALTERNATIVE_KEYS = {
    "cpus_per_task": ("cpus_per_gpu",),
    "mem_gb": ("mem", "mem_per_cpu", "mem_per_gpu"),
    "gpus_per_node": ("gpus", "gpus_per_task", "gres"),
}


def request_resources(launcher: DictConfig, requirements: ResourceRequirements) -> None:
    """Set the cores, memory and GPUs that the user has not requested with any option.

    Args:
        launcher: The `hydra.launcher` node of submitit's Slurm launcher. It is modified in place.
        requirements: Those of the sweep's largest job, since all tasks of an array get the same resources.
    """
    explicit_keys = {key for key in launcher if launcher[key] is not None}
    explicit_keys |= {key.replace("-", "_") for key in launcher.additional_parameters}
    amounts = {
        "cpus_per_task": requirements.cores,
        "mem_gb": max(_MIN_MEMORY_GIB, ceil(requirements.memory_bytes / 2**30)),
        "gpus_per_node": requirements.gpus or None,
    }
    for key, amount in amounts.items():
        if explicit_keys.isdisjoint([key, *_ALTERNATIVE_KEYS[key]]):
            launcher[key] = amount
