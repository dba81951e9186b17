"""Dataset ids, formats, detection, hashes, and the content that custom levels produce."""

import json
import re
import shutil
import warnings
from pathlib import Path

import h5py
import minari
import numpy as np
import pygame
import pytest
from helpers import RELEASED, ROW, build_run_spec
from minari.dataset.minari_storage import MinariStorage
from tiny_runs import run_tiny_training

from gridschool.config.teacher_validation import get_teacher_kind
from gridschool.demonstrations.dataset import Dataset
from gridschool.demonstrations.replay_backend import ReplayBackend
from gridschool.levels import get_level

RELEASED_DATASET = RELEASED / "0.8.0/dataset"
RECORD_COMMAND = ["record", "bot", "--level", "GoToObj", "--episodes", 1, "--out"]


@pytest.fixture(autouse=True)
def set_dataset_root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))


def list_dataset_ids():
    with warnings.catch_warnings(action="error"):
        return list(minari.list_local_datasets())


def encode_missions(directory):
    return [episode.observations["mission"] for episode in minari.MinariDataset(f"{directory}/data")]


def convert_dataset(data_format):
    source = minari.MinariDataset(RELEASED_DATASET / "data").storage
    Path(data_format).mkdir()
    data_directory = Path(data_format, "data").absolute()
    storage = MinariStorage.new(data_directory, source.observation_space, source.action_space, None, data_format)
    storage.update_from_storage(source)
    return Path(data_format)


def test_nested_dataset_is_listed_under_its_path(cli):
    cli(*RECORD_COMMAND, "root/babyai/goto/bot-v2")
    assert list_dataset_ids() == ["babyai/goto/bot-v2"]
    assert minari.load_dataset("babyai/goto/bot-v2").spec.namespace == "babyai/goto"


@pytest.mark.parametrize(
    ("output_directory", "expected_id"),
    [
        ("root/demos", "demos-v0"),
        ("root", "dataset-v0"),
        ("root/my runs/bot 1.5-v3", "my_runs/bot_1_5-v3"),
        ("root/a/bot-v0", "a_/bot-v0"),
        ("root/data/bot-v0", "data_/bot-v0"),
        ("link/demos", "demos-v0"),
    ],
)
def test_unlistable_path_is_rejected_with_a_valid_suggestion(cli, rejection, output_directory, expected_id):
    Path("root").mkdir()
    Path("link").symlink_to("root")
    suggested_path = rejection(*RECORD_COMMAND, output_directory).split("--out ")[1]
    assert list(Path("root").iterdir()) == []
    cli(*RECORD_COMMAND, suggested_path)
    assert list_dataset_ids() == [expected_id]


def test_record_updates_the_id_of_a_moved_dataset(cli):
    shutil.copytree(RELEASED_DATASET, "root/babyai/moved-v1")
    cli(*RECORD_COMMAND, "root/babyai/moved-v1")
    assert list_dataset_ids() == ["babyai/moved-v1"]
    expected_hash = Dataset(RELEASED_DATASET).compute_content_hash()
    assert Dataset(Path("root/babyai/moved-v1")).compute_content_hash() == expected_hash


def test_any_name_outside_the_root_gets_a_valid_id(cli):
    cli(*RECORD_COMMAND, "my demos.1")
    assert minari.MinariDataset("my demos.1/data").spec.dataset_name == "my_demos_1"
    assert not Path("root").exists()


@pytest.mark.parametrize("data_format", ["arrow", "parquet"])
def test_pyarrow_formats_are_read_like_hdf5(data_format):
    level = get_level("GoToObj")
    dataset = Dataset(convert_dataset(data_format))
    np.testing.assert_equal(dataset.read(range(12), level), Dataset(RELEASED_DATASET).read(range(12), level))

    original_hash = dataset.compute_content_hash()
    shutil.copy(f"{data_format}/data/1/part-0.{data_format}", f"{data_format}/data/2")
    assert dataset.compute_content_hash() != original_hash


def test_arrow_dataset_is_cloned():
    teacher = convert_dataset("arrow")
    result = run_tiny_training("imitation", "level=GoToObj", f"train.teacher={teacher}")
    assert result["teacher"] == str(teacher.absolute())
    assert result["env_steps"] == 64


