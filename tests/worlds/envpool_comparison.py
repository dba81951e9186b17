"""Compares envpool's build of a level with MiniGrid's.

The two give different layouts for a seed, so layouts are compared by the frequencies of their features. Rules are
compared exactly: envpool's layout is copied into MiniGrid, and both take the same actions.

For a comparison with larger samples than the tests use: python tests/worlds/envpool_comparison.py GYM_ID...
"""

import signal
import subprocess
import sys
from collections import Counter
from functools import cache
from itertools import pairwise

import envpool
import gymnasium as gym
import numpy as np
from minigrid.core.constants import DIR_TO_VEC, IDX_TO_COLOR, IDX_TO_OBJECT, OBJECT_TO_IDX, STATE_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.world_object import WorldObj
from minigrid.envs import DynamicObstaclesEnv, FetchEnv, GoToDoorEnv, MemoryEnv, RedBlueDoorEnv, UnlockEnv
from minigrid.envs.babyai.core import verifier
from minigrid.envs.babyai.core.roomgrid_level import RoomGridLevel
from minigrid.utils.baby_ai_bot import BabyAIBot
from scipy.stats import hypergeom

from gridschool.babyai.mission_parser import parse_mission
from gridschool.worlds.base import DONE, DROP, FORWARD, LEFT, PICKUP, RIGHT, TOGGLE

EMPTY = OBJECT_TO_IDX["empty"]
WALL = OBJECT_TO_IDX["wall"]
DOOR = OBJECT_TO_IDX["door"]
KEY = OBJECT_TO_IDX["key"]
BOX = OBJECT_TO_IDX["box"]
LAVA = OBJECT_TO_IDX["lava"]
# A level has up to a few thousand features, and there are more than 100 levels.
SIGNIFICANCE_LEVEL = 1e-7
SHORT_MAX_STEPS = 20
# The alarm ends the process, which Python's own signal handlers could not do while envpool's C++ code loops.
RESET_SCRIPT = """
import signal, sys, envpool
pool = envpool.make_gymnasium(sys.argv[1], num_envs=1, num_threads=1, seed=1)
for _ in range(int(sys.argv[2])):
    signal.alarm(2)
    pool.reset()
signal.alarm(0)
"""
LOCATIONS = {"in front of you": "front", "on your right": "right", "behind you": "behind", "on your left": "left"}


def make_pool(gym_id, env_count, **options):
    return envpool.make_gymnasium(gym_id, num_envs=env_count, num_threads=1, seed=1, **options)


def get_state_cells(state):
    """Return the codes of an envpool state's grid, and those of the objects in its boxes."""
    shape = (state.width, state.height, 3)
    cells = np.frombuffer(bytes(state.grid), np.uint8).reshape(shape)
    contents = np.frombuffer(bytes(state.grid_contains), np.uint8).reshape(shape)
    return cells, contents


def encode_grid(grid):
    """Encode a MiniGrid grid like `get_state_cells`. `Grid.encode` takes longer than generating a layout."""
    codes = [(EMPTY, 0, 0) if cell is None else cell.encode() for cell in grid.grid]
    cells = np.array(codes, np.uint8).reshape(grid.height, grid.width, 3).swapaxes(0, 1)
    contents = np.zeros_like(cells)
    for x, y in np.argwhere(cells[..., 0] == BOX).tolist():
        if (content := grid.get(x, y).contains) is not None:
            contents[x, y] = content.encode()
    return cells, contents


def pack_cells(is_set):
    """Pack the cells into the bits of an integer, on which a flood fill is far faster than on a small array."""
    return int.from_bytes(np.packbits(is_set, bitorder="little").tobytes(), "little")


def dilate(region, height):
    return region | region << 1 | region >> 1 | region << height | region >> height


def flood_fill(start, passable, height):
    region = start
    while (grown := dilate(region, height) & passable | start) != region:
        region = grown
    return region


