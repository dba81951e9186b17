"""Opens the runs that release 0.9.0 stored, which have the full encoder."""

import shutil

import pytest
from helpers import RELEASED, list_job_directories, load_request, load_result, load_weights

import gridschool


@pytest.fixture(autouse=True)
def copy_stored_runs(tmp_path):
    shutil.copytree(RELEASED / "0.9.0", tmp_path, dirs_exist_ok=True)


def list_shapes(run_directory):
    return {name: tensor.shape for name, tensor in load_weights(run_directory).items()}


@pytest.mark.parametrize("name", ["tqc-bare", "sweep"])
def test_runs_resume_with_the_stored_network(cli, name):
    runs = list_job_directories(name) or [name]
    expected_shapes = list_shapes(runs[0])
    process = cli("resume", name, "train.total_steps=1280")
    assert process.stdout.count("Resuming after") == len(runs), process.stderr
    for run in runs:
        assert load_result(run)["env_steps"] == 1280
        assert load_request(run)["settings"]["algorithm"]["encoder"] == "full"
        assert list_shapes(run) == expected_shapes


def test_initial_model_supplies_the_size_of_the_network():
    overrides = "sensor=bare algorithm.attention_heads=1 algorithm.n_quantiles=5 train.total_steps=640 eval.episodes=1"
    run = gridschool.run([*overrides.split(), "train.init_from=tqc-bare", "wandb.mode=disabled"])["run_dir"]
    assert list_shapes(run) == list_shapes("tqc-bare")
