"""Recurrent policies. The stored model has learned MemoryS11, where a memoryless policy succeeds half of the time."""

import gymnasium as gym
import pytest
from helpers import RELEASED
from tiny_runs import assert_learns_empty_room, assert_same_evaluation, run_inference

import gridschool
from gridschool.agents.loading import load_model
from gridschool.worlds.seeds import FIRST_TEST_SEED

RECURRENT_RUN = RELEASED / "0.4.0-ppo-bare-gru"
EPISODE_COUNT = 20


def collect_greedy_returns(model_path):
    player = gridschool.load(model_path, greedy=True)
    env = gym.make("MiniGrid-MemoryS11-v0")
    returns = []
    for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + EPISODE_COUNT):
        observation, _ = env.reset(seed=seed)
        player.reset()
        done = False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(player.act(observation))
            done = terminated or truncated
        returns.append(reward)
    return returns


def test_evaluation_player_and_onnx_file_agree(cli):
    cli("export", RECURRENT_RUN, "--out", "agent.onnx")
    result = run_inference(RECURRENT_RUN, f"eval.episodes={EPISODE_COUNT}")
    assert result["memory"] == "gru"
    assert_same_evaluation(run_inference("agent.onnx", f"eval.episodes={EPISODE_COUNT}"), result)

    returns = collect_greedy_returns(RECURRENT_RUN)
    assert collect_greedy_returns("agent.onnx") == returns
    assert min(returns) > 0
    assert result["levels"]["MiniGrid-MemoryS11-v0"]["greedy_success_rate"] == 1


def test_hidden_state_is_reset_only_when_the_model_changes():
    agent = gridschool.make_agent("MemoryS11", 3, model=RECURRENT_RUN)
    agent.reset()
    agent.step()
    hidden_states = agent.body.hidden_states.copy()
    assert hidden_states.any()

    agent.set_model("Other", RECURRENT_RUN, "cpu")
    assert (agent.body.hidden_states == hidden_states).all()

    agent.model = load_model(RECURRENT_RUN)
    assert not agent.body.hidden_states.any()
    agent.step()
    assert agent.body.hidden_states.any()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("memory=none", "its memory.name is gru"),
        ("memory=gru memory.size=16", "its memory.size is 64"),
        ("behavior.decision_period=2", "must see every step"),
    ],
)
def test_override_incompatible_with_recurrent_model_is_rejected(rejection, overrides, message):
    assert message in rejection("behavior=inference", f"behavior.model={RECURRENT_RUN}", *overrides.split())


@pytest.mark.parametrize(
    "overrides", ["algorithm=ppo algorithm.n_steps=4 algorithm.batch_size=128", "algorithm=tqc_discrete"]
)
def test_recurrent_policy_learns_from_raw_observations(overrides):
    assert_learns_empty_room(
        *overrides.split(), "sensor=bare", "memory=gru", "memory.sequence_length=4", "algorithm.learning_rate=0.005"
    )
