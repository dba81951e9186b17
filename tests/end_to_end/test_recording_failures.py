"""A recording survives kills and write errors."""

import json
import shutil
from pathlib import Path

import h5py
import minari
import pytest
from fork_server import ForkedCommand
from helpers import RELEASED, limit_file_size

from gridschool.cli.main import main
from gridschool.demonstrations.dataset import Dataset
from gridschool.levels import get_level

RELEASED_DATASET = RELEASED / "0.8.0/dataset"
RECORD = ["record", "bot", "--level", "GoToObj", "--workers", "1"]
EPISODE_COUNT = 103

# Copies the output directory before each rename and removal, and before each `open` that truncates a visible file.
# These are the states that a kill can leave.
SNAPSHOT_SCRIPT = """
import shutil, sys
from pathlib import Path
from gridschool.cli.main import main

is_copying = False

def save_snapshot(event, arguments):
    global is_copying
    is_change = event in ("os.rename", "os.remove") or (event == "open" and arguments[1] == "w")
    if is_change and not is_copying and "recording" in Path(str(arguments[0])).parts and Path(arguments[0]).exists():
        is_copying = True
        shutil.copytree("recording", f"snapshots/{len(list(Path().glob('snapshots/*'))):02d}")
        is_copying = False

sys.addaudithook(save_snapshot)
main([*sys.argv[1:], "--out", "recording"])
"""


def read_episodes(directory):
    """Read every value of every episode with Minari's own reader."""
    dataset = minari.MinariDataset(Path(directory, "data"))
    episodes = []
    for attributes, episode in zip(dataset.storage.get_episode_metadata(range(len(dataset))), dataset, strict=True):
        observations = episode.observations
        arrays = [observations["image"], observations["direction"], episode.actions, episode.rewards]
        arrays += [episode.terminations, episode.truncations]
        episodes.append((attributes, observations["mission"], [(array.dtype, array.tobytes()) for array in arrays]))
    assert dataset.total_steps == sum(attributes["total_steps"] for attributes, *_ in episodes)
    return episodes


def read_files(directory):
    return {file.name: file.read_bytes() for file in Path(directory, "data").iterdir() if file.name != "metadata.json"}


@pytest.fixture(scope="module")
def uninterrupted_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uninterrupted")
    main([*RECORD, "--episodes", str(EPISODE_COUNT), "--out", str(directory)])
    return directory


@pytest.fixture(scope="module")
def expected_episodes(uninterrupted_dataset):
    return read_episodes(uninterrupted_dataset)


@pytest.mark.parametrize(("initial_count", "target_count"), [(0, 3), (12, EPISODE_COUNT)], ids=["create", "extend"])
def test_recording_survives_a_kill_before_each_file_operation(cli, expected_episodes, initial_count, target_count):
    if initial_count:
        shutil.copytree(RELEASED_DATASET, "recording")
    arguments = [*RECORD, "--episodes", str(target_count)]
    Path("save_snapshots.py").write_text(SNAPSHOT_SCRIPT)
    process = ForkedCommand(arguments, script="save_snapshots.py")
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert read_episodes("recording") == expected_episodes[:target_count]

    counts = [initial_count]
    snapshots = sorted(Path("snapshots").iterdir())
    # Snapshots that differ only in hidden staging files are the same state.
    distinct_snapshots = {tuple(map(Path.read_bytes, sorted(path.glob("data/[!.]*")))): path for path in snapshots}
    for snapshot in distinct_snapshots.values():
        episodes = read_episodes(snapshot) if (snapshot / "data").exists() else []
        assert episodes == expected_episodes[: len(episodes)]
        if episodes:
            dataset = Dataset(snapshot)
            assert dataset.read([len(dataset) - 1], get_level("GoToObj"))
        counts.append(len(episodes))
        assert cli(*arguments, "--out", snapshot).returncode == 0
        assert Dataset(snapshot).size_summary == Dataset(Path("recording")).size_summary
        assert read_files(snapshot) == read_files("recording")
    assert len(counts) > 4
    assert counts == sorted(counts)


@pytest.mark.parametrize(("initial_count", "byte_limit"), [(0, 1000), (12, 20_000), (12, 300_000)], ids=str)
def test_write_error_loses_no_episode(cli, uninterrupted_dataset, expected_episodes, initial_count, byte_limit):
    if initial_count:
        shutil.copytree(RELEASED_DATASET, "recording")
    arguments = [*RECORD, "--episodes", EPISODE_COUNT, "--out", "recording"]
    with limit_file_size(byte_limit):
        process = cli(*arguments)

    (message,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert "Cannot write to" in message
    assert "File too large" in message
    if initial_count or Path("recording/data").exists():
        assert read_episodes("recording") == expected_episodes[:initial_count]
    assert cli(*arguments).returncode == 0
    assert Dataset(Path("recording")).compute_content_hash() == Dataset(uninterrupted_dataset).compute_content_hash()


def test_episodes_missing_from_the_metadata_are_not_duplicated(cli, expected_episodes):
    shutil.copytree(RELEASED_DATASET, "recording")
    metadata_file = Path("recording/data/metadata.json")
    step_count = sum(int(attributes["total_steps"]) for attributes, *_ in expected_episodes[:7])
    metadata = json.loads(metadata_file.read_text()) | {"total_episodes": 7, "total_steps": step_count}
    metadata_file.write_text(json.dumps(metadata))
    assert cli(*RECORD, "--episodes", 15, "--out", "recording").returncode == 0
    assert read_episodes("recording") == expected_episodes[:15]


def test_corrupt_dataset_is_rejected_and_unchanged(rejection):
    shutil.copytree(RELEASED_DATASET, "recording")
    with h5py.File("recording/data/main_data.hdf5", "a") as file:
        del file["episode_5"]
    original_files = read_files("recording")
    assert "episode_5" in rejection(*RECORD, "--episodes", 15, "--out", "recording")
    assert read_files("recording") == original_files


def test_extension_does_not_rewrite_full_shards(cli, uninterrupted_dataset):
    shutil.copytree(uninterrupted_dataset, "recording")
    shard = Path("recording/data/episodes_00000000.hdf5")
    modification_time = shard.stat().st_mtime_ns
    cli(*RECORD, "--episodes", EPISODE_COUNT + 1, "--out", "recording")
    assert shard.stat().st_mtime_ns == modification_time


def test_extension_preserves_what_minari_added(cli):
    cli(*RECORD, "--episodes", 2, "--out", "recording")
    storage = minari.MinariDataset(Path("recording/data").absolute()).storage
    storage.update_from_storage(minari.MinariDataset(RELEASED_DATASET / "data").storage, [5])
    storage.update_episode_metadata([{"label": "good"}], [0])
    original_episodes = read_episodes("recording")
    cli(*RECORD, "--episodes", 4, "--out", "recording")
    episodes = read_episodes("recording")
    assert len(episodes) == 4
    assert episodes[:3] == original_episodes