def extract_features(cells, contents, position, direction, mission, max_steps):
    """Return the set of a layout's features: objects, positions, reachability, mission and time limit."""
    types = cells[..., 0]
    height = types.shape[1]
    x, y = map(int, position)
    dx, dy = DIR_TO_VEC[direction].tolist()
    is_wall = types == WALL
    is_obstacle = is_wall | (types == LAVA)
    features = {("size", types.shape), ("max_steps", max_steps), ("direction", int(direction))}
    features |= {("agent x", x), ("agent y", y), ("facing", int(types[x + dx, y + dy]))}
    features |= {("words", pair) for pair in pairwise(["", *mission.split(), ""])}
    features |= {("wall color", color) for color in set(cells[is_wall, 1].tolist())}
    features |= {("obstacles in column", *item) for item in enumerate(is_obstacle.sum(1).tolist())}
    features |= {("obstacles in row", *item) for item in enumerate(is_obstacle.sum(0).tolist())}

    walls = pack_cells(is_wall)
    passable = pack_cells(~is_obstacle)
    is_door = types == DOOR
    regions = {}
    for name, blocked in (
        ("reachable", 0),
        ("reachable without a key", pack_cells(is_door & (cells[..., 2] == STATE_TO_IDX["locked"]))),
        ("reachable without a door", pack_cells(is_door)),
        ("reachable without moving an object", pack_cells((types >= KEY) & (types <= BOX))),
    ):
        regions[name] = dilate(flood_fill(1 << (x * height + y), passable & ~blocked, height), height)
    features.add(("reachable cells", regions["reachable"].bit_count()))
    features.add(("lava cells", int((types == LAVA).sum())))

    keys = []
    indices = np.flatnonzero((types > WALL) & ~is_obstacle)
    codes = np.concatenate([cells, contents], axis=2).reshape(-1, 6)[indices]
    for index, (type_code, color_code, state_code, *content) in zip(indices.tolist(), codes.tolist(), strict=True):
        column, row = divmod(index, height)
        name = IDX_TO_OBJECT[type_code]
        color = IDX_TO_COLOR[color_code]
        keys += [(name,), (name, color), (name, "state", state_code), (name, "x", column), (name, "y", row)]
        keys.append((name, "distance", min(abs(column - x) + abs(row - y), 3)))
        keys += [(name, key, bool(region >> index & 1)) for key, region in regions.items()]
        keys.append((name, "in the mission", f"{color} {name}" in mission))
        if content[0] > EMPTY:
            keys.append((name, "contains", *content))
        bit = 1 << index
        if type_code == DOOR and walls & (bit << 1 | bit >> 1) and walls & (bit << height | bit >> height):
            keys.append((name, "in a corner"))
    counts = Counter(keys)
    return features | {(key, "at least", number + 1) for key, count in counts.items() for number in range(count)}


def count_envpool_features(gym_id, layout_count):
    pool = make_pool(gym_id, layout_count)
    pool.reset()
    counts = Counter()
    for state in pool.debug_states(np.arange(layout_count, dtype=np.int32)):
        details = (state.agent_pos, state.agent_dir, state.mission, state.max_steps)
        counts.update(extract_features(*get_state_cells(state), *details))
    return counts


def count_minigrid_features(env, layout_count):
    # The observation is unused, and takes as long to compute as a small layout.
    env.gen_obs = dict
    counts = Counter()
    for seed in range(layout_count):
        env.reset(seed=seed)
        details = (env.agent_pos, env.agent_dir, env.mission, env.max_steps)
        counts.update(extract_features(*encode_grid(env.grid), *details))
    return counts


@cache
def compute_p_value(count_a, count_b, sample_size):
    """Run Fisher's exact test on two samples of `sample_size`. Counts within three standard errors give 1."""
    total = count_a + count_b
    if (count_a - count_b) ** 2 <= 9 * total * (1 - total / (2 * sample_size)):
        return 1.0
    return 2 * hypergeom.cdf(min(count_a, count_b), 2 * sample_size, total, sample_size)


def compare_frequencies(envpool_counts, minigrid_counts, sample_size):
    """List the features whose frequencies differ in Fisher's exact test, the most significant first."""
    features = list(envpool_counts | minigrid_counts)
    pairs = np.array([(envpool_counts[feature], minigrid_counts[feature]) for feature in features])
    p_values = [compute_p_value(*pair, sample_size) for pair in pairs.tolist()]
    return [
        f"{features[index]}: {pairs[index, 0]} of {sample_size} in envpool, {pairs[index, 1]} in MiniGrid"
        for index in np.argsort(p_values, kind="stable")
        if p_values[index] < SIGNIFICANCE_LEVEL
    ]


def compare_layouts(gym_id, layout_count):
    minigrid_counts = count_minigrid_features(gym.make(gym_id).unwrapped, layout_count)
    envpool_counts = count_envpool_features(gym_id, layout_count)
    differences = compare_frequencies(envpool_counts, minigrid_counts, layout_count)
    # Such a door can make a layout unsolvable, so a single one is a difference unless MiniGrid has them too.
    corner_door = (("door", "in a corner"), "at least", 1)
    if envpool_counts[corner_door] and not minigrid_counts[corner_door]:
        differences.insert(0, f"a door is in a corner in {envpool_counts[corner_door]} of envpool's layouts")
    return differences


