import json
import shutil
from pathlib import Path

import pytest
from helpers import RELEASED
from synthetic_runs import get_summary_column, get_summary_rows, load_comparison, update_json, write_run

from gridschool.reports.tables import format_summary


def write_plugin_run(name, seed=0, sampler=None, callbacks=()):
    request_file = write_run(name, seed=seed, algorithm="ppo") / "run.json"
    config = json.loads(request_file.read_text())["settings"]
    config["curriculum"]["type"] = sampler
    config["train"] = {"callbacks": callbacks}
    update_json(request_file, settings=config)


def test_label_omits_keys_that_the_algorithm_determines():
    write_run("a", algorithm="fast", rate=1)
    write_run("b", algorithm="slow", rate=2)
    assert get_summary_column("setting") == ["fast", "slow"]


def test_label_includes_a_key_that_only_some_runs_have():
    write_run("a")
    write_run("b", extra=5.0)
    assert get_summary_column("setting") == ["default", "extra=5"]


def test_label_includes_all_keys_that_vary_together():
    write_run("a", algorithm="ppo", learning_rate=1, clip_range=0.2)
    write_run("b", algorithm="ppo", learning_rate=2, clip_range=0.3)
    write_run("c", algorithm="tqc", learning_rate=0.002, n_critics=2, tau=0.5, overrides=["algorithm.tau=0.5"])
    labels = get_summary_column("setting")
    assert labels[1] == "ppo learning_rate=2 clip_range=0.3"
    assert labels[2] == "tqc tau=0.5 learning_rate=0.002"


def test_derived_values_split_a_group_only_if_they_differ_on_one_level():
    short_episode_defaults = {"n_steps": 4, "batch_size": 256, "ent_coef": 0.03}
    long_episode_defaults = {"n_steps": 16, "batch_size": 512, "ent_coef": 0.01}
    write_run("short", level="A", algorithm="ppo", **short_episode_defaults)
    write_run("long", level="B", algorithm="ppo", **long_episode_defaults)
    write_run("other", level="A", algorithm="tqc", n_steps=3, batch_size=256)
    assert set(get_summary_column("setting")) == {"ppo", "tqc"}

    write_run("conflicting", level="A", algorithm="ppo", **long_episode_defaults)
    assert len({row["setting"] for row in get_summary_rows() if row["level"] == "A"}) == 3


def test_level_samplers_are_labeled_by_module_only_if_their_class_names_collide():
    for seed, sampler in enumerate(["a.Rule", "b.Rule", "b:Rule", "c.Weakest"]):
        write_plugin_run(str(seed), seed, sampler)
    assert get_summary_column("setting") == ["chooser=a.Rule", "chooser=b.Rule", "chooser=Weakest"]
    assert get_summary_column("seeds") == ["1", "2", "1"]


def test_callbacks_with_equal_truncated_labels_are_separate_groups():
    for seed in range(2):
        callback = {"type": "a.Logger", "options": {"note": "x" * 50 + str(seed) + "x" * 50}}
        write_plugin_run(str(seed), seed, callbacks=[callback])
    assert get_summary_column("seeds") == ["1", "1"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("missing", "y", "no setting's label contains 'missing'"),
        ("default", "chooser=Weakest", "produces the label 'chooser=Weakest'"),
        ("default", "", "produces the label ''"),
    ],
)
def test_invalid_rename_is_rejected(old, new, message, rejection):
    write_plugin_run("a")
    write_plugin_run("b", sampler="custom.Weakest")
    assert message in rejection("report", "runs", "--rename", old, new)


def test_nested_and_symlinked_runs_count_once():
    write_run("outer", seed=1)
    write_run("outer/inner", seed=2)
    write_run("outer/earlier/000000000001", seed=3)
    write_run("linked", seed=4).rename("elsewhere")
    Path("runs/linked").symlink_to(Path("elsewhere").absolute())
    Path("runs/loop").symlink_to(Path("runs").absolute())
    assert get_summary_column("seeds") == ["3"]


def test_copied_directory_counts_once():
    shutil.copytree(write_run("original"), "runs/copy")
    assert "1 copied" in format_summary(load_comparison())
    assert get_summary_column("seeds") == ["1"]


def test_copies_of_a_run_without_id_or_config_count_once():
    for name in "ab":
        shutil.copytree(RELEASED / "0.1.0-ppo-view", f"runs/{name}", ignore=shutil.ignore_patterns(".hydra"))
    assert get_summary_column("seeds") == ["1"]


def test_runs_are_counted_by_status():
    write_run("reached", validations_to_target=2, seed=0)
    write_run("unreached_1", validations_to_target=99, seed=1)
    write_run("unreached_2", validations_to_target=99, seed=2)
    write_run("failed", validations_to_target=1, status="failed", seed=3)
    with (write_run("killed", status="running", seed=4) / "metrics.jsonl").open("a") as file:
        file.write('{"env_st')
    (write_run("waiting", seed=5) / "result.json").unlink()
    (write_run("corrupt", seed=6) / "result.json").write_text("{")

    (row,) = get_summary_rows()
    assert row["seeds"] == "3"
    assert row["reached"] == "1"
    assert row["failed"] == "1"
    assert row["unfinished"] == "2"
    assert row["steps"] == "inf"
    assert "1 unreadable" in format_summary(load_comparison())
