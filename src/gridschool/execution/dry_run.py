"""Builds a run's custom components once, so that one which cannot be built is rejected before any work."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from inspect import signature

import torch
from stable_baselines3.common.callbacks import BaseCallback

from gridschool.algorithms.network_policy import NetworkPolicy
from gridschool.config.run_config import CustomBonusConfig
from gridschool.config.run_spec import RunSpec
from gridschool.execution.assembly import build_bonus, build_curriculum, build_learner, build_teacher, make_eval_env
from gridschool.integrations.sb3.callbacks import UserCallbackList
from gridschool.integrations.sb3.policies import build_sb3_network
from gridschool.integrations.sb3.vec_env import AgentVecEnv
from gridschool.networks.catalog import Catalog
from gridschool.networks.config import Sb3PolicyConfig
from gridschool.utils.errors import InputError, format_exception
from gridschool.utils.plugins import PluginSpec, import_class
from gridschool.worlds import make_backend
from gridschool.worlds.custom_level_wrapper import preserve_global_rng


def check_custom_components(run_spec: RunSpec) -> None:
    """Raise `InputError` if a class that `run_spec` names cannot be built with its options."""
    with preserve_global_rng(), torch.random.fork_rng(devices=[]):
        if isinstance(run_spec.config.bonus, CustomBonusConfig):
            build_bonus(run_spec, 1)
        build_curriculum(run_spec)
        _check_callbacks(run_spec)
        # The machine that checks a job may lack the GPU of the one that runs it.
        cpu_spec = replace(run_spec, config=replace(run_spec.config, device="cpu"))
        if isinstance(run_spec.network, Sb3PolicyConfig):
            _check_sb3_learner(cpu_spec, run_spec.network)
        elif _overrides_builder(run_spec, "build_auxiliary_losses"):
            _check_auxiliary_losses(cpu_spec)
        elif _overrides_builder(run_spec, "build_memory"):
            with closing(_make_env(cpu_spec, 1)) as env:
                build_learner(cpu_spec, env, env.layout)


def _overrides_builder(run_spec: RunSpec, name: str) -> bool:
    return run_spec.catalog is not None and getattr(run_spec.catalog, name) is not getattr(Catalog, name)


def _check_callbacks(run_spec: RunSpec) -> None:
    specs = []
    for spec in run_spec.config.train.callbacks:
        callback_class = import_class(spec.type, BaseCallback)
        # wandb's callback can be built only inside a wandb run.
        if not any(base.__module__.partition(".")[0] == "wandb" for base in callback_class.__mro__):
            specs.append(spec)
        elif run_spec.config.wandb.mode == "disabled":
            raise InputError(f"{spec.type} in train.callbacks logs to wandb, and wandb.mode is disabled.")
        else:
            _check_signature(callback_class, spec)
    UserCallbackList(specs, partial(make_eval_env, run_spec)).close()


def _check_signature(cls: type, spec: PluginSpec) -> None:
    try:
        signature(cls).bind(**spec.options)
    except TypeError as error:
        raise InputError(f"{spec.type} cannot be built with the options {spec.options}: {error}.") from error


def _check_sb3_learner(run_spec: RunSpec, network: Sb3PolicyConfig) -> None:
    with closing(_make_env(run_spec, run_spec.config.train.n_envs)) as env:
        try:
            # A stored model is built from its metadata alone, which must therefore give the same network.
            build_learner(run_spec, env, env.layout).load_network(build_sb3_network(network, env.layout))
        except Exception as error:  # stable-baselines3 checks its arguments with many exception types.
            path = run_spec.learner.get_value("type")
            raise InputError(
                f"{path} cannot be built with its algorithm.options: {format_exception(error)}."
            ) from error


def _check_auxiliary_losses(run_spec: RunSpec) -> None:
    catalog = run_spec.learner.get_value("catalog")
    if not run_spec.learner.supports_auxiliary_losses:
        raise InputError(f"{catalog} builds auxiliary losses, which algorithm={run_spec.learner.name} does not train.")
    with closing(_make_env(run_spec, 1)) as env:
        teacher = build_teacher(run_spec, env.agent)
        policy = build_learner(run_spec, env, env.layout, teacher).model.policy
        assert isinstance(policy, NetworkPolicy)
        env.reset()
        available_targets = teacher.get_targets() if teacher else {}
    for term in policy.auxiliary_losses:
        for name in term.required_targets:
            if name not in available_targets:
                raise InputError(f"{type(term).__name__} needs the target '{name}', which train.teacher does not give.")


def _make_env(run_spec: RunSpec, n_envs: int) -> AgentVecEnv:
    return AgentVecEnv(make_backend("minigrid", run_spec.training_levels, n_envs), run_spec.behavior)
