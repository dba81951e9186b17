import pytest

import gridschool
from gridschool import InputError


def test_level_error_names_the_missing_package():
    with pytest.raises(InputError, match=r"cannot be played.*imageio"):
        gridschool.make_env("MiniGrid-WFC-MazeSimple-v0")


@pytest.mark.parametrize(
    ("gym_id", "allow_done", "allow_opening_boxes"),
    [("MiniGrid-GoToDoor-5x5-v0", True, False), ("BabyAI-KeyInBox-v0", False, True)],
)
def test_model_masks_allow_the_actions_that_a_level_requires(stored_run, gym_id, allow_done, allow_opening_boxes):
    masks = gridschool.make_agent(gym_id, model=stored_run["run_dir"]).behavior.brain.masks
    assert masks.allow_done == allow_done
    assert masks.allow_opening_boxes == allow_opening_boxes
