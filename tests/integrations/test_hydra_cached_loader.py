from pathlib import Path

import pytest
from helpers import write_config
from hydra.errors import HydraException
from hypothesis import given, settings
from hypothesis import strategies as st
from omegaconf import OmegaConf

from gridschool.integrations.hydra.cached_loader import CachedLoader, get_builtin_loader

BUILTIN_URI = "pkg://gridschool.conf"
OVERRIDES = [
    "algorithm=ppo",
    "algorithm=sac",
    "hydra/launcher=basic",
    "hydra.job.name=other",
    "hydra.run.dir='a b'",
    "seed=3",
    "seed=4",
    "algorithm.learning_rate=1e-3",
    "algorithm.n_quantiles=5",
    "algorithm.net_arch=[8,8]",
    "train.callbacks=[{type:a.B}]",
    "train.total_steps=${seed}",
    "train={n_envs:2}",
    "+train.unknown=1",
    "~wandb.name",
    "wandb.name=null",
]


def describe_result(compose, overrides):
    try:
        return OmegaConf.to_container(compose("config", tuple(overrides)))
    except HydraException as error:
        return str(error)


@settings(max_examples=15)
@given(st.lists(st.sampled_from(OVERRIDES), max_size=4))
def test_cached_composition_equals_hydras(overrides):
    loader = get_builtin_loader((BUILTIN_URI,))
    assert describe_result(loader.compose, overrides) == describe_result(loader.compose_with_hydra, overrides)


def test_compositions_share_no_values(monkeypatch):
    loader = get_builtin_loader((BUILTIN_URI,))
    loader.compose("config", ["seed=1"]).train.n_envs = 1
    Path("other").mkdir()
    monkeypatch.chdir("other")
    config = loader.compose("config", [])
    assert config.seed == 0
    assert config.train.n_envs == 64
    assert config.hydra.runtime.cwd == str(Path.cwd())


@pytest.mark.parametrize("overrides", [["steps=7"], ["learner=ppo"]])
def test_aliases_apply(overrides):
    aliases = "hydra:\n  aliases: {steps: train.total_steps, learner: algorithm}\n"
    write_config("main.yaml", f"defaults: [config, _self_]\nsteps: 1\nlearner: none\n{aliases}")
    loader = CachedLoader([BUILTIN_URI, f"file://{Path('mine').absolute()}"])
    config = loader.compose("main", overrides)
    assert OmegaConf.to_container(config) == OmegaConf.to_container(loader.compose_with_hydra("main", tuple(overrides)))
