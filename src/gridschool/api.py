"""The Python interface, for scripts and notebooks."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from pydantic import Field

from gridschool.actuators import ActionKind
from gridschool.agents.behavior import BehaviorParameters, get_default_behavior
from gridschool.inference.sensor_config import SensorConfig
from gridschool.levels import Level, get_level
from gridschool.levels.registry import TimeLimitMode
from gridschool.utils.builtin_config import get_default_option, list_options, read_option
from gridschool.utils.errors import InputError, make_unknown_name_error
from gridschool.utils.plugins import get_class_path
from gridschool.utils.schema import EnvCount, Integer
from gridschool.utils.validation import validate_config
from gridschool.worlds import EnvBackend, make_backend, validate_backend_support

if TYPE_CHECKING:
    from gridschool.agents.agent import Agent
    from gridschool.agents.policy_runner import PolicyRunner
    from gridschool.integrations.gymnasium.env import AgentEnv
    from gridschool.integrations.sb3.vec_env import AgentVecEnv
    from gridschool.networks.catalog import Catalog

type Levels = str | Level | Sequence[str | Level]
type Trust = Collection[str | type]
Seed = Annotated[Integer, Field(ge=0, lt=2**63)]

# The options of an environment, besides the `behavior.*` keys.
_ENV_OPTIONS = ("sensor", "world", "actions", "max_steps", "step_caps", "trust", "render_mode")


def run(overrides: str | Sequence[str] = (), *, config_dir: str | Path | None = None) -> dict[str, Any]:
    """Execute one run, as the command line does.

    Args:
        overrides: The overrides, as a list or as one string.
        config_dir: A directory with custom configs and modules, as for `--config-dir`.

    Returns:
        The content of `result.json`, and the run directory as `run_dir`.

    Raises:
        InputError: The overrides are invalid. Nothing has been written.

    Example:
        >>> gridschool.run("algorithm=ppo level=GoToLocal")["levels"]["GoToLocal"]["success_rate"]
    """
    from gridschool.integrations.hydra.jobs import run_from_python  # noqa: PLC0415 (start-up cost)

    if isinstance(overrides, str):
        overrides = shlex.split(overrides)
    return run_from_python(overrides, None if config_dir is None else str(config_dir))


def load(
    path: str | Path,
    seed: int = 0,
    *,
    greedy: bool = False,
    catalog: type[Catalog] | None = None,
    trust: Trust = (),
    strict: bool = True,
) -> PolicyRunner:
    """Load a trained policy that acts in unwrapped MiniGrid environments.

    Args:
        path: A run directory, its `model/`, one of its checkpoints, or an `.onnx` file.
        seed: The seed for sampling actions.
        greedy: Whether to take the most probable action instead of sampling.
        catalog: The custom catalog class that the model was trained with, if any.
        trust: The custom classes that the model may import, or their modules.
        strict: Whether to reject an observation that cannot follow from the last action under MiniGrid's rules.

    Returns:
        The policy. Call `reset()` before each episode, and step the environment with `act(observation)`.

    Raises:
        InputError: The model is missing or corrupt, or needs code that `trust` does not name.
    """
    from gridschool.agents.loading import load_model  # noqa: PLC0415 (start-up cost)
    from gridschool.agents.policy_runner import PolicyRunner  # noqa: PLC0415 (start-up cost)

    model = load_model(path, catalog, _get_trusted_paths(trust))
    return PolicyRunner(model, _validate_argument("seed", seed, Seed), greedy, strict)


def make_agent(level: Levels, n_agents: int = 1, *, seed: int = 0, greedy: bool = False, **options: Any) -> Agent:
    """Create a batch of agents that a model or a heuristic controls, without a trainer.

    Args:
        level: As for `make_vec_env`.
        n_agents: The number of parallel environments, each with one agent.
        seed: The seed for the episodes and for sampling actions.
        greedy: Whether a model takes its most probable action.
        **options: As for `make_vec_env`, such as `model="outputs/first"` or `heuristic="random"`.

    Returns:
        The agents. Call `reset()` once, and then `step()`.
    """
    from gridschool.agents.agent import Agent  # noqa: PLC0415 (start-up cost)

    seed = _validate_argument("seed", seed, Seed)
    n_agents = _validate_argument("n_agents", n_agents, EnvCount)
    backend, behavior = _build_backend_and_behavior(level, n_agents, options, has_action_space=False)
    agent = Agent(backend, behavior, greedy=greedy, policy_seed=seed)
    agent.seed(seed)
    return agent


def make_env(level: Levels, **options: Any) -> AgentEnv:
    """Create a gymnasium environment that wraps a level in gridschool's sensors and actuators.

    Args:
        level: As for `make_vec_env`.
        **options: As for `make_vec_env`. Pass the seed to `reset`.
    """
    from gridschool.integrations.gymnasium.env import AgentEnv  # noqa: PLC0415 (start-up cost)

    backend, behavior = _build_backend_and_behavior(level, 1, options, has_action_space=True)
    return AgentEnv(backend, behavior)


def make_vec_env(level: Levels, n_envs: int, *, seed: int | None = None, **options: Any) -> AgentVecEnv:
    """Create a stable-baselines3 `VecEnv` that wraps a level in gridschool's sensors and actuators.

    Args:
        level: A name, a gym id, its short name or a `Level`. Given a list of those, each episode samples one.
        n_envs: The number of parallel environments.
        seed: The seed for the episodes. Without it they are not reproducible.
        **options: `sensor` and `world` (options of those groups), `actions` ("discrete" or "continuous"), `max_steps`
            to replace the level's time limit, `step_caps`, `trust` as for `load`, and every `behavior.*` key, such as
            `action_masks=False` or `actuators="split"`. `sensor` may also be a dict such as
            `{"name": "map", "radius": 5}`, whose omitted keys get the defaults of that option.

    Raises:
        InputError: A level or an option is unknown, or they are incompatible.

    Example:
        >>> PPO("MlpPolicy", gridschool.make_vec_env("GoToLocal", 16, sensor="view")).learn(100_000)
    """
    from gridschool.integrations.sb3.vec_env import AgentVecEnv  # noqa: PLC0415 (start-up cost)

    n_envs = _validate_argument("n_envs", n_envs, EnvCount)
    backend, behavior = _build_backend_and_behavior(level, n_envs, options, has_action_space=True)
    env = AgentVecEnv(backend, behavior)
    if env.layout.coding.kind == "discrete" and env.layout.coding.spec.num_continuous_actions:
        raise InputError('An agent with continuous actions needs actions="continuous" in a VecEnv.')
    env.seed(None if seed is None else _validate_argument("seed", seed, Seed))
    return env


def _validate_argument(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` validated against `annotation`, or raise an `InputError` that names the argument."""
    return validate_config(dict[str, annotation], {name: value})[name]


