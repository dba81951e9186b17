import pytest
from envpool_comparison import compare_layouts, compare_rules, detect_hang, find_differences
from helpers import LEVEL_NAMES, MINIMAL_RUN_OVERRIDES, load_result, resume_run, run_short_training, simulate_killed_run

from gridschool import InputError, get_level, make_env, run
from gridschool.worlds import envpool as envpool_backend
from gridschool.worlds.envpool_levels import VERIFIED_GYM_IDS

LAYOUT_COUNT = 24
STEP_COUNT = 30
BLUE_BOX_LEVEL = "MiniGrid-ObstructedMaze-2Dlh-v0"


# A signal could not interrupt envpool if it hung.
@pytest.mark.timeout(120, method="thread")
@pytest.mark.parametrize("gym_id", VERIFIED_GYM_IDS)
def test_verified_level_matches_minigrid(gym_id):
    differences, _ = find_differences(gym_id, LAYOUT_COUNT, STEP_COUNT)
    assert differences == []


def test_builtin_levels_are_verified():
    assert {get_level(name).gym_id for name in LEVEL_NAMES} <= set(VERIFIED_GYM_IDS)


def test_rule_comparison_includes_successful_episodes():
    differences, success_count = compare_rules("BabyAI-PutNextLocal-v0", 100, use_bot=True)
    assert differences == []
    assert success_count > 3


@pytest.mark.parametrize(
    ("gym_id", "expected"),
    [
        ("MiniGrid-MultiRoom-N2-S4-v0", "a door is in a corner"),
        ("MiniGrid-MultiRoom-N6-v0", "a door is in a corner"),
        ("BabyAI-ActionObjDoor-v0", "('door', 'state', 2)"),
        (BLUE_BOX_LEVEL, "('box', 'blue')"),
    ],
)
def test_mismatched_level_is_detected_and_rejected(gym_id, expected):
    assert expected in "\n".join(compare_layouts(gym_id, LAYOUT_COUNT))
    with pytest.raises(InputError, match=r"envpool's build of .* Use world=minigrid"):
        run(f"level={gym_id} world=envpool")


def test_hanging_level_is_detected_and_rejected():
    assert detect_hang("BabyAI-SynthS5R2-v0", reset_count=10_000)
    with pytest.raises(InputError, match="is not verified"):
        make_env("BabyAI-SynthS5R2-v0", world="envpool")


def test_stored_run_on_an_unverified_level_resumes(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(envpool_backend, "VERIFIED_GYM_IDS", (BLUE_BOX_LEVEL,))
        result = run_short_training(
            *MINIMAL_RUN_OVERRIDES, f"level={BLUE_BOX_LEVEL}", "world=envpool", "checkpoint.every_steps=64"
        )
    killed = simulate_killed_run(result["run_dir"])
    resume_run(killed)
    assert load_result(killed)["status"] == "finished"
