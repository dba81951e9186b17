"""Builds the components that a run trains with. The BabyAI recipe is connected to the generic code here."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule, set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from gridschool.agents.agent import Agent
from gridschool.agents.body import Body
from gridschool.algorithms.metrics import InMemoryWriter
from gridschool.algorithms.network_policy import AuxiliaryLossFactory
from gridschool.algorithms.teacher import FeaturePredictionLoss, Teacher
from gridschool.babyai.auxiliary_losses import ClauseAttentionLoss, SubgoalTrackerLoss
from gridschool.babyai.auxiliary_targets import RoutesAnnotator, compute_route_features
from gridschool.babyai.config import RecipeModelConfig
from gridschool.babyai.pretraining import collect_mission_dataset
from gridschool.babyai.rewards import ClauseReward, SubgoalReward
from gridschool.babyai.routes.sensor import RoutesSensor
from gridschool.config.run_config import CustomBonusConfig, NoveltyBonusConfig, Reward
from gridschool.config.run_spec import RunSpec
from gridschool.config.teacher_validation import get_teacher_kind, open_demonstrations
from gridschool.demonstrations.replay_backend import ReplayBackend
from gridschool.inference.sensor_config import BareSensorConfig
from gridschool.integrations.sb3.adapter import BuiltInLearner, Sb3Learner, add_external_progress, has_separate_steps
from gridschool.integrations.sb3.callbacks import UserCallbackList
from gridschool.integrations.sb3.policies import get_policy_kwargs
from gridschool.integrations.sb3.vec_env import AgentVecEnv
from gridschool.levels import Curriculum, LevelChooser
from gridschool.networks.config import Sb3PolicyConfig
from gridschool.sensors.layout import Layout
from gridschool.training.bonus import Bonus, BonusReward
from gridschool.training.components import TrainingComponents
from gridschool.training.episodic_novelty import EpisodicNoveltyBonus
from gridschool.training.rewards import SuccessReward
from gridschool.training.teachers import BotTeacher, ModelTeacher, RecordedTeacher
from gridschool.utils.errors import InputError
from gridschool.utils.plugins import PluginSpec
from gridschool.utils.profiler import Profiler
from gridschool.worlds import EnvBackend, make_backend
from gridschool.worlds.minigrid import MiniGridBackend
from gridschool.worlds.seeds import FIRST_VALIDATION_SEED, get_first_training_seed


def build_components(run_spec: RunSpec, profiler: Profiler | None = None) -> TrainingComponents:
    """Build everything that `run_spec` trains with. `profiler` times the environment's steps."""
    config = run_spec.config
    # The user's components may draw weights when they are built.
    set_random_seed(config.seed)
    curriculum = build_curriculum(run_spec)
    callbacks = UserCallbackList(config.train.callbacks, partial(make_eval_env, run_spec))
    env = AgentVecEnv(_make_training_backend(run_spec), run_spec.behavior, profiler)
    teacher = build_teacher(run_spec, env.agent)
    teacher_body = teacher.body if isinstance(teacher, ModelTeacher) else None

    wrapped_env = wrap_reward(env, config.train.reward, teacher_body)
    bonus = build_bonus(run_spec, env.num_envs)
    bonus_wrapper = None
    if bonus is not None:
        bonus_wrapper = BonusReward(wrapped_env, env.agent, bonus)
        wrapped_env = bonus_wrapper
    learner = build_learner(run_spec, wrapped_env, env.layout, teacher)
    return TrainingComponents(env, learner, curriculum, callbacks, bonus_wrapper, teacher_body)


def build_curriculum(run_spec: RunSpec) -> Curriculum:
    config = run_spec.config.curriculum
    sampler = None
    if config.type:
        sampler = PluginSpec(config.type, config.options).build(LevelChooser, run_spec.training_levels)
    return Curriculum(run_spec.training_stages, config.advance_threshold, sampler)


def make_eval_env(run_spec: RunSpec) -> AgentVecEnv:
    """Make the environment for a callback's own evaluations: the levels of `run_spec`, on validation seeds."""
    env = AgentVecEnv(make_backend(run_spec.config.world.name, run_spec.training_levels, 1), run_spec.behavior)
    env.set_first_episode_seed(FIRST_VALIDATION_SEED)
    return env


def build_bonus(run_spec: RunSpec, n_envs: int) -> Bonus | None:
    """Build the bonus of `run_spec` for `n_envs` environments, if it has one."""
    match config := run_spec.config.bonus:
        case NoveltyBonusConfig():
            options = asdict(config)
            del options["name"]
            return EpisodicNoveltyBonus(n_envs, **options)
        case CustomBonusConfig():
            bonus = PluginSpec(config.type, config.options).build(Bonus, n_envs)
            if type(bonus).reward is Bonus.reward and type(bonus).shape is Bonus.shape:
                raise InputError(f"{config.type} would do nothing: it defines neither `reward` nor `shape`.")
            return bonus
    return None


def wrap_reward(env: AgentVecEnv, reward: Reward, teacher_body: Body | None = None) -> VecEnv:
    """Return `env` with this `train.reward`. The `routes` sensor of the agent or of `teacher_body` tracks clauses."""
    if reward == "level":
        return env
    success_env = SuccessReward(env)
    if reward == "success":
        return success_env
    body = env.agent.body
    sensor = RoutesSensor.find_instance([*body.sensors, *(teacher_body.sensors if teacher_body else ())])
    assert sensor is not None
    if reward == "clause":
        return ClauseReward(success_env, sensor)
    return SubgoalReward(success_env, sensor, body.controls.actions)


