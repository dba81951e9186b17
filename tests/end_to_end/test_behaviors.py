from pathlib import Path

import custom_components
import gymnasium as gym
import pygame
import pytest
from helpers import LEARNERS, run_short_training
from tiny_runs import assert_learns_empty_room, assert_same_evaluation, run_inference, run_tiny_training

import gridschool
from gridschool import InputError


def test_agent_behavior_name_includes_team_id():
    agent = gridschool.make_agent("GoToObj", name="Scout", team_id=3)
    assert agent.behavior.fully_qualified_name == "Scout?team=3"


def test_result_behavior_name_includes_team_id():
    result = run_short_training("behavior=heuristic", "behavior.name=A", "behavior.team_id=2")
    assert result["behavior"] == "A?team=2"


def test_loaded_model_keeps_its_decision_period():
    result = run_tiny_training("ppo", "behavior.decision_period=3", "level=PutNextLocal", "train.total_steps=128")
    assert 128 <= result["env_steps"] < 128 + 3 * 4

    player = gridschool.load(result["run_dir"])
    env = gym.make("BabyAI-PutNextLocal-v0")
    observation, _ = env.reset(seed=0)
    actions = []
    for _ in range(30):
        actions.append(player.act(observation))
        observation, *_ = env.step(actions[-1])
    assert actions[::3] == actions[1::3] == actions[2::3]
    assert len(set(actions)) > 1


@pytest.mark.parametrize(("algorithm", "actuators"), [("ppo", "split"), ("tqc", "hybrid")])
def test_policy_with_several_actuators_learns(algorithm, actuators, capsys):
    assert_learns_empty_room(f"algorithm={algorithm}", f"behavior.actuators={actuators}", "profile=true")
    assert "Interaction-Discrete.on_action_received" in capsys.readouterr().out


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_model_with_custom_components_reproduces_its_evaluation(algorithm):
    overrides = [
        "behavior.body=custom_components.ChildBody",
        "behavior.observables=examine_all",
        "behavior.stack=2",
        "behavior.child_sensors=[custom_components.ConstantSensor]",
        "behavior.decision_period=2",
        "behavior.actuators=split",
    ]
    if algorithm in ("tqc", "sac"):
        overrides.append("behavior.child_actuators=[custom_components.HybridActuator]")
    result = run_tiny_training(algorithm, "train.total_steps=128", *overrides)
    assert_same_evaluation(run_inference(result["run_dir"], "trust=[custom_components]"), result)

    # Trusting one class, or a prefix of the module's name, does not cover the module's other classes.
    module_prefix = custom_components.__name__[:-1]
    with pytest.raises(InputError, match="name it yourself"):
        run_inference(result["run_dir"], f"trust=[custom_components.ChildBody,{module_prefix}]")


def test_keyboard_heuristic_plays_key_presses(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame.display.init()
    unbound_key = pygame.K_z
    for key in (unbound_key, pygame.K_UP, pygame.K_UP, pygame.K_RIGHT, pygame.K_UP, pygame.K_UP):
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
    result = run_short_training(
        "behavior=heuristic",
        "behavior.heuristic=keyboard",
        "level=custom",
        "level.gym_id=MiniGrid-Empty-5x5-v0",
        "eval.episodes=1",
        "hydra.run.dir=run",
    )
    scores = result["levels"]["MiniGrid-Empty-5x5-v0"]
    assert scores["success_rate"] == 1
    assert scores["mean_steps"] == 5
    assert "heuristic keyboard" in Path("run/gridschool.log").read_text()
