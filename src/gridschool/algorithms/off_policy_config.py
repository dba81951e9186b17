"""The configs of SAC and TQC. They are apart from the learners so that validating one does not import torch."""

from dataclasses import replace
from fractions import Fraction
from math import isclose
from typing import Annotated, Any, Self

from pydantic import Field

from gridschool.algorithms.config import (
    BatchSize,
    BufferSize,
    CatalogLearnerConfig,
    Precision,
    TrainingContext,
    UnusedKeys,
    check_first_update,
    check_sequence_fits_batch,
    count_minibatch_rows,
    fill_auto_fields,
)
from gridschool.networks.config import CriticCount, QuantileCount
from gridschool.utils.errors import InputError
from gridschool.utils.schema import AUTO, AutoOrNull, Count, Integer, NonNegative, Positive, UnitInterval, schema

# A number, or stable-baselines3's "auto" or "auto_<initial value>" for a learned coefficient.
EntropyCoefficient = NonNegative | Annotated[str, Field(pattern=r"^auto(_(0?\.\d*[1-9]\d*|[1-9]\d*\.?\d*))?$")]
# This bound recovers a fraction such as 1/3 from the float in `gradient_steps`.
_MAX_DENOMINATOR = 10**7


@schema
class OffPolicyConfig(CatalogLearnerConfig):
    """The config of an `OffPolicyLearner`."""

    critic_kind = "quantiles"

    n_critics: CriticCount
    batch_size: BatchSize
    buffer_size: Count
    learning_starts: Annotated[Integer, Field(ge=0)]
    n_steps: Annotated[Integer, Field(ge=1, le=100)]
    tau: Annotated[float, Field(gt=0, le=1)]
    replay_ratio: Positive
    train_freq: AutoOrNull[Count]
    gradient_steps: AutoOrNull[Positive]

    def get_constructor_kwargs(self) -> dict[str, Any]:
        kwargs = super().get_constructor_kwargs()
        del kwargs["replay_ratio"]
        kwargs["gradient_steps"] = Fraction(self.gradient_steps).limit_denominator(_MAX_DENOMINATOR)
        return kwargs

    def resolve(self, context: TrainingContext) -> tuple[Self, TrainingContext]:
        """`train_freq` counts vectorized steps, so a fixed default would let `n_envs` change the replay ratio."""
        config, context = super().resolve(context)
        updates_per_step = Fraction(str(self.replay_ratio)) * context.n_envs / self.batch_size
        requested_updates = 1 if self.gradient_steps is AUTO else self.gradient_steps
        config = fill_auto_fields(config, train_freq=max(1, round(requested_updates / updates_per_step)))
        updates_per_rollout = updates_per_step * config.train_freq
        config = fill_auto_fields(config, gradient_steps=float(updates_per_rollout))
        if isclose(config.gradient_steps, updates_per_rollout):
            return config, context

        if self.train_freq is AUTO:
            raise InputError(
                f"algorithm.gradient_steps={self.gradient_steps:g} cannot give algorithm.replay_ratio="
                f"{self.replay_ratio:g} with an integer train_freq. Leave it auto, or set algorithm.train_freq too."
            )
        replay_ratio = config.gradient_steps * config.batch_size / (config.train_freq * context.n_envs)
        return replace(config, replay_ratio=replay_ratio), context

    def validate(self, context: TrainingContext) -> None:
        n_envs = context.n_envs
        if context.sequence_length and self.buffer_size < context.sequence_length * n_envs:
            raise InputError(
                f"algorithm.buffer_size={self.buffer_size} must hold memory.sequence_length={context.sequence_length} "
                f"steps of all train.n_envs={n_envs} environments."
            )
        check_sequence_fits_batch(context, self.batch_size)
        if self.buffer_size < (self.n_steps + 1) * n_envs:
            raise InputError(
                f"algorithm.buffer_size={self.buffer_size} must hold more than algorithm.n_steps steps of all "
                f"train.n_envs={n_envs} environments."
            )
        rollout_size = self.train_freq * n_envs
        first_update_step = (self.learning_starts // rollout_size + 1) * rollout_size
        check_first_update(context, first_update_step, "algorithm.learning_starts or train.n_envs")

    def get_buffer_size(self, context: TrainingContext) -> BufferSize | None:
        return BufferSize(f"algorithm.buffer_size={self.buffer_size}", self.buffer_size)

    def get_row_counts(self, context: TrainingContext) -> tuple[int, ...]:
        return context.n_envs, count_minibatch_rows(context, self.batch_size)


@schema
class SacConfig(OffPolicyConfig):
    """`algorithm=sac`."""

    action_kind = "continuous"

    choice_gain: Positive
    ent_coef: EntropyCoefficient


@schema
class QuantileCriticConfig(OffPolicyConfig):
    """The keys that both forms of TQC have."""

    n_quantiles: QuantileCount
    top_quantiles_to_drop_per_net: Annotated[Integer, Field(ge=0)]
    huber_threshold: Positive
    return_knee: Annotated[float, Field(ge=1e-9)] | None
    precision: Precision

    def __post_init__(self) -> None:
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise ValueError(
                f"top_quantiles_to_drop_per_net={self.top_quantiles_to_drop_per_net} would drop all of "
                f"n_quantiles={self.n_quantiles}; it must be smaller"
            )

    def can_autocast(self) -> bool:
        return True


@schema
class TqcConfig(QuantileCriticConfig):
    """`algorithm=tqc`."""

    action_kind = "continuous"

    choice_gain: Positive
    ent_coef: EntropyCoefficient


@schema
class DiscreteTqcConfig(QuantileCriticConfig):
    """`algorithm=tqc_discrete`."""

    action_kind = "discrete"

    temperature: Positive
    shift_gain: Positive
    actor_loss_weight: UnitInterval

    def find_unused_keys(self, context: TrainingContext) -> UnusedKeys:
        yield from super().find_unused_keys(context)
        if not self.share_features_extractor:
            yield "algorithm.actor_loss_weight", "it weighs the actor's gradient in a shared encoder, and there is none"