def build_teacher(run_spec: RunSpec, student: Agent) -> Teacher | None:
    """Build the teacher of `run_spec`, if it has one, which follows the episodes of `student`."""
    backend = student.world
    kind = get_teacher_kind(run_spec)
    if isinstance(backend, ReplayBackend):
        return RecordedTeacher(backend)
    if kind == "bot" and isinstance(backend, MiniGridBackend):
        return BotTeacher(student, backend)
    if kind != "model":
        return None

    config = run_spec.config.teaching
    predicts_routes = _has_subgoal_tracker(run_spec)
    teacher = ModelTeacher(student, run_spec.teacher_behavior, bool(config.side_weight) and not predicts_routes)
    sensor = RoutesSensor.find_instance(teacher.body.sensors)
    if sensor is not None:
        teacher.annotators.append(RoutesAnnotator(sensor, config.far_share, replaces_features=predicts_routes))
    return teacher


def build_learner(run_spec: RunSpec, env: VecEnv, layout: Layout, teacher: Teacher | None = None) -> Sb3Learner:
    """Build the learner of `run_spec` on `env`, whose observations have `layout`, with its `teacher` if it has one."""
    config = run_spec.config
    algorithm = run_spec.learner
    network = run_spec.network
    kwargs = algorithm.get_constructor_kwargs()
    if isinstance(network, Sb3PolicyConfig):
        kwargs = _convert_sb3_options(kwargs, env)
        kwargs["policy_kwargs"] = get_policy_kwargs(network)
    else:
        kwargs["policy_kwargs"] = asdict(network) | {
            "catalog": run_spec.catalog,
            "layout": layout,
            "config_class": type(network),
            "extra_losses": _list_teacher_losses(run_spec, teacher),
        }
    if run_spec.training_context.sequence_length is not None:
        kwargs["sequence_length"] = run_spec.training_context.sequence_length
    if teacher is not None:
        kwargs["teacher"] = teacher
        if algorithm.uses_reward:
            kwargs["teacher_coef"] = _make_linear_schedule(config.teaching.weight, config.teaching.final_share)

    model_class = algorithm.get_learner_class()
    learner_class = BuiltInLearner if has_separate_steps(model_class) else Sb3Learner
    model = add_external_progress(model_class)(
        "MlpPolicy",
        env,
        learning_rate=_make_linear_schedule(algorithm.learning_rate, algorithm.final_learning_rate_share),
        gamma=algorithm.gamma,
        seed=config.seed,
        device=config.device,
        **kwargs,
    )
    model.set_logger(Logger(None, [InMemoryWriter()]))
    return learner_class(model, layout)


def _make_training_backend(run_spec: RunSpec) -> EnvBackend:
    n_envs = run_spec.config.train.n_envs
    if get_teacher_kind(run_spec) == "demonstrations":
        return ReplayBackend(open_demonstrations(run_spec), run_spec.training_levels, n_envs)
    return make_backend(run_spec.config.world.name, run_spec.training_levels, n_envs)


def _make_linear_schedule(initial_value: float, final_fraction: float) -> LinearSchedule:
    return LinearSchedule(initial_value, initial_value * final_fraction, end_fraction=1.0)


def _has_subgoal_tracker(run_spec: RunSpec) -> bool:
    network = run_spec.network
    return isinstance(network, RecipeModelConfig) and network.subgoal_tracker


def _list_teacher_losses(run_spec: RunSpec, teacher: Teacher | None) -> list[AuxiliaryLossFactory]:
    """Return the auxiliary losses that `teaching.side_weight` weighs."""
    config = run_spec.config
    coefficient = config.teaching.side_weight
    if not (coefficient and isinstance(teacher, ModelTeacher)):
        return []
    feature_count = len(teacher.body.layout.binary_feature_columns)
    sensor = RoutesSensor.find_instance(teacher.body.sensors)
    if sensor is not None and _has_subgoal_tracker(run_spec):
        feature_count = compute_route_features(sensor).shape[1]
    losses: list[AuxiliaryLossFactory] = [
        partial(FeaturePredictionLoss, feature_count=feature_count, coefficient=coefficient)
    ]

    if isinstance(run_spec.network, RecipeModelConfig):
        assert isinstance(config.sensor, BareSensorConfig)
        first_seed = get_first_training_seed(config.seed)
        missions = collect_mission_dataset(run_spec.levels, config.world.name, first_seed, config.sensor.max_words)
        loss_class = SubgoalTrackerLoss if _has_subgoal_tracker(run_spec) else ClauseAttentionLoss
        losses.append(partial(loss_class, missions=missions, coefficient=coefficient))
    return losses


def _convert_sb3_options(options: dict[str, Any], env: VecEnv) -> dict[str, Any]:
    """Convert the `options` that YAML cannot express to the types that stable-baselines3 expects."""
    kwargs = dict(options)
    for name, value in options.items():
        # A count that is written 1e5 is parsed as a float.
        if isinstance(value, float) and value.is_integer() and value > 1:
            kwargs[name] = int(value)
    noise_std = kwargs.get("action_noise")
    if noise_std:
        zeros = np.zeros(env.action_space.shape or ())
        kwargs["action_noise"] = NormalActionNoise(zeros, zeros + noise_std)
    return kwargs
