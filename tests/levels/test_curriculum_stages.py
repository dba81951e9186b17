import pytest

from gridschool import get_level
from gridschool.levels import Curriculum


def record_success(curriculum, **success_rates):
    return curriculum.record(success_rates, dict.fromkeys(success_rates, 10))


@pytest.fixture
def curriculum():
    return Curriculum([[get_level("GoToRedBall")], [get_level("GoToObj"), get_level("GoToLocal")]], 0.8)


def test_stage_completes_at_the_threshold(curriculum):
    assert not record_success(curriculum, GoToRedBall=0.79)
    assert curriculum.compute_episode_probabilities().tolist() == [1, 0, 0]
    assert record_success(curriculum, GoToRedBall=0.8)


def test_stage_requires_all_of_its_levels(curriculum):
    record_success(curriculum, GoToRedBall=1)
    assert not record_success(curriculum, GoToRedBall=1, GoToObj=1, GoToLocal=0.7)
    assert curriculum.stage == 2
    assert curriculum.bottleneck_level.name == "GoToLocal"
    assert record_success(curriculum, GoToRedBall=1, GoToObj=1, GoToLocal=0.9)


def test_finished_curriculum_stays_on_the_last_stage(curriculum):
    completions = [record_success(curriculum, GoToRedBall=1, GoToObj=1, GoToLocal=1) for _ in range(3)]
    assert completions == [True, True, False]
    assert curriculum.finished
    assert curriculum.stages_cleared == 2
    assert curriculum.stage == 2


def test_step_fractions_follow_the_failure_rates(curriculum):
    for _ in range(10):
        record_success(curriculum, GoToRedBall=1, GoToObj=1, GoToLocal=0.9)
    solved_fraction, _, unsolved_fraction = curriculum.compute_step_fractions()
    assert 0 < solved_fraction < unsolved_fraction / 4
    record_success(curriculum, GoToRedBall=0.5, GoToObj=1, GoToLocal=0.9)
    assert curriculum.compute_step_fractions().argmax() == 0


def test_episode_probability_is_inverse_to_episode_length(curriculum):
    mean_steps = {"GoToRedBall": 10, "GoToObj": 10, "GoToLocal": 40}
    for _ in range(20):
        curriculum.record(dict.fromkeys(mean_steps, 1), mean_steps)
    assert curriculum.compute_episode_probabilities() == pytest.approx([4 / 9, 4 / 9, 1 / 9], abs=1e-3)