@pytest.mark.parametrize("file_name", ["metadata.json", "data/metadata.json"])
@pytest.mark.parametrize(
    "content", ['{"author": "user"}', "not JSON", None], ids=["object", "text", "dataset_metadata"]
)
def test_run_with_unrelated_metadata_file_is_a_model_teacher(file_name, content):
    run_directory = shutil.copytree(RELEASED / "0.3.0-ppo-map", Path("run"))
    (run_directory / "data").mkdir()
    (run_directory / file_name).write_text(content or (RELEASED_DATASET / "data/metadata.json").read_text())
    assert get_teacher_kind(build_run_spec("algorithm=imitation", "train.teacher=run")) == "model"


def test_unrelated_metadata_file_does_not_affect_recording_or_reading(cli):
    Path("demos").mkdir()
    Path("demos/metadata.json").write_text('{"author": "user"}')
    assert cli(*RECORD_COMMAND, "demos").returncode == 0
    assert len(Dataset(Path("demos"))) == 1
    assert Path("demos/metadata.json").read_text() == '{"author": "user"}'


@pytest.mark.parametrize("defect", ["truncated", "list", "negative_count", "no_metadata", "no_episodes"])
def test_corrupt_dataset_is_reported_as_a_dataset(rejection, defect):
    shutil.copytree(RELEASED_DATASET, "demos")
    metadata_file = Path("demos/data/metadata.json")
    contents = {
        "truncated": metadata_file.read_text()[:100],
        "list": "[]",
        "negative_count": json.dumps(json.loads(metadata_file.read_text()) | {"total_episodes": -1}),
    }
    if defect == "no_metadata":
        metadata_file.unlink()
    elif defect == "no_episodes":
        Path("demos/data/main_data.hdf5").unlink()
    else:
        metadata_file.write_text(contents[defect])
    assert "cannot be read as a Minari" in rejection("algorithm=imitation", "level=GoToObj", "train.teacher=demos")
    assert "Minari dataset" in rejection(*RECORD_COMMAND, "demos")


def test_content_hash_depends_only_on_episodes():
    original = Dataset(RELEASED_DATASET)
    directory = shutil.copytree(RELEASED_DATASET, Path("copy"))
    (directory / "data/notes.txt").write_text("user data")
    assert re.fullmatch("[0-9a-f]{64}", original.compute_content_hash())
    assert Dataset(directory).compute_content_hash() == original.compute_content_hash()

    with h5py.File(directory / "data/main_data.hdf5", "a") as file:
        file["episode_6/actions"][0] = 6
    assert Dataset(directory).size_summary == original.size_summary == "12 episodes of 64 steps"
    assert Dataset(directory).compute_content_hash() != original.compute_content_hash()


def test_mission_of_each_step_is_recorded_and_replayed(cli):
    level_name = "recording_levels:ChangingMission-v0"
    cli("record", "bot", "--level", level_name, "--episodes", 1, "--out", "demos")
    (missions,) = encode_missions("demos")
    assert [mission.split()[-1] for mission in missions] == [str(step) for step in range(len(missions))]

    backend = ReplayBackend(Dataset(Path("demos")), [get_level(level_name)], 1)
    for _ in range(2):
        backend.reset(ROW, ROW)
        replayed_missions = [backend.percepts.missions[0]]
        for _ in missions[1:]:
            backend.step(ROW, backend.next_actions)
            replayed_missions.append(backend.percepts.missions[0])
        assert replayed_missions == missions
    backend.close()


def test_level_state_persists_across_batches_and_commands(cli):
    for episode_count in (101, 104):
        arguments = ["--episodes", episode_count, "--workers", 2, "--out", "demos"]
        cli("record", "bot", "--level", "recording_levels:CountingGoTo-v0", *arguments)
    assert [missions[0] for missions in encode_missions("demos")] == [str(index) for index in range(104)]


def test_continued_keyboard_recording_restores_the_reset_count(cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    for episode_count in (1, 2):
        pygame.display.init()
        for key in (pygame.K_UP, pygame.K_RIGHT, pygame.K_UP, pygame.K_ESCAPE):
            pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
        arguments = ["--episodes", episode_count, "--out", "demos"]
        assert cli("record", "keyboard", "--level", "recording_levels:CountingEmpty-v0", *arguments).returncode == 0
        pygame.display.quit()
    assert [missions[0] for missions in encode_missions("demos")] == ["0", "1"]
