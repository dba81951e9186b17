import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stateful_levels
from helpers import have_equal_weights, load_metrics, resume_run, run_short_training, simulate_killed_run

import gridschool
from gridschool import InputError, get_level
from gridschool.agents.checkpoint import get_agent_state, restore_agent
from gridschool.evaluation.episode_log import to_logged_episodes
from gridschool.evaluation.evaluator import Evaluator
from gridschool.reports.video import write_replay_video
from gridschool.storage.checkpoint_codec import decode_state, encode_state
from gridschool.worlds.seeds import FIRST_TEST_SEED

pytestmark = pytest.mark.filterwarnings("ignore:.*ReseedWrapper")

RESET_DEPENDENT_LEVELS = ["Counted", "SlowlyCounted", "Iterated", "PrivateGenerator", "ReseededCorridor"]
STATEFUL_LEVELS = [*RESET_DEPENDENT_LEVELS, "SuccessCounted"]


def get_gym_id(name):
    return f"stateful_levels:{name}-v0"


def run_reference(name, count, first_seed=FIRST_TEST_SEED):
    """Return the missions and successes of `count` consecutive episodes of a single gymnasium environment."""
    env = gym.make(get_gym_id(name), disable_env_checker=True)
    missions = []
    successes = []
    for seed in range(first_seed, first_seed + count):
        missions.append(env.reset(seed=seed)[0]["mission"])
        env.step(0)
        successes.append(env.step(0)[4]["is_success"])
    return missions, successes


def make_evaluator(name):
    agent = gridschool.make_agent(get_gym_id(name), heuristic="random", sensor="view")
    return Evaluator("minigrid", agent.behavior), agent.world.levels[0]


@pytest.mark.parametrize("name", STATEFUL_LEVELS)
def test_evaluation_matches_a_single_environment(name):
    evaluator, level = make_evaluator(name)
    expected_missions, expected_successes = run_reference(name, 45)
    for _ in range(2):
        episodes = evaluator.run_episodes([level], 45, FIRST_TEST_SEED)[level.name]
        assert episodes.missions.tolist() == expected_missions
        assert episodes.success.tolist() == expected_successes


@pytest.mark.parametrize("name", STATEFUL_LEVELS)
def test_consecutive_batches_continue_the_sequence(name):
    evaluator, level = make_evaluator(name)
    batches = [evaluator.run_episodes([level], 15, FIRST_TEST_SEED + start)[level.name] for start in (0, 15, 30)]
    assert [mission for batch in batches for mission in batch.missions] == run_reference(name, 45)[0]


def test_mixed_evaluation_has_a_separate_sequence_per_level():
    evaluator, level = make_evaluator("SuccessCounted")
    results = evaluator.run_episodes(
        [get_level("GoToObj"), level, get_level(get_gym_id("Counted"))], 20, FIRST_TEST_SEED
    )
    assert results[level.name].missions.tolist() == run_reference("SuccessCounted", 20, FIRST_TEST_SEED + 20)[0]
    assert results[get_gym_id("Counted")].missions.tolist() == run_reference("Counted", 20)[0]


def test_unused_state_does_not_change_actions():
    actions = []
    for name in ("Corridor", "UnusedCount"):
        evaluator, level = make_evaluator(name)
        actions.append(evaluator.run_episodes([level], 20, FIRST_TEST_SEED)[level.name].actions.tolist())
    assert actions[0] == actions[1]


@pytest.mark.parametrize(("name", "max_resets"), [("Corridor", 210), ("Counted", 410), ("SuccessCounted", 620)])
def test_reset_count_is_linear_in_the_episode_count(monkeypatch, name, max_resets):
    evaluator, level = make_evaluator(name)
    resets = []
    generate_grid = stateful_levels.Corridor._gen_grid

    def count_reset(env, width, height):
        resets.append(1)
        generate_grid(env, width, height)

    monkeypatch.setattr(stateful_levels.Corridor, "_gen_grid", count_reset)
    evaluator.run_episodes([level], 200, FIRST_TEST_SEED)
    assert 200 <= len(resets) <= max_resets


@pytest.mark.parametrize("name", RESET_DEPENDENT_LEVELS)
def test_parallel_training_environments_take_successive_layouts(name):
    env = gridschool.make_vec_env(get_gym_id(name), 8, seed=0, sensor="view")
    env.reset()
    missions = list(env.agent.world.percepts.missions)
    for _ in range(5):
        env.step(np.zeros(8, int))
        env.step(np.zeros(8, int))
        missions += env.agent.world.percepts.missions
    assert missions == run_reference(name, 48)[0]


@pytest.mark.parametrize("name", STATEFUL_LEVELS)
def test_restored_agent_continues_the_same_episodes(name):
    levels = [get_gym_id(name), get_gym_id("DelayedMission"), "GoToObj"]
    original = gridschool.make_vec_env(levels, 8, seed=0, sensor="bare", max_steps=3)
    restored = gridschool.make_vec_env(levels, 8, seed=0, sensor="bare", max_steps=3)
    actions = np.random.default_rng(0).integers(4, size=(60, 8))
    original.reset()
    for step_actions in actions[:41]:
        original.step(step_actions)
    state = decode_state(encode_state(get_agent_state(original.agent)), Path("state"))
    assert restore_agent(restored.agent, state, 0)
    for step_actions in actions[41:]:
        np.testing.assert_equal(restored.step(step_actions)[:3], original.step(step_actions)[:3])


def test_layout_sequence_is_consistent_throughout_a_run(cli):
    overrides = ["algorithm=ppo", "sensor=view", "train.n_envs=8", "train.total_steps=512", "eval.episodes=10"]
    overrides += ["curriculum.episodes_per_eval=10", "eval.every_steps=256", "checkpoint.every_steps=256"]
    result = run_short_training(f"level={get_gym_id('Counted')}", *overrides, "hydra.run.dir=run")
    (scores,) = result["levels"].values()
    assert scores["success_rate"] == 0.2
    assert scores["greedy_success_rate"] == 0.2
    assert {row["validation/success_rate"] for row in load_metrics("run")[:-1]} == {0.2}
    with Path("run/episodes.csv").open() as file:
        assert [row["mission"] for row in csv.DictReader(file)] == run_reference("Counted", 10)[0] * 2

    killed = simulate_killed_run("run")
    resume_run(killed, "trust=[stateful_levels]")
    assert have_equal_weights("run", killed)
    replay = cli("play", "run", "--failures", "--episodes", 2, "--trust", "stateful_levels")
    assert replay.returncode == 0
    assert "layout 2" in replay.stdout


def test_replay_restores_state_from_previous_episodes():
    evaluator, level = make_evaluator("SuccessCounted")
    log = to_logged_episodes(
        evaluator.run_episodes([level], 20, FIRST_TEST_SEED)[level.name], FIRST_TEST_SEED, greedy=False
    )
    assert int(log[-1].mission.split()[1]) > 10
    write_replay_video(Path("replay.gif"), {level.name: level}, [log[-1], log[3]], log)
    with pytest.raises(InputError, match="does not reproduce the logged episode"):
        write_replay_video(Path("replay.gif"), {level.name: level}, [log[-1]._replace(mission="layout -1")], log)


def test_episode_logged_from_a_new_environment_replays():
    evaluator, level = make_evaluator("Counted")
    (episode,) = to_logged_episodes(
        evaluator.run_episodes([level], 1, FIRST_TEST_SEED)[level.name], FIRST_TEST_SEED + 3, greedy=False
    )
    write_replay_video(Path("replay.gif"), {level.name: level}, [episode], [])
    assert Path("replay.gif").exists()
