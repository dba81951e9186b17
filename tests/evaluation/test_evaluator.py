import pytest

import gridschool
from gridschool import get_level
from gridschool.evaluation.evaluator import Evaluator


@pytest.mark.parametrize(
    ("level_name", "options"),
    [
        ("Synth", {"actions": "discrete"}),
        ("Synth", {"actions": "continuous"}),
        ("UnlockLocal", {"actuators": "split"}),
        ("UnlockLocal", {"actuators": "hybrid"}),
    ],
)
def test_bot_succeeds_with_each_actuator(level_name, options):
    behavior = gridschool.make_env(level_name, sensor="view", **options).agent.behavior
    results = Evaluator("minigrid", behavior).run_episodes([get_level(level_name)], 6, first_seed=0)
    assert results[level_name].success_rate == 1
