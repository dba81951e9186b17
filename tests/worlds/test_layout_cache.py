import os
from contextlib import closing
from functools import partial, wraps
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import limit_file_size
from minigrid.core import constants
from minigrid.core.world_object import Lava
from minigrid.envs.babyai import PickupLoc

from gridschool import get_level
from gridschool.worlds.compiled.backend import CompiledBackend
from gridschool.worlds.compiled.cache import LayoutCache, evict_files, get_cache_directory
from gridschool.worlds.seeds import MAX_RUN_SEED, get_first_training_seed

GYM_ID = "BabyAI-PickupLoc-v0"
# These seeds exceed 64 bits, and span two blocks.
SEEDS = range(get_first_training_seed(MAX_RUN_SEED) - 20, get_first_training_seed(MAX_RUN_SEED) + 20)


@pytest.fixture(autouse=True)
def use_empty_cache(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))


def read_layouts(gym_id=GYM_ID, time_limit=None, seeds=SEEDS):
    """Return comparable layouts from a new cache object, and the number of them that it generated."""
    cache = LayoutCache(gym_id, time_limit)
    layouts = []
    generated_count = 0
    for seed in seeds:
        episode, grid, objects, observation = cache.get_layout(seed)
        generated_count += cache.generator.np_random_seed == seed
        fields = [np.asarray(episode[name]).tolist() for name in episode.dtype.names]
        layouts.append(
            [fields, objects[grid].tolist(), *(np.asarray(value).tolist() for value in observation.values())]
        )
    cache.save_block()
    return layouts, generated_count


def test_stored_layouts_equal_generated_ones():
    layouts, generated_count = read_layouts()
    assert generated_count == len(SEEDS)
    assert read_layouts() == (layouts, 0)


def test_writers_of_one_block_keep_each_others_layouts():
    caches = [LayoutCache(GYM_ID, None) for _ in range(2)]
    for seed in range(100, 140):
        caches[seed % 2].get_layout(seed)
    for cache in caches:
        cache.save_block()
    assert read_layouts(seeds=range(100, 140))[1] == 0


def test_arguments_time_limit_and_module_attributes_are_part_of_the_key(monkeypatch):
    def read_room(direction, time_limit=None):
        spec = EnvSpec("Reregistered-v0", "minigrid.envs:EmptyEnv", kwargs={"agent_start_dir": direction})
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return read_layouts(spec.id, time_limit)

    results = [read_room(0), read_room(1), read_room(0, time_limit=5)]
    monkeypatch.setattr("minigrid.envs.empty.Goal", Lava)
    results.append(read_room(0))
    monkeypatch.setattr(constants, "COLOR_NAMES", ["red"])
    results.append(read_room(0))
    assert [generated_count for _, generated_count in results] == [len(SEEDS)] * 5


def test_key_is_the_same_after_use():
    cache = LayoutCache(GYM_ID, None)
    cache.get_layout(0)
    cache.generator.get_frame()
    assert cache.key is not None
    assert LayoutCache(GYM_ID, None).key == cache.key


def test_patched_generator_neither_reads_nor_writes_the_cache(monkeypatch):
    def list_missions():
        with closing(CompiledBackend([get_level(GYM_ID)], 40)) as backend:
            backend.reset(np.arange(40), np.zeros(40, int))
        assert backend.is_compiled.all()
        return backend.percepts.missions

    original = PickupLoc.gen_mission

    @wraps(original)
    def generate_without_keys(level):
        original(level)
        while level.instrs.desc.type == "key":
            level.instrs = level.rand_instr(["pickup"], ["action"])

    for _ in range(2):
        with monkeypatch.context() as patch:
            patch.setattr(PickupLoc, "gen_mission", generate_without_keys)
            assert not any("key" in mission for mission in list_missions())
        assert any("key" in mission for mission in list_missions())


def test_patch_after_the_first_layout_prevents_the_write(monkeypatch):
    cache = LayoutCache(GYM_ID, None)
    for seed in range(20):
        cache.get_layout(seed)
    monkeypatch.setattr("minigrid.core.roomgrid.Ball", partial(Lava))
    cache.save_block()
    assert not get_cache_directory().exists()


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:-99],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
        lambda _: b"",
        lambda data: data.replace(b"images.npy", b"other.npy_"),
    ],
    ids=["truncated", "bit_flip", "empty", "other_name"],
)
def test_corrupt_file_is_replaced(corrupt):
    layouts, _ = read_layouts()
    for file in get_cache_directory().iterdir():
        file.write_bytes(corrupt(file.read_bytes()))
    assert read_layouts() == (layouts, len(SEEDS))
    assert read_layouts() == (layouts, 0)


def test_full_disk_leaves_no_file():
    with limit_file_size(100):
        layouts, _ = read_layouts()
    assert not list(get_cache_directory().iterdir())
    assert read_layouts() == (layouts, len(SEEDS))


def test_cache_directory_need_not_be_writable():
    Path("cache").touch()
    assert read_layouts() == read_layouts()


def test_eviction_keeps_the_most_recently_read_files():
    read_layouts()
    read_layouts(seeds=range(100, 120))
    files = list(get_cache_directory().iterdir())
    for file in files:
        os.utime(file, (0, 0))
    read_layouts()
    evict_files(get_cache_directory(), max_bytes=sum(file.stat().st_size for file in files) - 1)
    assert read_layouts()[1] == 0
    assert read_layouts(seeds=range(100, 120))[1] == 20
