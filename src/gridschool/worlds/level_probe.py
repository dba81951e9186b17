"""Probes a level before a run, to determine the properties that its config leaves unset and to reject invalid ones."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

import gymnasium as gym
import numba
import numpy as np
from minigrid import wrappers
from minigrid.core.world_object import WorldObj
from minigrid.envs import GoToDoorEnv, GoToObjectEnv
from minigrid.envs.babyai import KeyInBox
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.envs.babyai.core.verifier import Instr, SeqInstr
from minigrid.envs.obstructedmaze import ObstructedMazeEnv
from minigrid.minigrid_env import MiniGridEnv

from gridschool.levels import Level
from gridschool.levels.registry import RULE_KEYS
from gridschool.utils.errors import InputError, format_exception
from gridschool.worlds.base import FORWARD, LEFT, N_ACTIONS, RIGHT
from gridschool.worlds.compiled.layouts import encode_layout
from gridschool.worlds.compiled.support import UnsupportedLevelError
from gridschool.worlds.custom_level_wrapper import CustomLevelWrapper, is_defined_in_minigrid, preserve_global_rng
from gridschool.worlds.level_state import AttributeKey, find_different_attributes
from gridschool.worlds.observation import find_observation_error
from gridschool.worlds.registration import get_registered_gym_id, iter_wrappers, make_level
from gridschool.worlds.state_probe import find_shared_attributes

_PROBE_EPISODES = 8
_MAX_PROBE_STEPS = 100
# The number of layouts inspected if the generator is custom. The first `_PROBE_EPISODES` are also rolled out.
_PROBE_LAYOUTS = 64
_ACTION_PRESERVING_WRAPPERS = (
    CustomLevelWrapper,
    gym.RewardWrapper,
    gym.ObservationWrapper,
    gym.wrappers.TimeLimit,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    wrappers.ActionBonus,
    wrappers.PositionBonus,
    wrappers.ReseedWrapper,
)


@dataclass(frozen=True)
class LevelProperties:
    """The result of probing a level.

    Attributes:
        is_builtin: Whether MiniGrid defines the level, and it has no wrapper.
        is_babyai: Whether it is a `RoomGridLevel`.
        view_size: The side length of its observed image, in cells.
        time_limit: `max_steps` in the last probe episode. In BabyAI it depends on the mission.
        n_actions: The size of its action space.
        may_end_on_done: Whether the `done` action may end an episode.
        may_hide_in_boxes: Whether a box may contain an object.
        may_change_rules: Whether actions may have other effects than in MiniGrid.
        mask_causes: For each of the three `may_` fields that is true, the cause as a predicate, such as "has the
            custom verifier X".
        has_success_signal: False if a probe episode ended with undefined success.
        max_codes: The maximum object code and the maximum color code on its grids.
        changes_mission: Whether the mission changed during a probe episode.
        carried_attributes: The attributes that differed from those of a new instance after the probe and a reset.
        shared_attributes: The attributes that hold its position in a sequence of layouts.
        compilation_error: Why `world=compiled` cannot step it, as a predicate, or `None` if it can.
    """

    is_builtin: bool
    is_babyai: bool
    view_size: int
    time_limit: int
    n_actions: int
    may_end_on_done: bool
    may_hide_in_boxes: bool
    may_change_rules: bool
    mask_causes: dict[str, str]
    has_success_signal: bool
    max_codes: tuple[int, int]
    changes_mission: bool
    carried_attributes: tuple[AttributeKey, ...]
    shared_attributes: tuple[AttributeKey, ...]
    compilation_error: str | None


def get_level_properties(level: Level) -> LevelProperties:
    """Probe `level`, once per process. Raise `InputError` if it cannot be run."""
    return _probe_level(get_registered_gym_id(level), level.max_steps)


def get_time_limit(level: Level) -> int:
    """Return `level.max_steps` if it is set, and otherwise the environment's default."""
    return level.max_steps or get_level_properties(level).time_limit


def select_default_backend(levels: Iterable[Level]) -> Literal["compiled", "minigrid"]:
    """Return the backend that `world=auto` stands for on `levels`."""
    return "minigrid" if any(get_level_properties(level).compilation_error for level in levels) else "compiled"


def resolve_level_rules(level: Level) -> Level:
    """Return `level` with probed values for those of `RULE_KEYS` that are `None`."""
    unset_keys = [key for key in RULE_KEYS if getattr(level, key) is None]
    probed_rules = {key: getattr(get_level_properties(level), key) for key in unset_keys}
    return replace(level, **probed_rules)