def _get_trusted_paths(trust: Trust) -> list[str]:
    entries = [trust] if isinstance(trust, str | type) else trust
    return [get_class_path(entry) for entry in entries]


def _build_backend_and_behavior(
    level: Levels, n_envs: int, options: dict[str, Any], has_action_space: bool
) -> tuple[EnvBackend, BehaviorParameters]:
    known_options = [*vars(get_default_behavior()), *_ENV_OPTIONS]
    for name in options:
        if name not in known_options:
            raise make_unknown_name_error("option", name, known_options)
    levels = _resolve_levels(level, options)
    behavior = _build_behavior(levels, options, has_action_space)
    backend_name = str(options.get("world", get_default_option("world"))).casefold()
    validate_backend_support(backend_name, levels)
    render_mode = options.get("render_mode")
    if render_mode is not None and (render_mode != "rgb_array" or backend_name == "envpool"):
        raise InputError(
            'The only render_mode is "rgb_array", and envpool has none. gymnasium\'s HumanRendering displays it.'
        )
    return make_backend(backend_name, levels, n_envs), behavior


def _build_behavior(levels: list[Level], options: dict[str, Any], has_action_space: bool) -> BehaviorParameters:
    """Build the behavior that `options` describe. With `has_action_space`, a model must not change that space."""
    from gridschool.agents.body import build_body  # noqa: PLC0415 (start-up cost)

    actions = options.get("actions", "discrete")
    if actions not in get_args(ActionKind):
        raise make_unknown_name_error("kind of actions", actions, get_args(ActionKind))
    behavior_values = {
        key: str(value) if isinstance(value, Path) else value
        for key, value in options.items()
        if key not in _ENV_OPTIONS
    }
    config = get_default_behavior(**behavior_values)
    sensor = _resolve_sensor(options.get("sensor", get_default_option("sensor")))
    requested = config.build_parameters(sensor, actions, levels)
    requested_encoding = build_body(requested.brain, 1).coding
    if config.model is None:
        return requested

    from gridschool.agents.loading import open_model  # noqa: PLC0415 (start-up cost)

    trusted_paths = [*_get_trusted_paths(options.get("trust", ())), *requested.brain.get_import_paths()]
    model = open_model(config.model, trust=trusted_paths)
    behavior = config.build_parameters(sensor, actions, levels, model, options)
    brain = behavior.brain
    if has_action_space and build_body(brain, 1).coding != requested_encoding:
        raise InputError(
            f'The model would change the action space. To use the model\'s, add actions="{brain.actions}", '
            f'actuators="{brain.actuators}" and any child_actuators that it has.'
        )
    return behavior


def _resolve_sensor(sensor: Any) -> SensorConfig:
    """Validate a sensor's name, dict or config. A dict that names a built-in sensor is merged over its defaults."""
    if isinstance(sensor, str):
        sensor = read_option("sensor", sensor)
    elif isinstance(sensor, dict) and "type" not in sensor and sensor.get("name") in list_options("sensor"):
        sensor = read_option("sensor", sensor["name"]) | sensor
    return validate_config(SensorConfig, sensor)


def _resolve_levels(level: Levels, options: dict[str, Any]) -> list[Level]:
    from gridschool.worlds.level_probe import resolve_level_rules  # noqa: PLC0415 (start-up cost)

    entries = list(level) if isinstance(level, Iterable) and not isinstance(level, str) else [level]
    for entry in entries:
        if not isinstance(entry, str | Level):
            raise InputError(
                f"level must be a name, a gym id, a Level or a list of those, and not of type {type(entry).__name__}. "
                "For a custom environment, call gym.register and pass its id."
            )
    levels = [get_level(entry) if isinstance(entry, str) else entry for entry in entries]
    if not levels:
        raise InputError("An environment needs at least one level.")
    max_steps = options.get("max_steps")
    is_native = _validate_argument("step_caps", options.get("step_caps", "registry"), TimeLimitMode) == "native"
    if is_native and max_steps is not None:
        raise InputError('step_caps="native" gives every level its own cap, so max_steps would do nothing.')
    if is_native or "max_steps" in options:
        levels = [validate_config(Level, asdict(replace(entry, max_steps=max_steps))) for entry in levels]
    return [resolve_level_rules(entry) for entry in levels]
