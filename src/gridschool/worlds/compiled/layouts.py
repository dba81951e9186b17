"""Encodes a MiniGrid environment that has just been reset as the kernel's arrays."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.world_object import Door, Wall, WorldObj
from minigrid.envs.babyai.core import verifier
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.minigrid_env import MiniGridEnv

from gridschool.worlds.compiled import kernel
from gridschool.worlds.compiled.support import (
    UnsupportedLevelError,
    require_standard_env,
    require_standard_instruction,
    require_standard_object,
)

_CLAUSE_TYPES = {
    verifier.GoToInstr: kernel.GO_TO,
    verifier.OpenInstr: kernel.OPEN,
    verifier.PickupInstr: kernel.PICK_UP,
    verifier.PutNextInstr: kernel.PUT_NEXT,
}
# Objects of these types never move or change, so equal ones share a record unless a mission refers to them.
_STATIC_TYPES = frozenset(("wall", "floor", "goal", "lava"))


class EpisodeLayout(NamedTuple):
    """The initial state of an episode, in the format that `kernel` describes, and MiniGrid's first observation."""

    episode: np.ndarray
    grid: np.ndarray
    objects: np.ndarray
    observation: dict[str, Any]


def encode_layout(env: gym.Env, observation: dict[str, Any]) -> EpisodeLayout:
    """Encode the episode of `env`, which has just been reset and returned `observation`.

    Raises:
        UnsupportedLevelError: The kernel might step this episode differently than MiniGrid does.
    """
    require_standard_env(env)
    base_env: MiniGridEnv = env.unwrapped
    if observation["mission"] != base_env.mission or len(observation["image"]) != base_env.agent_view_size:
        raise UnsupportedLevelError("changes its observation after a reset")
    episode = np.zeros((), kernel.EPISODE)
    clauses = dict(_list_clauses(base_env.instrs, episode)) if isinstance(base_env, RoomGridLevel) else {}
    descriptions = [description for clause in clauses.values() for description in _list_descriptions(clause)]
    for description in descriptions:
        require_standard_instruction(description)
    described_objects = [world_object for description in descriptions for world_object in description.obj_set]
    for world_object in described_objects:
        require_standard_object(world_object)
    table = _ObjectTable(set(described_objects))

    grid = _encode_grid(base_env.grid, table)
    _encode_agent(base_env, table, episode)
    for index, clause in clauses.items():
        episode["clause_types"][index] = _CLAUSE_TYPES[type(clause)]
        episode["is_clause_strict"][index] = getattr(clause, "strict", False)
        previously_carried = getattr(clause, "preCarrying", None)
        if previously_carried is not None:
            if previously_carried is not base_env.carrying:
                raise UnsupportedLevelError("changes the state of its verifier")
            episode["previously_carried"][index] = episode["carried"]

    objects = np.array(table.records, kernel.OBJECT)
    for index, clause in clauses.items():
        for mask_name, description in zip(("target_mask", "anchor_mask"), _list_descriptions(clause), strict=False):
            objects[mask_name][_track_objects(description, table, objects, base_env.grid)] |= 1 << index
    return EpisodeLayout(episode, grid, objects, observation)


class _ObjectTable:
    """Collects the `kernel.OBJECT` records of an episode whose mission refers to `described_objects`."""

    def __init__(self, described_objects: set[WorldObj]) -> None:
        self.records = [(0, kernel.NO_POSITION, kernel.NO_POSITION, OBJECT_TO_IDX["empty"], 0, False, False, 0, 0)]
        # The keys are objects, or the type and the color of static objects.
        self.indices: dict[Any, int] = {}
        self._described_objects = described_objects

    def add_object(self, world_object: WorldObj | None, position: int = kernel.NO_POSITION) -> int:
        """Return the index of the record for `world_object`, which is at `position`."""
        if world_object is None:
            return kernel.NO_OBJECT
        require_standard_object(world_object)
        is_shared = world_object.type in _STATIC_TYPES and world_object not in self._described_objects
        key = (world_object.type, world_object.color) if is_shared else world_object
        if key in self.indices:
            if not is_shared:
                raise UnsupportedLevelError("has one object in several positions")
            return self.indices[key]

        # The key is added first, so a box that contains itself is rejected.
        self.indices[key] = kernel.NO_OBJECT
        content = self.add_object(world_object.contains)
        is_door = isinstance(world_object, Door)
        codes = (OBJECT_TO_IDX[world_object.type], COLOR_TO_IDX[world_object.color])
        door_state = (bool(world_object.is_open), bool(world_object.is_locked)) if is_door else (False, False)
        self.indices[key] = len(self.records)
        self.records.append((content, position, kernel.NO_POSITION, *codes, *door_state, 0, 0))
        return self.indices[key]


