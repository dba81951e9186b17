"""Saves an agent's current episodes, and restores them by replaying their seeds and actions.

A built-in sensor's state is a function of the episode's observations and actions, so the replay restores it too. Custom
components and levels may have random state, or state that persists across episodes, so their attributes are also saved.
"""

from typing import Any

import numpy as np

from gridschool.agents.agent import Agent
from gridschool.utils.errors import InputError, format_exception
from gridschool.utils.object_state import restore_attributes, serialize_attributes
from gridschool.worlds import N_ACTIONS
from gridschool.worlds.base import ReplayableBackend
from gridschool.worlds.custom_level_wrapper import CustomLevelWrapper
from gridschool.worlds.level_state import list_layers
from gridschool.worlds.minigrid import HOLDER_ROW, MiniGridBackend


def get_agent_state(agent: Agent) -> dict[str, Any]:
    """Return the state of `agent` for a checkpoint. Its arrays are not copied."""
    world = agent.world
    state = {
        "env_steps": agent.env_steps,
        "episodes": agent.episode_count,
        "random": agent.rng.bit_generator.state,
        "components": [_get_component_state(component) for component in _list_stateful_components(agent)],
        "custom_levels": [],
    }
    if isinstance(world, ReplayableBackend):
        state["next_seed"] = world.next_seed
        state["seeds"] = world.seeds
        state["levels"] = agent.level_indices
        state["actions"] = [history.hex() for history in world.histories]
        state["observations"] = agent.observations
    if isinstance(world, MiniGridBackend):
        state["custom_levels"] = [
            [row, level_index, [serialize_attributes(layer) for layer in list_layers(world.get_env(row, level_index))]]
            for (row, level_index), env in list(world.envs.items())
            if isinstance(env, CustomLevelWrapper)
        ]
        if not world.is_builtin:
            state["episode_starts"] = {
                "attributes": [[serialize_attributes(layer) for layer in layers] for layers in world.start_attributes],
                "reset_indices": list(world.reset_indices),
                "reset_counts": list(world.reset_counts),
            }
    return state


def restore_agent(agent: Agent, state: dict[str, Any], fallback_seed: int) -> bool:
    """Restore `agent` from a checkpoint.

    Args:
        agent: An agent with the same config as the saved one.
        state: The result of `get_agent_state`.
        fallback_seed: The first seed of new episodes, which start if the saved episodes cannot be replayed exactly.

    Returns:
        Whether the saved episodes were restored.
    """
    try:
        episodes_restored = "seeds" in state and _replay_episodes(agent, state)
        if episodes_restored:
            agent.seed(state["next_seed"])
            agent.rng.bit_generator.state = state["random"]
        else:
            _restore_components_and_levels(agent, state)
            agent.seed(fallback_seed)
            agent.reset()
    except Exception as error:  # A custom level may raise anything.
        if agent.world.is_builtin:
            raise
        raise InputError(
            f"A custom level cannot continue from the checkpoint: {format_exception(error)}. It may keep a Grid or "
            "another object between episodes, which a checkpoint does not store (see docs/extending.md)."
        ) from error
    agent.env_steps = int(state["env_steps"])
    agent.episode_count = int(state["episodes"])
    return episodes_restored


def _replay_episodes(agent: Agent, state: dict[str, Any]) -> bool:
    """Replay each row's saved actions, and return whether they lead to the saved observations."""
    world = agent.world
    body = agent.body
    agent.reset(state["levels"])
    if isinstance(world, MiniGridBackend) and "episode_starts" in state:
        _restart_custom_episodes(world, state["seeds"], agent.level_indices, state["episode_starts"])
    else:
        for row, seed in zip(agent.active_rows, state["seeds"], strict=True):
            world.seed(seed)
            world.reset(np.array([row]), agent.level_indices[[row]])
    body.reset(agent.active_rows, world.percepts)

    histories = [bytes.fromhex(text) for text in state["actions"]]
    if len(histories) != world.n_agents or max(b"".join(histories), default=0) >= N_ACTIONS:
        raise ValueError(f"'actions' must have {world.n_agents} histories of actions below {N_ACTIONS}")
    lengths = np.array([len(history) for history in histories])
    for step in range(lengths.max()):
        rows = np.flatnonzero(lengths > step)
        body.controls.actions[rows] = [histories[row][step] for row in rows]
        if world.step(rows, body.controls.actions).ended.any():
            return False
        body.update(rows, world.percepts)

    _restore_components_and_levels(agent, state)
    agent.observations = body.observe()
    agent.policy.request_decision(agent.observations, agent.active_rows)
    return np.array_equal(agent.observations, state["observations"])


