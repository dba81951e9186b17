import gymnasium as gym
from helpers import run_short_training
from minigrid.utils.baby_ai_bot import BabyAIBot

from gridschool.worlds.seeds import FIRST_TEST_SEED


def count_bot_errors(gym_id, episode_count, max_steps):
    error_count = 0
    for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + episode_count):
        env = gym.make(gym_id, max_steps=max_steps).unwrapped
        env.reset(seed=seed)
        try:
            bot = BabyAIBot(env)
            done = False
            while not done:
                _, _, terminated, truncated, _ = env.step(bot.replan())
                done = terminated or truncated
        except Exception:
            error_count += 1
    return error_count


def test_result_counts_episodes_in_which_bot_raised():
    gym_id = "BabyAI-KeyInBox-v0"
    result = run_short_training(f"level={gym_id}", "level.max_steps=8", "behavior=heuristic", "eval.episodes=12")
    expected = count_bot_errors(gym_id, 12, max_steps=8)
    assert 0 < expected < 12
    assert result["levels"][gym_id]["heuristic_errors"] == expected


def test_heuristic_result_has_error_count_of_zero():
    result = run_short_training("level=GoToObj", "behavior=heuristic")
    assert result["levels"]["GoToObj"]["heuristic_errors"] == 0


def test_model_result_has_no_error_count(stored_run):
    result = run_short_training("behavior=inference", f"behavior.model={stored_run['run_dir']}")
    assert "heuristic_errors" not in result["levels"]["GoToLocal"]
