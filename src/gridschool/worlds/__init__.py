"""Vectorized environment backends, which step many episodes together behind the `EnvBackend` protocol."""

from collections.abc import Sequence

from gridschool.levels import Level
from gridschool.utils.errors import InputError, make_unknown_name_error, require_extra
from gridschool.worlds.base import N_ACTIONS, EnvBackend, Percepts, StepResult

__all__ = [
    "N_ACTIONS",
    "EnvBackend",
    "Percepts",
    "StepResult",
    "get_test_backend",
    "make_backend",
    "require_backend",
    "validate_backend_support",
]

BACKENDS = ("auto", "compiled", "minigrid", "envpool")


def get_test_backend(name: str) -> str:
    """Return the backend that tests a run which trains on the backend `name`. A test always has MiniGrid's layouts."""
    return "auto" if name == "envpool" else name


def require_backend(name: str) -> None:
    """Raise `InputError` unless `name` is one of `BACKENDS` and its dependencies are installed."""
    if name not in BACKENDS:
        raise make_unknown_name_error("world", name, BACKENDS)
    if name == "envpool":
        require_extra("fast", "world=envpool", "envpool")


def validate_backend_support(name: str, levels: Sequence[Level]) -> None:
    """Raise `InputError` unless all `levels` are supported by the backend `name`.

    Only new runs are checked, so a stored run can still be resumed on an unverified level.
    """
    require_backend(name)
    if name == "envpool":
        from gridschool.worlds.envpool import require_verified_build  # noqa: PLC0415 (optional dependency)

        for level in levels:
            require_verified_build(level)
    if name == "compiled":
        from gridschool.worlds.level_probe import get_level_properties  # noqa: PLC0415 (start-up cost)

        for level in levels:
            if cause := get_level_properties(level).compilation_error:
                raise InputError(f"world=compiled cannot step '{level.name}', which {cause}. Use world=auto.")


def make_backend(name: str, levels: Sequence[Level], n_agents: int) -> EnvBackend:
    """Create the backend `name` with `n_agents` rows, each of which can run any of `levels`."""
    require_backend(name)
    if name == "envpool":
        from gridschool.worlds.envpool import EnvpoolBackend  # noqa: PLC0415 (optional dependency)

        return EnvpoolBackend(levels, n_agents)
    from gridschool.worlds.compiled.backend import CompiledBackend  # noqa: PLC0415 (start-up cost)
    from gridschool.worlds.level_probe import select_default_backend  # noqa: PLC0415 (start-up cost)
    from gridschool.worlds.minigrid import MiniGridBackend  # noqa: PLC0415 (start-up cost)

    if name == "auto":
        name = select_default_backend(levels)
    return CompiledBackend(levels, n_agents) if name == "compiled" else MiniGridBackend(levels, n_agents)
