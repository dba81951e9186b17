import gymnasium as gym
import numpy as np
import pytest
from custom_components import ChildBody, ConstantSensor, HybridActuator

import gridschool
from gridschool import InputError
from gridschool.worlds.base import DONE, DROP, FORWARD, LEFT, PICKUP, RIGHT

EMPTY_LEVEL = "MiniGrid-Empty-5x5-v0"


def get_sensor_names(env):
    return [sensor.name for sensor in env.agent.body.sensors]


def test_child_components_are_attached():
    env = gridschool.make_env("GoToObj", child_sensors=[ConstantSensor], child_actuators=[HybridActuator])
    observation, _ = env.reset(seed=0)
    assert get_sensor_names(env) == [ConstantSensor.__name__, "mission", "surroundings"]
    assert env.agent.body.action_spec.branch_sizes == (3, 7)
    assert "constant" in env.layout.split(observation)


def test_disabled_child_components_are_not_attached():
    env = gridschool.make_env(
        "GoToObj",
        child_sensors=[ConstantSensor],
        child_actuators=[HybridActuator],
        use_child_sensors=False,
        use_child_actuators=False,
    )
    observation, _ = env.reset(seed=0)
    assert get_sensor_names(env) == ["mission", "surroundings"]
    assert env.agent.body.action_spec.branch_sizes == (7,)
    assert "constant" not in env.layout.split(observation)


def test_duplicate_sensor_names_are_rejected():
    with pytest.raises(InputError, match=f"Two sensors are named '{ConstantSensor.__name__}'"):
        gridschool.make_env(
            "GoToObj", child_sensors=[ConstantSensor, {"type": ConstantSensor, "options": {"field": "other"}}]
        )


def test_duplicate_actuator_names_are_rejected():
    with pytest.raises(InputError, match=f"Two actuators are named '{HybridActuator.__name__}"):
        gridschool.make_env("GoToObj", child_actuators=[HybridActuator, HybridActuator])


@pytest.mark.parametrize(
    ("handling", "expected_names"),
    [
        ("ignore", []),
        ("exclude_inherited", ["flag", "mode", "vector"]),
        ("examine_all", ["count", "direction", "flag", "mode", "vector"]),
    ],
)
def test_observables_option_selects_sensors(handling, expected_names):
    env = gridschool.make_env("GoToObj", body=ChildBody, observables=handling)
    observable_names = [f"observable.{name}" for name in expected_names]
    assert get_sensor_names(env) == ["mission", *observable_names, "surroundings"]


def test_observables_are_encoded_in_observation():
    env = gridschool.make_env(EMPTY_LEVEL, body=ChildBody, observables="examine_all")

    def extract_observables(observation):
        assert observation in env.observation_space
        fields = env.layout.split(observation).items()
        return {name.removeprefix("observable."): value.tolist() for name, value in fields if "observable" in name}

    constants = {"flag": [1], "mode": [0, 1, 0], "vector": [0.5, -2, 300]}
    expected_after_reset = constants | {"count-1": [0], "count": [1], "direction": [1, 0, 0, 0]}
    expected_after_step = constants | {"count-1": [1], "count": [3], "direction": [0, 1, 0, 0]}
    assert extract_observables(env.reset(seed=0)[0]) == expected_after_reset
    assert extract_observables(env.step(RIGHT)[0]) == expected_after_step
    assert extract_observables(env.reset(seed=0)[0]) == expected_after_reset
    default_body = gridschool.make_env(EMPTY_LEVEL).agent.body
    assert env.agent.body.vector_observation_size == default_body.vector_observation_size + 13


def test_stack_shifts_observations_with_zero_padding():
    env = gridschool.make_env("GoToObj", sensor="routes", stack=2)
    first = env.layout.split(env.reset(seed=0)[0])
    second = env.layout.split(env.step(LEFT)[0])
    assert first["landmarks"].any()
    assert not first["landmarks-1"].any()
    assert np.array_equal(second["landmarks-1"], first["landmarks"])


def test_split_actuators_match_single_actuator():
    split_env = gridschool.make_env("PutNextLocal", actuators="split")
    single_env = gridschool.make_env("PutNextLocal")
    actuator_names = [actuator.name for actuator in split_env.agent.body.actuators]
    assert actuator_names == ["Interaction-Discrete", "Movement-Discrete"]
    assert split_env.action_space == gym.spaces.MultiDiscrete([5, 3])

    rng = np.random.default_rng(0)
    executed_actions = set()
    for seed in range(3):
        split_env.reset(seed=seed)
        single_env.reset(seed=seed)
        for _ in range(60):
            mask = single_env.action_masks()
            assert split_env.action_masks().tolist() == [True, *mask[3:], *mask[:3]]
            action = rng.choice(np.flatnonzero(mask))
            executed_actions.add(action)
            split_action = [action - FORWARD, LEFT] if action > FORWARD else [0, action]
            actual, _, terminated, _, _ = split_env.step(split_action)
            expected, *_ = single_env.step(action)
            # The observations end with masks of 8 and 7 actions.
            assert np.array_equal(actual[:-8], expected[:-7])
            if terminated:
                break
    assert executed_actions >= {LEFT, RIGHT, FORWARD, PICKUP, DROP}


def test_hybrid_actuators_combine_continuous_and_discrete_actions():
    env = gridschool.make_env(EMPTY_LEVEL, actuators="hybrid")
    assert env.action_space == gym.spaces.Tuple([gym.spaces.Box(-1, 1, (3,)), gym.spaces.Discrete(5)])
    env.reset(seed=0)
    for scores, interaction, expected in (([0, 0, 1], 0, FORWARD), ([0, 1, 0], 0, RIGHT), ([0, 0, 1], 1, PICKUP)):
        env.step((scores, interaction))
        assert env.agent.body.controls.actions.item() == expected


@pytest.mark.parametrize(("action_masks", "expected"), [(True, RIGHT), (False, DONE)])
def test_continuous_actuator_executes_highest_unmasked_score(action_masks, expected):
    env = gridschool.make_env("GoToLocal", actions="continuous", action_masks=action_masks)
    env.reset(seed=0)
    env.step(np.array([0.1, 0.2, -1, -1, 0.9, -1, 1], np.float32))
    assert env.agent.body.controls.actions.item() == expected
    assert env.action_masks().all() != action_masks


def test_out_of_range_action_is_rejected():
    env = gridschool.make_env("GoToLocal", world="envpool")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="from 0 to 6"):
        env.step(7)