@cache
def _probe_level(gym_id: str, time_limit: int | None) -> LevelProperties:
    env = make_level(gym_id, time_limit)
    try:
        with preserve_global_rng():
            return _probe_env(env, partial(make_level, gym_id, time_limit))
    except InputError:
        raise
    except Exception as error:  # A custom level may raise anything.
        raise InputError(f"'{gym_id}' cannot be played: {format_exception(error)}.") from error
    finally:
        env.close()


def _probe_env(env: gym.Env, build_env: Callable[[], gym.Env]) -> LevelProperties:
    base_env: MiniGridEnv = env.unwrapped
    is_builtin = env is base_env
    n_actions = _count_actions(env)
    rollouts = _RandomRollouts(env, n_actions)
    classes: set[type] = set()
    codes = [(0, 0)]
    has_filled_box = False
    time_limit = 0
    compilation_error = None
    for seed in range(_count_probe_layouts(env)):
        observation = _reset_and_validate(env, seed)
        compilation_error = compilation_error or _find_compilation_error(env, observation)
        objects = _list_objects(base_env)
        classes |= set(map(type, objects))
        codes += [world_object.encode()[:2] for world_object in objects]
        if isinstance(base_env, RoomGridLevel):
            classes |= _list_verifier_classes(base_env.instrs)
        if seed < _PROBE_EPISODES:
            time_limit = base_env.max_steps
        if not is_builtin:
            has_filled_box |= any(world_object.contains for world_object in objects)
            if seed < _PROBE_EPISODES:
                rollouts.run_episode(observation["mission"])
    rollouts.check_movement()

    mask_causes = _find_mask_causes(env, classes, has_filled_box)
    return LevelProperties(
        is_builtin=is_builtin,
        is_babyai=isinstance(base_env, RoomGridLevel),
        view_size=len(observation["image"]),
        time_limit=time_limit,
        n_actions=n_actions,
        may_end_on_done="may_end_on_done" in mask_causes,
        may_hide_in_boxes="may_hide_in_boxes" in mask_causes,
        may_change_rules="may_change_rules" in mask_causes,
        mask_causes=mask_causes,
        has_success_signal=rollouts.has_success_signal,
        max_codes=tuple(np.max(codes, axis=0).tolist()),
        changes_mission=rollouts.changes_mission,
        carried_attributes=() if is_builtin else _find_carried_attributes(env, build_env),
        shared_attributes=() if is_builtin else find_shared_attributes(build_env),
        compilation_error=compilation_error,
    )


class _RandomRollouts:
    """Runs random actions in the `CustomLevelWrapper` `env`, and records how the level responds."""

    def __init__(self, env: gym.Env, n_actions: int) -> None:
        self.has_success_signal = True
        self.changes_mission = False
        self._env = env
        self._base_env: MiniGridEnv = env.unwrapped
        self._n_actions = n_actions
        self._rng = np.random.default_rng(0)
        self._action_counts = Counter[int]()
        self._nonstandard_counts = Counter[int]()

    def run_episode(self, first_mission: str) -> None:
        """Step the environment, which has just been reset, until its episode ends or for `_MAX_PROBE_STEPS`."""
        for action in self._rng.integers(self._n_actions, size=_MAX_PROBE_STEPS).tolist():
            expected_poses = _list_standard_poses(self._base_env, action)
            observation, reward, terminated, truncated, info = self._env.step(action)
            self.changes_mission |= observation["mission"] != first_mission
            if not np.isfinite(float(reward)):
                raise ValueError(f"its reward is {reward}")
            self._action_counts[action] += 1
            if (tuple(self._base_env.agent_pos), self._base_env.agent_dir) not in expected_poses:
                self._nonstandard_counts[action] += 1
            if terminated or truncated:
                self.has_success_signal &= info["is_success"] is not None
                return

    def check_movement(self) -> None:
        """Raise `ValueError` if an action mostly moves the agent differently than in MiniGrid."""
        for action, count in sorted(self._action_counts.items()):
            # Occasional deviations are valid: a level may have stochastic actions or teleporters.
            if self._nonstandard_counts[action] > max(2, count / 2):
                name = self._base_env.actions(action).name
                raise ValueError(
                    f"its action {action} does not move the agent as MiniGrid's '{name}' does, which the sensors "
                    "rely on. Keep left, right and forward as the first three actions"
                )


