from dataclasses import FrozenInstanceError, replace

import pytest
from helpers import LEVEL_NAMES

from gridschool import get_level, get_levels_by_difficulty
from gridschool.levels import list_levels
from gridschool.worlds.registration import get_registered_gym_id

EXPECTED_FIELDS = {
    "name": LEVEL_NAMES,
    "difficulty": [0, 1, 2, 3, 3, 4, 5, 6, 7, 8],
    "max_steps": [64, 64, 64, 64, 64, 128, 128, 128, 256, 512],
    "expected_optimal_steps": [10, 12, 15, 14, 12, 25, 30, 20, 40, 80],
    "requires_interaction": [False] * 3 + [True] * 7,
    "num_objects": [1, 2, 4, 4, 1, 3, 6, 4, 8, 10],
    "involves_language_composition": [False] * 7 + [True] * 3,
    "gym_id": ["BabyAI-GoToRedBallGrey-v0", *(f"BabyAI-{name}-v0" for name in LEVEL_NAMES[1:])],
}


@pytest.mark.parametrize("field", EXPECTED_FIELDS)
def test_registry_has_the_documented_values(field):
    assert [getattr(level, field) for level in list_levels()] == EXPECTED_FIELDS[field]


def test_levels_are_immutable():
    with pytest.raises(FrozenInstanceError):
        list_levels()[0].difficulty = 1


def test_get_level_ignores_case():
    assert get_level("bOSSlevel").name == "BossLevel"


def test_levels_are_filtered_by_maximum_difficulty():
    assert [level.name for level in get_levels_by_difficulty(3)] == LEVEL_NAMES[:5]


def test_unknown_level_error_suggests_a_name():
    with pytest.raises(ValueError, match=r"Did you mean 'GoToLocal'\? Known: GoToRedBall, .*BossLevel"):
        get_level("GoToLocl")


def test_first_registered_id_is_used():
    level = get_level("GoToRedBall")
    assert level.candidate_gym_ids == ("BabyAI-GoToRedBallGrey-v0", "BabyAI-GoToRedBall-v0")
    assert get_registered_gym_id(level) == "BabyAI-GoToRedBallGrey-v0"
    assert get_registered_gym_id(replace(level, gym_id="Unregistered-v0")) == "BabyAI-GoToRedBall-v0"