def _restart_custom_episodes(
    world: MiniGridBackend, seeds: list[int], level_indices: np.ndarray, episode_starts: dict[str, Any]
) -> None:
    """Reset each row from the attributes that its level had just before the episode, in the original order."""
    world.discard_level_state()
    for row in sorted(range(world.n_agents), key=seeds.__getitem__):
        level_index = level_indices.item(row)
        _restore_reset_count(world, level_index, episode_starts["reset_indices"][row])
        target_rows = [row, HOLDER_ROW] if world.shared_attributes[level_index] else [row]
        for target_row in target_rows:
            _restore_level(world, target_row, level_index, episode_starts["attributes"][row])
        world.seed(seeds[row])
        world.reset(np.array([row]), np.array([level_index]))
    for level_index, reset_count in enumerate(episode_starts["reset_counts"]):
        _restore_reset_count(world, level_index, reset_count)


def _restore_reset_count(world: MiniGridBackend, level_index: int, reset_count: int) -> None:
    """Set a level's reset count. If a shared attribute cannot be serialized, as with an iterator, repeat the resets."""
    if shared_keys := world.shared_attributes[level_index]:
        layers = list_layers(world.get_env(HOLDER_ROW, level_index))
        if not all(_is_serializable(layers[layer_index], name) for layer_index, name in shared_keys):
            world.skip_layouts(level_index, reset_count)
    world.reset_counts[level_index] = reset_count


def _is_serializable(layer: Any, attribute_name: str) -> bool:
    # A scalar may still be a class attribute, which `serialize_attributes` omits.
    is_scalar = isinstance(getattr(layer, attribute_name, None), int | float | str)
    return is_scalar or attribute_name in serialize_attributes(layer)


def _restore_level(world: MiniGridBackend, row: int, level_index: int, layer_states: list[dict[str, Any]]) -> None:
    layers = list_layers(world.get_env(row, level_index))
    for layer, layer_state in zip(layers, layer_states, strict=True):
        restore_attributes(layer, layer_state)


def _restore_components_and_levels(agent: Agent, state: dict[str, Any]) -> None:
    # `None` means that the checkpoint has no component states, so the components keep their initial ones.
    if state["components"] is not None:
        for component, component_state in zip(_list_stateful_components(agent), state["components"], strict=True):
            _load_component_state(component, component_state)
    if isinstance(agent.world, MiniGridBackend):
        for row, level_index, layer_states in state["custom_levels"]:
            _restore_level(agent.world, row, level_index, layer_states)


def _list_stateful_components(agent: Agent) -> list[Any]:
    """List the components whose state a replay may not reproduce, in the order in which checkpoints store them.

    These are the custom body, receivers and sensors, then the stacks of custom sensors, then the observables' sensors.
    """
    body = agent.body
    unstacked_sensors = [getattr(sensor, "inner", sensor) for sensor in body.sensors]
    custom_components = [
        component for component in (body, *body.receivers, *unstacked_sensors) if _is_custom(component)
    ]
    stacks = [sensor for sensor in body.sensors if hasattr(sensor, "inner") and _is_custom(sensor.inner)]
    observables = [sensor for sensor in body.sensors if sensor.name.startswith("observable.")]
    return [*custom_components, *stacks, *observables]


def _is_custom(component: Any) -> bool:
    return not type(component).__module__.startswith("gridschool.")


def _get_component_state(component: Any) -> dict[str, Any]:
    return serialize_attributes(component) if _is_custom(component) else component.state_dict()


def _load_component_state(component: Any, state: dict[str, Any]) -> None:
    if _is_custom(component):
        restore_attributes(component, state)
    else:
        component.load_state_dict(state)
