import re

import pytest
from synthetic_runs import get_summary_column, load_comparison, update_json, write_run

from gridschool.reports.conditions import build_conditions
from gridschool.reports.tables import format_significance


def get_significance_text():
    return "\n".join(format_significance(load_comparison()))


def get_insignificant_p_value():
    return float(re.search(r"Success: no clear winner between .*, p = (.*)\.", get_significance_text())[1])


def write_evaluation(name, level="A", success_rate=1.0, **training_arguments):
    directory = write_run(name, level=level, success_rate=success_rate)
    update_json(directory / "run.json", subject={"fingerprint": name, "part": None})
    write_run(f"{name}/trained_as", **training_arguments)
    return directory


def test_faster_group_wins_on_cost_only():
    for level in "AB":
        for seed in range(3):
            write_run(f"fast{level}{seed}", validations_to_target=1 + seed, level=level, seed=seed, algorithm="fast")
            write_run(f"slow{level}{seed}", validations_to_target=5 + seed, level=level, seed=seed, algorithm="slow")
    assert get_summary_column("setting") == ["fast", "fast", "slow", "slow"]
    assert get_summary_column("level") == ["A", "B", "A", "B"]
    assert get_summary_column("seeds") == ["3"] * 4
    assert get_summary_column("steps") == ["2000.0", "2000.0", "6000.0", "6000.0"]
    text = get_significance_text()
    assert "Seconds to target: fast (2.0) wins" in text
    assert "Success: no clear winner" in text


def test_single_seed_has_no_interval():
    write_run("a")
    assert get_summary_column("success_low") == [""]
    assert get_summary_column("steps_high") == [""]


def test_single_seed_has_no_winner():
    write_run("a", validations_to_target=1, algorithm="fast")
    write_run("b", validations_to_target=2, algorithm="slow")
    text = get_significance_text()
    assert "fast (1,000) is ahead of slow (2,000)" in text
    assert " wins" not in text


def test_winner_must_beat_every_other_group():
    success_rates = {"steady": [0.8] * 8, "second": [0.7] * 8, "erratic": [0, 0, 0, 0.1, 0.9, 0.9, 1, 1]}
    for name, rates in success_rates.items():
        for seed, rate in enumerate(rates):
            write_run(f"{name}{seed}", success_rate=rate, seed=seed, algorithm=name)
    assert "Success: no clear winner between steady (80.0%) and erratic" in get_significance_text()


def test_run_on_five_levels_is_one_sample():
    for seed, rate in enumerate([0.9, 0.8, 0.3, 0.2]):
        directory = write_run(str(seed), seed=seed, stages=[list("ABCDE")], group=seed // 2)
        update_json(directory / "result.json", levels={level: {"success_rate": rate} for level in "ABCDE"})
    assert get_insignificant_p_value() > 0.3


def test_model_in_five_evaluation_jobs_is_one_sample():
    for seed, rate in enumerate([0.9, 0.8, 0.3, 0.2]):
        for level in "ABCDE":
            write_evaluation(f"{seed}{level}", level, rate, seed=seed, group=seed // 2)
    assert set(get_summary_column("seeds")) == {"2"}
    assert get_insignificant_p_value() > 0.3


def test_evaluation_reports_its_masks_with_the_training_conditions():
    directory = write_evaluation("job")
    update_json(directory / "trained_as/result.json", action_masks=True, bonus="explore")
    assert get_summary_column("conditions") == ["sensor map, masks off, bonus explore"]


@pytest.mark.parametrize(
    ("result", "config", "expected"),
    [
        ({"sensor": None}, {"behavior.heuristic": "bot"}, "heuristic bot, masks off, no training"),
        ({"reward": "level", "action_masks": True}, {}, "sensor map, masks on, no shaping"),
        ({"reward": "clause", "bonus": "rnd"}, {}, "sensor map, masks off, shaped reward (clause), bonus rnd"),
        ({"teacher": "outputs/expert"}, {"teaching.weight": 0}, "sensor map, masks off, teacher expert"),
        (
            {"reward": "level", "teacher": "bot", "side_losses": True},
            {"teaching.weight": 0},
            "sensor map, masks off, no shaping, teacher bot with auxiliary losses but no distillation loss",
        ),
        (
            {"reward": "level", "memory": "gru"},
            {"memory.agenda": True, "memory.odometer": True},
            "sensor map, memory gru with agenda and odometer, masks off, no shaping",
        ),
    ],
)
def test_conditions_describe_the_result(result, config, expected):
    assert str(build_conditions({"sensor": "map"} | result, config, is_budget_extended=False)) == expected


def write_versioned_run(seed, torch_version="2.16", is_dirty=False):
    code = [{"name": "project", "commit": "ab" * 20, "dirty": is_dirty}]
    versions = {"gridschool": "1", "torch": torch_version}
    update_json(write_run(str(seed), seed=seed) / "run.json", versions=versions, code=code)


def test_different_versions_produce_a_warning():
    for seed, torch_version in enumerate(["2.16", "2.16", "2.17"]):
        write_versioned_run(seed, torch_version)
    assert "different versions: torch 2.16 (2 of 3), 2.17 (1 of 3)." in get_significance_text()


def test_unrecorded_version_produces_a_warning():
    write_versioned_run(seed=0)
    write_run("unversioned", seed=1)
    assert "gridschool 1 (1 of 2), before 0.6 (1 of 2)" in get_significance_text()


def test_uncommitted_changes_produce_a_warning():
    write_versioned_run(seed=0)
    write_versioned_run(seed=1, is_dirty=True)
    assert "1 of 2 runs were made with code that was not committed" in get_significance_text()
