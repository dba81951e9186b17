"""`episodes.csv`, the failures that `play` renders from it, and the best model."""

import shutil
from pathlib import Path
from statistics import fmean

import gymnasium as gym
import pytest
from helpers import EXAMPLES, RELEASED, load_metrics, load_result, resume_run, run_short_training
from PIL import Image
from tiny_runs import load_episodes, load_parameter_vector

from gridschool.evaluation.episode_log import COLUMNS

INFERENCE = f"behavior=inference behavior.model={RELEASED / '0.3.0-ppo-map'}"
EPISODE_COUNT = 6


def assert_episode_replays(env, episode):
    observation, _ = env.reset(seed=int(episode["seed"]))
    assert observation["mission"] == episode["mission"]
    actions = episode["actions"].split()
    assert len(actions) == int(episode["steps"])
    episode_return = 0
    for step, action in enumerate(actions, start=1):
        _, reward, terminated, truncated, _ = env.step(int(action))
        episode_return += reward
        assert (terminated or truncated) == (step == len(actions))
    assert episode_return == pytest.approx(float(episode["return"]))
    assert (episode_return > 0) == (episode["success"] == "1")


def assert_episodes_average_to_scores(episodes, scores):
    sampled_episodes = [episode for episode in episodes if episode["greedy"] == "0"]
    assert len(sampled_episodes) == EPISODE_COUNT
    for column, key in (("success", "success_rate"), ("return", "mean_return"), ("steps", "mean_steps")):
        assert fmean(float(episode[column]) for episode in sampled_episodes) == pytest.approx(scores[key], abs=1e-12)

    # A heuristic has no separate greedy episodes.
    greedy_episodes = [episode for episode in episodes if episode["greedy"] == "1"] or sampled_episodes
    assert fmean(int(episode["success"]) for episode in greedy_episodes) == scores["greedy_success_rate"]
    success_count = sum(category["successes"] for category in scores["missions"].values())
    assert success_count == round(EPISODE_COUNT * scores["success_rate"])


@pytest.mark.parametrize(
    "overrides",
    [
        f"{INFERENCE} curriculum.stages=[[GoToLocal,PickupLoc]]",
        f"{INFERENCE} level=Dynamic-Obstacles-5x5",
        f"{INFERENCE} level=GoToObj behavior.decision_period=2",
        "behavior=heuristic level=BossLevel step_caps=native",
    ],
    ids=["two_levels", "stochastic_level", "decision_period", "bot"],
)
def test_logged_episodes_reproduce_the_result_on_minigrid(overrides):
    result = run_short_training(*overrides.split(), f"eval.episodes={EPISODE_COUNT}")
    episodes = load_episodes(result["run_dir"])
    assert tuple(episodes[0]) == COLUMNS
    for level_name, scores in result["levels"].items():
        env_kwargs = {"max_steps": scores["max_steps"]} if scores["max_steps"] else {}
        env = gym.make(scores["gym_id"], **env_kwargs)
        level_episodes = [episode for episode in episodes if episode["level"] == level_name]
        for episode in level_episodes:
            assert_episode_replays(env, episode)
        assert_episodes_average_to_scores(level_episodes, scores)


def test_play_renders_the_first_failures(cli):
    level_arguments = ["--config-dir", EXAMPLES, "level=LavaRing", "level.max_steps=6"]
    policy_overrides = ["behavior=heuristic", "behavior.heuristic=random"]
    cli(*level_arguments, *policy_overrides, "eval.episodes=5", "wandb.mode=disabled", "hydra.run.dir=run")
    failures = [episode for episode in load_episodes("run") if episode["success"] == "0"]

    output = cli("play", "run", "--failures", "--episodes", 2, "--trust", "lava_ring", "--config-dir", EXAMPLES).stdout
    assert f"2 of the {len(failures)} test episodes" in output
    assert failures[0]["seed"] in output
    assert failures[1]["seed"] in output
    assert failures[2]["seed"] not in output
    with Image.open("run/failures.gif") as gif:
        assert gif.n_frames == sum(int(episode["steps"]) + 1 for episode in failures[:2])


def test_play_reports_that_no_episode_failed(cli, rejection):
    run_short_training("behavior=heuristic", "hydra.run.dir=run")
    assert cli("play", "run", "--failures").stdout == "No test episode failed.\n"
    assert "not tested on GoTo" in rejection("play", "run", "--failures", "--level", "goto")


def test_play_rejects_a_run_without_an_episode_log(rejection):
    assert "gridschool evaluate writes one" in rejection("play", RELEASED / "0.3.0-ppo-map", "--failures")


def test_play_rejects_a_truncated_episode_log(rejection):
    run_directory = Path(shutil.copytree(RELEASED / "0.8.0/taught", "run"))
    content = (run_directory / "episodes.csv").read_bytes()
    header_end = content.index(b"\n") + 1
    first_row_end = content.index(b"\n", header_end) + 1
    for length in (0, header_end, first_row_end, len(content) - 4):
        (run_directory / "episodes.csv").write_bytes(content[:length])
        assert "episodes.csv' is corrupt" in rejection("play", run_directory, "--failures")


def test_resume_does_not_overwrite_a_user_file_named_like_the_episode_log(rejection):
    run_directory = shutil.copytree(RELEASED / "0.2.0-sweep/2_tqc_seed-1", Path("run"))
    (run_directory / "episodes.csv").write_text("user data")
    assert "which it did not write" in rejection("resume", run_directory, "train.total_steps=1e6")


def test_best_model_has_the_weights_of_the_best_validation():
    overrides = [
        "algorithm=ppo",
        "algorithm.final_learning_rate_share=1",
        "level=GoToObj",
        "level.max_steps=16",
        "train.callbacks=[custom_components.PolicyCollapseCallback]",
        "train.n_envs=8",
        "eval.every_steps=128",
        "curriculum.episodes_per_eval=16",
    ]
    result = run_short_training(*overrides, "train.total_steps=1024", "hydra.run.dir=run")
    validations = load_metrics("run")[:-1]
    best_validation = max(
        reversed(validations),
        key=lambda row: (row["validation/success_rate"], row["validation/GoToObj/mean_return"]),
    )
    best_step = best_validation["env_steps"]
    assert result["best"]["env_steps"] == best_step
    assert best_step < result["env_steps"]

    # This run stops one step into its next rollout, so it ends with the weights that were validated.
    run_short_training(*overrides, f"train.total_steps={best_step + 1}", "hydra.run.dir=shorter")
    assert load_parameter_vector("run/best").equal(load_parameter_vector("shorter"))

    resume_run("run", "trust=[custom_components]", "train.total_steps=1152")
    assert load_result("run")["best"] == result["best"]
    assert Path("run/earlier/000000001024/episodes.csv").exists()
    assert Path("run/earlier/000000001024/best/model.json").exists()
