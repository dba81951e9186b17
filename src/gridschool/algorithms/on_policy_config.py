"""The configs of PPO and imitation. They are apart from the learners so that validating one does not import torch."""

from typing import Any, NamedTuple, Self

from gridschool.algorithms.config import (
    DEFAULT_SEQUENCE_LENGTH,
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
from gridschool.utils.errors import InputError
from gridschool.utils.schema import AUTO, Auto, Count, NonNegative, Positive, UnitInterval, schema

# With a short budget, `n_envs` is halved until there are this many rollouts, each of this many minibatches.
_MIN_ROLLOUTS = 32
_MIN_MINIBATCHES = 4
_MIN_ENVS = 8


class RolloutDefaults(NamedTuple):
    """The values of `auto` keys before they are adapted to the budget and the sequence length."""

    n_envs: int
    n_steps: int
    batch_size: int
    ent_coef: float = 0.0
    gae_lambda: float = 0.8
    greedy_share: float = 0.0
    vf_coef: float = 2.0


_PPO_DEFAULTS = RolloutDefaults(n_envs=256, n_steps=16, batch_size=512, ent_coef=0.01)
# In short episodes, rewards come soon enough to learn from a few steps of each environment. Most of training then
# goes into the last greedy failures, which greedy environments expose and a high entropy helps to leave.
_PPO_SHORT_EPISODE_DEFAULTS = RolloutDefaults(
    n_envs=256, n_steps=4, batch_size=256, ent_coef=0.06, gae_lambda=0.6, greedy_share=0.25, vf_coef=6.0
)
# A recurrent update costs so much more than a step that smaller rollouts are faster overall.
_PPO_RECURRENT_DEFAULTS = RolloutDefaults(n_envs=64, n_steps=16, batch_size=512, ent_coef=0.03)


@schema
class OnPolicyConfig(CatalogLearnerConfig):
    """The config of an `OnPolicyLearner`."""

    action_kind = "discrete"
    critic_kind = "value"
    supports_teacher = True

    batch_size: Auto[BatchSize]
    n_steps: Auto[Count]
    n_epochs: Count
    max_grad_norm: Positive
    muon: bool
    overlap: bool
    precision: Precision

    def select_defaults(self, context: TrainingContext) -> RolloutDefaults:
        """Return the defaults that suit `context`."""
        raise NotImplementedError

    def select_architecture(self, context: TrainingContext) -> dict[str, Any]:
        return super().select_architecture(context) | {"net_arch": (64,)}

    def resolve(self, context: TrainingContext) -> tuple[Self, TrainingContext]:
        """The defaults ignore explicit values of the other rollout keys, so that sweeping one changes no other."""
        max_length = DEFAULT_SEQUENCE_LENGTH if self.n_steps is AUTO else self.n_steps
        context = fill_auto_fields(context, sequence_length=min(DEFAULT_SEQUENCE_LENGTH, max_length))
        sequence_length = context.sequence_length or 1

        defaults = self.select_defaults(context)
        n_steps = defaults.n_steps + -defaults.n_steps % sequence_length
        n_envs = _limit_env_count(defaults.n_envs, n_steps, context.expected_steps)
        batch_size = defaults.batch_size
        if n_envs < defaults.n_envs:
            batch_size = min(batch_size, n_steps * n_envs // _MIN_MINIBATCHES)
        context = fill_auto_fields(context, n_envs=n_envs)
        greedy_share = defaults.greedy_share if defaults.greedy_share * context.n_envs >= 1 else 0.0
        config = fill_auto_fields(
            self,
            n_steps=n_steps,
            ent_coef=defaults.ent_coef,
            gae_lambda=defaults.gae_lambda,
            greedy_share=greedy_share,
            vf_coef=defaults.vf_coef,
        )

        # A minibatch holds at least one sequence and at most one rollout, and the last needs two steps to be
        # normalized.
        rollout_size = config.n_steps * context.n_envs
        batch_size = max(min(batch_size, rollout_size), sequence_length, 2)
        while rollout_size > 1 and rollout_size % batch_size == 1:
            batch_size += 1
        config = fill_auto_fields(config, batch_size=batch_size)
        return super(OnPolicyConfig, config).resolve(context)

    def validate(self, context: TrainingContext) -> None:
        check_sequence_fits_batch(context, self.batch_size)
        if self.n_steps % (context.sequence_length or 1):
            raise InputError(
                f"A rollout is split into sequences, so algorithm.n_steps={self.n_steps} must be a multiple of "
                f"memory.sequence_length={context.sequence_length}. With algorithm.n_steps=auto it is."
            )
        rollout_size = self.n_steps * context.n_envs
        if rollout_size % self.batch_size == 1:
            raise InputError(
                f"algorithm.n_steps={self.n_steps} times train.n_envs={context.n_envs} leaves a last batch of one "
                "step, whose advantage cannot be normalized. Change either, or algorithm.batch_size."
            )
        check_first_update(context, rollout_size, "train.n_envs or algorithm.n_steps")

    def find_unused_keys(self, context: TrainingContext) -> UnusedKeys:
        yield from super().find_unused_keys(context)
        rollout_size = self.n_steps * context.n_envs
        if self.batch_size > rollout_size:
            reason = f"a rollout has only {rollout_size} steps, which is algorithm.n_steps times train.n_envs"
            yield "algorithm.batch_size", reason
        if self.precision == "bfloat16" and not self.can_autocast():
            yield "algorithm.precision", f"{self.name} uses bfloat16 only in a shared encoder"

    def can_autocast(self) -> bool:
        return self.share_features_extractor

    def get_buffer_size(self, context: TrainingContext) -> BufferSize | None:
        return BufferSize(f"algorithm.n_steps={self.n_steps}", self.n_steps * context.n_envs)

    def get_row_counts(self, context: TrainingContext) -> tuple[int, ...]:
        # The last minibatch has the rest of the rollout.
        return context.n_envs, count_minibatch_rows(context, self.batch_size), self.n_steps * context.n_envs

    def get_extra_thread_count(self) -> int:
        return int(self.overlap)


@schema
class PpoConfig(OnPolicyConfig):
    """`algorithm=ppo`."""

    gae_lambda: Auto[UnitInterval]
    clip_range: Positive
    ent_coef: Auto[NonNegative]
    vf_coef: Auto[NonNegative]
    greedy_share: Auto[UnitInterval]

    def select_defaults(self, context: TrainingContext) -> RolloutDefaults:
        if context.sequence_length is not None:
            return _PPO_RECURRENT_DEFAULTS
        if not context.has_teacher and context.has_short_episodes:
            return _PPO_SHORT_EPISODE_DEFAULTS
        return _PPO_DEFAULTS

    def find_unused_keys(self, context: TrainingContext) -> UnusedKeys:
        yield from super().find_unused_keys(context)
        if 0 < self.greedy_share * context.n_envs < 1:
            yield "algorithm.greedy_share", f"that is less than one of the {context.n_envs} environments"


@schema
class ImitationConfig(OnPolicyConfig):
    """`algorithm=imitation`."""

    uses_reward = False
    requires_teacher = True
    supports_demonstrations = True

    def select_defaults(self, context: TrainingContext) -> RolloutDefaults:
        return RolloutDefaults(n_envs=64, n_steps=16, batch_size=256)

    def find_unused_keys(self, context: TrainingContext) -> UnusedKeys:
        yield from super().find_unused_keys(context)
        for key in ("teaching.weight", "teaching.final_share", "algorithm.gamma", "train.reward", "bonus"):
            yield key, f"algorithm={self.name} learns from its teacher alone, with no reward"


def _limit_env_count(n_envs: int, n_steps: int, expected_steps: float | None) -> int:
    while expected_steps and expected_steps < _MIN_ROLLOUTS * n_steps * n_envs and n_envs // 2 >= _MIN_ENVS:
        n_envs //= 2
    return n_envs