def _encode_grid(grid: Grid, table: _ObjectTable) -> np.ndarray:
    # MiniGrid's view shows walls outside the grid.
    indices = np.full((grid.height + 2, grid.width + 2), table.add_object(Wall()), np.int32)
    indices[1:-1, 1:-1] = kernel.NO_OBJECT
    indices = indices.ravel()
    for offset, cell in enumerate(grid.grid):
        if cell is not None:
            y, x = divmod(offset, grid.width)
            position = _to_position(grid, x, y)
            indices[position] = table.add_object(cell, position)
    return indices


def _encode_agent(base_env: MiniGridEnv, table: _ObjectTable, episode: np.ndarray) -> None:
    position = _to_position(base_env.grid, *base_env.agent_pos)
    if position == kernel.NO_POSITION or base_env.agent_dir not in range(4) or base_env.step_count != 0:
        raise UnsupportedLevelError("starts its agent in a nonstandard state")
    episode["max_steps"] = base_env.max_steps
    episode["width"] = base_env.grid.width + 2
    episode["height"] = base_env.grid.height + 2
    episode["position"] = position
    episode["direction"] = base_env.agent_dir
    episode["sees_through_walls"] = base_env.see_through_walls
    carried = base_env.carrying
    episode["carried"] = table.add_object(carried)
    if carried is not None and not carried.can_pickup():
        raise UnsupportedLevelError(f"starts its agent with a {carried.type}")
    has_position = carried is not None and carried.cur_pos is not None
    episode["carried_position"] = _to_position(base_env.grid, *carried.cur_pos) if has_position else kernel.NO_POSITION


def _to_position(grid: Grid, x: int, y: int) -> int:
    """Return the kernel's position for the coordinates in `grid`, or `kernel.NO_POSITION` if they are outside it."""
    is_inside = 0 <= x < grid.width and 0 <= y < grid.height
    return (y + 1) * (grid.width + 2) + x + 1 if is_inside else kernel.NO_POSITION


def _list_clauses(root: verifier.Instr, episode: np.ndarray) -> Iterator[tuple[int, Any]]:
    """Yield each clause of the instruction `root` with its index, and store the order's strictness in `episode`."""
    require_standard_instruction(root)
    groups = [root]
    if isinstance(root, verifier.BeforeInstr | verifier.AfterInstr):
        groups = [root.instr_a, root.instr_b]
        if isinstance(root, verifier.AfterInstr):
            groups.reverse()
        episode["is_order_strict"] = root.strict
    seen_clauses = set()
    for group_index, group in enumerate(groups):
        require_standard_instruction(group)
        clauses = [group.instr_a, group.instr_b] if isinstance(group, verifier.AndInstr) else [group]
        for index, clause in enumerate(clauses, group_index * kernel.CLAUSES_PER_GROUP):
            require_standard_instruction(clause)
            if type(clause) not in _CLAUSE_TYPES or clause in seen_clauses:
                raise UnsupportedLevelError("nests or repeats the clauses of its mission")
            seen_clauses.add(clause)
            yield index, clause


def _list_descriptions(clause: Any) -> list[verifier.ObjDesc]:
    """List the description of the target of `clause`, and that of its anchor if it has one."""
    return [clause.desc_move, clause.desc_fixed] if isinstance(clause, verifier.PutNextInstr) else [clause.desc]


def _track_objects(description: verifier.ObjDesc, table: _ObjectTable, objects: np.ndarray, grid: Grid) -> list[int]:
    """Store the positions that `description` tracks in `objects`, and return the indices of its objects."""
    if len(description.obj_set) != len(description.obj_poss):
        raise UnsupportedLevelError("changes the objects that its mission refers to")
    indices = []
    tracked_positions = objects["tracked_position"]
    for world_object, (x, y) in zip(description.obj_set, description.obj_poss, strict=True):
        index = table.indices.get(world_object)
        position = _to_position(grid, x, y)
        matches = description.type in (None, world_object.type) and description.color in (None, world_object.color)
        if index is None or not matches or tracked_positions[index] not in (kernel.NO_POSITION, position):
            raise UnsupportedLevelError("changes the objects that its mission refers to")
        tracked_positions[index] = position
        indices.append(index)
    return indices