def detect_hang(gym_id, reset_count):
    """Return whether one of `reset_count` resets of envpool's build takes more than two seconds."""
    process = subprocess.run([sys.executable, "-c", RESET_SCRIPT, gym_id, str(reset_count)], check=False)
    assert process.returncode in (0, -signal.SIGALRM)
    return process.returncode != 0


def build_instruction(env, mission):
    """Build BabyAI's verifier for the text `mission`."""
    is_debug = getattr(env, "debug", False)

    def build_description(description):
        return verifier.ObjDesc(description.object_type, description.color, LOCATIONS.get(description.location))

    def build_clause(clause):
        target = build_description(clause.target)
        if clause.verb == "go to":
            return verifier.GoToInstr(target)
        if clause.verb == "put":
            return verifier.PutNextInstr(target, build_description(clause.anchor))
        return {"open": verifier.OpenInstr, "pick up": verifier.PickupInstr}[clause.verb](target, strict=is_debug)

    groups = [[build_clause(clause) for clause in group] for group in parse_mission(mission).groups]
    first, *others = [verifier.AndInstr(*group) if len(group) == 2 else group[0] for group in groups]
    if getattr(env, "strict", False):
        first.strict = True
    if not others:
        return first
    return verifier.AfterInstr(others[0], first) if " after " in mission else verifier.BeforeInstr(first, others[0])


def load_state(env, state):
    """Load the layout of an envpool `state` into MiniGrid's `env`, and derive the goal from its grid and mission."""
    cells, contents = get_state_cells(state)
    env.grid = Grid(state.width, state.height)
    objects = []
    for x, y in np.argwhere(cells[..., 0] > EMPTY).tolist():
        cell = WorldObj.decode(*cells[x, y].tolist())
        cell.contains = WorldObj.decode(*contents[x, y].tolist())
        env.put_obj(cell, x, y)
        if cell.type != "wall":
            objects.append(cell)
    env.agent_pos = tuple(state.agent_pos)
    env.agent_dir = state.agent_dir
    env.mission = state.mission
    env.carrying = None
    env.step_count = 0
    mentioned_objects = [cell for cell in objects if f"{cell.color} {cell.type}" in state.mission]
    if isinstance(env, RoomGridLevel):
        env.instrs = build_instruction(env, state.mission)
        env.mission = env.instrs.surface(env)
        env.instrs.reset_verifier(env)
        if not env.fixed_max_steps:
            env.max_steps = env.num_navs_needed(env.instrs) * env.room_size**2 * env.num_rows * env.num_cols
    elif isinstance(env, FetchEnv):
        env.targetColor, env.targetType = state.mission.split()[-2:]
    elif isinstance(env, GoToDoorEnv):
        env.target_pos = mentioned_objects[0].cur_pos
    elif isinstance(env, RedBlueDoorEnv):
        env.blue_door, env.red_door = sorted(objects, key=lambda door: door.color)
    elif isinstance(env, UnlockEnv):
        (env.door,) = (cell for cell in objects if cell.type == "door")
    elif isinstance(env, MemoryEnv):
        cue, *choices = objects
        for choice in choices:
            x, y = choice.cur_pos
            end = (x, y + 1) if y < state.height // 2 else (x, y - 1)
            setattr(env, "success_pos" if choice.type == cue.type else "failure_pos", end)
    elif hasattr(env, "obj"):
        env.obj = mentioned_objects[0]


def sample_action(view, action_count, rng):
    """Sample an action that probably has an effect, so that a short episode exercises many rules."""
    front_type, _, front_state = view[3, 5].tolist()
    weights = np.full(7, 0.05)
    weights[[LEFT, RIGHT]] = 1
    if front_type == DOOR:
        weights[FORWARD if front_state == STATE_TO_IDX["open"] else TOGGLE] = 4
    elif KEY <= front_type <= BOX:
        weights[[PICKUP, TOGGLE]] = 2, 0.5
    elif front_type != WALL:
        weights[[FORWARD, DROP]] = 4, 0.2
    else:
        weights[DONE] = 0.2
    totals = weights[:action_count].cumsum()
    return int(totals.searchsorted(rng.random() * totals[-1]))


def choose_bot_action(bot):
    try:
        return int(bot.replan())
    except Exception:  # The bot raises on the levels that it cannot solve.
        return None


