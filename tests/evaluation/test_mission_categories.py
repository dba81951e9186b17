import pytest

from gridschool.evaluation.mission_categories import categorize_mission, count_successes_by_category


@pytest.mark.parametrize(
    ("mission", "expected"),
    [
        ("go to a red ball", "go to"),
        ("put the key next to a box on your left", "put, by place"),
        ("open a door and pick up the key", "2 clauses"),
        ("open a door after you go to a box and go to a key", "3 clauses, in order"),
        ("go fetch a red key", "go fetch a key/ball/box"),
    ],
)
def test_categorize_mission(mission, expected):
    assert categorize_mission(mission) == expected


def test_categories_beyond_limit_are_merged_into_other():
    missions = [f"task {index}" for index in range(30)]
    counts = count_successes_by_category(missions, successes=[1] * 29 + [0])
    assert len(counts) == 21
    assert counts["other"] == {"episodes": 10, "successes": 9}
