import signal
from pathlib import Path

import h5py
import minari
import numpy as np
import pygame
import pytest
from helpers import RELEASED, start_command


def read_seeds_and_actions(directory):
    dataset = minari.MinariDataset(Path(directory, "data"))
    seeds = [metadata["seed"] for metadata in dataset.storage.get_episode_metadata(range(len(dataset)))]
    return [(seed, episode.actions.tolist()) for seed, episode in zip(seeds, dataset, strict=True)]


def read_successes(directory):
    return [episode.rewards.sum() > 0 for episode in minari.MinariDataset(Path(directory, "data"))]


@pytest.mark.parametrize("teacher", ["BOT", RELEASED / "0.2.0-tqc_discrete-split"], ids=["bot", "run"])
def test_minari_dataset_replays_on_unwrapped_minigrid(cli, teacher, monkeypatch):
    assert cli("record", teacher, "--level", "GoToRedBall", "--episodes", "2e1", "--out", "all/red-v0").returncode == 0
    monkeypatch.setenv("MINARI_DATASETS_PATH", "all")
    dataset = minari.load_dataset("red-v0")
    env = dataset.recover_environment()
    assert len(dataset) == 20
    assert env.spec.id == "BabyAI-GoToRedBallGrey-v0"
    for (seed, actions), episode in zip(read_seeds_and_actions("all/red-v0"), dataset, strict=True):
        initial_observation, _ = env.reset(seed=seed)
        observations, rewards, terminations, *_ = zip(*map(env.step, actions), strict=True)
        for key, values in episode.observations.items():
            assert np.array_equal(values, [observation[key] for observation in (initial_observation, *observations)])
        assert episode.rewards == pytest.approx(rewards)
        assert episode.terminations.tolist() == list(terminations)
        assert rewards[-1] > 0


def test_terminated_recording_resumes_to_the_same_dataset(cli):
    record = ["record", "bot", "--level", "GoToObj"]
    first_shard = "interrupted/data/episodes_00000000.hdf5"
    process = start_command(*record, "--out", "interrupted", "--episodes", "1e5", "--workers", 2, until=first_shard)
    process.send_signal(signal.SIGTERM)
    output, _ = process.communicate()
    episode_count = len(minari.MinariDataset(Path("interrupted/data")))
    assert process.returncode == 128 + signal.SIGTERM
    assert episode_count > 0
    assert f"holds {episode_count} episodes" in output
    with h5py.File("interrupted/data/main_data.hdf5") as index_file:
        # Minari's own writer appends after the last entry.
        assert len(index_file) == episode_count

    for directory in ("interrupted", "uninterrupted"):
        cli(*record, "--out", directory, "--episodes", episode_count + 20, "--workers", 1)
    assert read_seeds_and_actions("interrupted") == read_seeds_and_actions("uninterrupted")


def test_failed_episodes_are_recorded_only_with_keep_failures(cli):
    # This model was not trained to pick objects up, so it often fails.
    record = ["record", RELEASED / "0.3.0-ppo-map", "--level", "PickupLoc", "--episodes", 30, "--workers", 1]
    assert "left out" in cli(*record, "--out", "successes").stdout
    assert read_successes("successes") == [True] * 30
    cli(*record, "--out", "all", "--keep-failures")
    assert not all(read_successes("all"))


def test_keyboard_episodes_are_recorded(cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame.display.init()
    for key in (pygame.K_UP, pygame.K_UP, pygame.K_RIGHT, pygame.K_UP, pygame.K_UP, pygame.K_ESCAPE):
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=key))
    process = cli("record", "keyboard", "--level", "Empty-5x5", "--episodes", 2, "--out", "keyboard")
    pygame.display.quit()
    assert process.returncode == 128 + signal.SIGINT
    assert [actions for _, actions in read_seeds_and_actions("keyboard")] == [[2, 2, 1, 2, 2]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bot --level DoorKey-5x5 --episodes 1", "only BabyAI levels"),
        ("bot --level GoToObj --episodes 0", "episodes=0"),
        ("bot --level GoToObj --episodes 1 --greedy", "would do nothing"),
        ("nobody --level GoToObj --episodes 1", "nobody"),
    ],
)
def test_invalid_input_is_rejected_before_anything_is_written(rejection, arguments, message):
    assert message in rejection("record", *arguments.split(), "--out", "outputs")


def test_dataset_of_another_level_is_not_extended(cli, rejection):
    cli("record", "bot", "--level", "GoToObj", "--episodes", 1, "--out", "dataset")
    assert "GoToObj" in rejection("record", "bot", "--level", "GoToLocal", "--episodes", 2, "--out", "dataset")
    assert len(read_seeds_and_actions("dataset")) == 1