def compare_rules(gym_id, step_count, max_steps=None, use_bot=False):
    """Step both builds in lockstep. Return a list with the first difference, and the number of successful episodes."""
    if max_steps:
        env = gym.make(gym_id, max_steps=max_steps).unwrapped
        pool = make_pool(gym_id, 1, max_episode_steps=max_steps)
    else:
        env = gym.make(gym_id).unwrapped
        pool = make_pool(gym_id, 1)
    env.reset(seed=0)
    if pool.action_space.n != env.action_space.n:
        return [f"envpool has {pool.action_space.n} actions, and MiniGrid has {env.action_space.n}"], 0
    rng = np.random.default_rng(0)
    has_ended = True
    success_count = 0
    for _ in range(step_count):
        if has_ended:
            observations, _ = pool.reset()
            (state,) = pool.debug_states(np.zeros(1, np.int32))
            load_state(env, state)
            observation = env.gen_obs()
            bot = BabyAIBot(env) if use_bot and isinstance(env, RoomGridLevel) else None
            mission = observations["mission"].tobytes().rstrip(b"\0").decode()
            actual = {"mission": mission, "max_steps": state.max_steps}
            expected = {"mission": env.mission, "max_steps": env.max_steps}
            has_ended = False
        else:
            action = choose_bot_action(bot) if bot else None
            if action is None:
                bot = None
                action = sample_action(observation["image"], env.action_space.n, rng)
            observations, rewards, terminations, truncations, _ = pool.step(np.array([action], np.int32))
            observation, reward, terminated, truncated, _ = env.step(action)
            has_ended = terminated or truncated
            success_count += reward > 0
            # envpool reports every ending on the last step as a truncation.
            actual = {"terminated": terminations[0] and not truncated, "truncated": truncations[0]}
            expected = {"terminated": terminated and not truncated, "truncated": truncated}
            if abs(rewards[0] - reward) > 1e-6:
                actual["reward"] = rewards[0]
                expected["reward"] = reward
        for key in ("image", "direction"):
            actual[key] = observations[key][0].tolist()
            expected[key] = np.asarray(observation[key]).tolist()
        for key, value in expected.items():
            if actual[key] != value:
                values = "" if key == "image" else f": {actual[key]} in envpool, {value} in MiniGrid"
                return [f"{key} at step {env.step_count} of '{env.mission}'{values}"], success_count
    return [], success_count


def compare_outcomes(gym_id, episode_count):
    """Compare episode statistics under one policy, for stochastic levels that cannot be stepped in lockstep."""
    env = gym.make(gym_id, max_steps=SHORT_MAX_STEPS).unwrapped
    pool = make_pool(gym_id, 1, max_episode_steps=SHORT_MAX_STEPS)

    def step_pool(action):
        observations, *transition, _ = pool.step(np.array([action], np.int32))
        return {"image": observations["image"][0]}, *(array.item() for array in transition), {}

    def count_outcomes(reset, step):
        rng = np.random.default_rng(0)
        counts = Counter()
        for seed in range(episode_count):
            view = reset(seed)
            features = set()
            for length in range(1, env.max_steps + 1):
                observation, reward, terminated, truncated, _ = step(sample_action(view, env.action_space.n, rng))
                view = observation["image"]
                if length <= 3:
                    balls = np.argwhere(view[..., 0] == OBJECT_TO_IDX["ball"]).tolist()
                    features |= {("ball in view", length, *cell) for cell in balls}
                if terminated or truncated:
                    break
            unscaled_reward = reward + 0.9 * length / env.max_steps if reward > 0 else reward
            features |= {("reward", round(unscaled_reward, 4)), ("terminated", terminated and not truncated)}
            counts.update(features | {("length over", 2**power) for power in range(10) if length > 2**power})
        return counts

    envpool_counts = count_outcomes(lambda _: pool.reset()[0]["image"][0], step_pool)
    minigrid_counts = count_outcomes(lambda seed: env.reset(seed=seed)[0]["image"], env.step)
    return compare_frequencies(envpool_counts, minigrid_counts, episode_count)


def find_differences(gym_id, layout_count, step_count):
    """Return the differences between the two builds of `gym_id`, and the number of successful lockstep episodes."""
    differences = compare_layouts(gym_id, layout_count)
    if isinstance(gym.make(gym_id).unwrapped, DynamicObstaclesEnv):
        return differences + compare_outcomes(gym_id, layout_count), 0
    total_successes = 0
    for options in ({"use_bot": True}, {"max_steps": SHORT_MAX_STEPS}):
        rule_differences, success_count = compare_rules(gym_id, step_count, **options)
        differences += rule_differences
        total_successes += success_count
    return differences, total_successes


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        if detect_hang(argument, reset_count=10_000):
            print(f"{argument}: a reset hangs")
            continue
        differences, successes = find_differences(argument, layout_count=2000, step_count=3000)
        print(
            f"{argument}: {len(differences)} differences, {successes} successful episodes", *differences[:8], sep="\n  "
        )
