from collections import Counter

import numpy as np
import pytest
from helpers import make_minigrid_env, observe_episode

from gridschool import get_level
from gridschool.babyai.map_sensor import MapSensor
from gridschool.sensors.visit_counts import VISIT_COUNTS_FIELD


@pytest.mark.parametrize("name", ["PutNextLocal", "BossLevel"])
def test_visit_counts_match_minigrid_poses(name):
    env = make_minigrid_env(get_level(name))
    sensor = MapSensor(1, 12, 7, 4, locate_named=True, trail=True)
    rng = np.random.default_rng(0)
    for seed in range(3):
        visits = Counter()
        for _ in observe_episode(env, sensor, seed, lambda _: rng.choice([0, 1, 2, 2, 2, 3, 4, 5]), limit=300):
            position = tuple(env.agent_pos)
            heading = env.agent_dir
            is_carrying = bool(env.carrying)
            poses = [(position, (heading + rotation) % 4, is_carrying) for rotation in (0, -1, 1)]
            poses += [(tuple(env.front_pos), heading, is_carrying), (position, heading, not is_carrying)]
            expected = [visits[pose] >= threshold for pose in poses for threshold in (1, 2, 4)]
            assert sensor.output[0, -VISIT_COUNTS_FIELD.size :].tolist() == expected
            visits[poses[0]] += 1