def _list_standard_poses(base_env: MiniGridEnv, action: int) -> list[tuple[tuple, int]]:
    """List the positions and directions that the agent can have after `action` under MiniGrid's rules."""
    rotation = {LEFT: -1, RIGHT: 1}.get(action, 0)
    direction = (base_env.agent_dir + rotation) % 4
    poses = [(tuple(base_env.agent_pos), direction)]
    if action == FORWARD:
        poses.append((tuple(base_env.front_pos), direction))
    return poses


def _count_actions(env: gym.Env) -> int:
    space = env.action_space
    if not (isinstance(space, gym.spaces.Discrete) and space.start == 0 and FORWARD < space.n <= N_ACTIONS):
        raise ValueError(
            f"its action space is {space}. It must be MiniGrid's seven actions, or the first three or more"
        )
    return int(space.n)


def _count_probe_layouts(env: gym.Env) -> int:
    if env is env.unwrapped:
        return 1
    return _PROBE_EPISODES if is_defined_in_minigrid(type(env.unwrapped)) else _PROBE_LAYOUTS


def _reset_and_validate(env: gym.Env, seed: int) -> dict:
    """Reset `env` and return the observation. Raise `ValueError` if it is not in MiniGrid's format."""
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2):
        raise ValueError("its reset must return an observation and an info, as in gymnasium")
    observation = result[0]
    if error := find_observation_error(observation):
        if any(isinstance(layer, gym.ObservationWrapper) for layer in iter_wrappers(env)):
            hint = "Remove its observation wrapper"
        else:
            hint = "Return the result of MiniGridEnv.gen_obs from reset and step"
        raise ValueError(f"the sensors require MiniGrid's default observation, but {error}. {hint}")
    return observation


def _find_compilation_error(env: gym.Env, observation: dict) -> str | None:
    if numba.config.DISABLE_JIT:
        return "runs in a process with NUMBA_DISABLE_JIT"
    try:
        encode_layout(env, observation)
    except UnsupportedLevelError as error:
        return str(error)
    return None


def _list_objects(base_env: MiniGridEnv) -> list[WorldObj]:
    """List the objects on the grid, and those that they contain."""
    objects = [cell for cell in base_env.grid.grid if cell]
    return objects + [cell.contains for cell in objects if cell.contains]


def _list_verifier_classes(verifier: Instr) -> set[type]:
    classes: set[type] = {type(verifier)}
    if isinstance(verifier, SeqInstr):
        classes |= _list_verifier_classes(verifier.instr_a) | _list_verifier_classes(verifier.instr_b)
    return classes


def _find_carried_attributes(env: gym.Env, build_env: Callable[[], gym.Env]) -> tuple[AttributeKey, ...]:
    with closing(build_env()) as new_env:
        new_env.reset(seed=0)
        env.reset(seed=0)
        return tuple(find_different_attributes(env, new_env))


def _find_mask_causes(env: gym.Env, classes: Collection[type], has_filled_box: bool) -> dict[str, str]:
    """Compute `LevelProperties.mask_causes` for `env`, from the `classes` of its objects and verifiers."""
    base_env = env.unwrapped
    custom_classes = sorted((cls for cls in classes if not is_defined_in_minigrid(cls)), key=lambda cls: cls.__name__)
    verifier_names = [cls.__name__ for cls in custom_classes if not issubclass(cls, WorldObj)]
    object_names = [cls.__name__ for cls in custom_classes if issubclass(cls, WorldObj)]
    wrapper_names = [
        type(layer).__name__
        for layer in iter_wrappers(env)
        if not isinstance(layer, (MiniGridEnv, *_ACTION_PRESERVING_WRAPPERS))
    ]
    # If a key has several causes, the last one is reported.
    causes = {}
    if verifier_names:
        causes["may_end_on_done"] = f"has the custom verifier {verifier_names[0]}"
        causes["may_hide_in_boxes"] = causes["may_end_on_done"]
    if wrapper_names:
        causes["may_change_rules"] = f"has the wrapper {wrapper_names[0]}, which may change actions"
    if object_names:
        causes["may_change_rules"] = f"has the custom object class {object_names[0]}"
    if not is_defined_in_minigrid(type(base_env).step):
        causes = dict.fromkeys(RULE_KEYS, "has a custom step method")
    if isinstance(base_env, GoToDoorEnv | GoToObjectEnv):
        causes["may_end_on_done"] = "ends its episodes on that action"
    if has_filled_box or isinstance(base_env, KeyInBox | ObstructedMazeEnv):
        causes["may_hide_in_boxes"] = "may hide objects in boxes"
    return causes
