"""The base classes of algorithm configs, on which an algorithm declares its capabilities."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field

from gridschool.actuators import ActionKind
from gridschool.networks.config import (
    Activation,
    CriticKind,
    EncoderKind,
    GruConfig,
    HeadCount,
    ModelConfig,
    NoMemoryConfig,
    Sb3PolicyConfig,
    Width,
)
from gridschool.utils.errors import InputError
from gridschool.utils.schema import (
    AUTO,
    Auto,
    AutoOrNull,
    CaseInsensitive,
    Integer,
    Positive,
    UnitInterval,
    schema,
)

BatchSize = Annotated[Integer, Field(ge=2, le=2**16)]
Timeout = Annotated[float, Field(gt=0, le=1e6)]
Precision = Auto[Annotated[Literal["float32", "bfloat16"], CaseInsensitive]]
# Each item is a dotted key, and the reason why it would have no effect.
type UnusedKeys = Iterator[tuple[str, str]]

DEFAULT_N_ENVS = 64
# The keys whose `auto` follows the model in `train.init_from`, if there is one.
ARCHITECTURE_KEYS = ("encoder", "features_dim", "net_arch")
_MAX_SHORT_TIME_LIMIT = 64
DEFAULT_SEQUENCE_LENGTH = 16
# The horizon 1 / (1 - gamma) is this fraction of the longest time limit, within these bounds.
_HORIZON_FRACTION = 10 / 64
_MIN_HORIZON = 10
_MAX_HORIZON = 50


@dataclass(frozen=True)
class TrainingContext:
    """The values outside the `algorithm` group that an algorithm's derived defaults and checks depend on.

    Attributes:
        n_envs: `train.n_envs`, which may be `auto` until `LearnerConfig.resolve` has run.
        sequence_length: `memory.sequence_length`, which may be `auto` too. It is `None` for a feedforward policy.
        total_steps: `train.total_steps`.
        expected_steps: An estimate of the steps that the budget allows, if it counts steps or episodes.
        max_time_limit: The longest time limit among the training levels.
        has_teacher: Whether `train.teacher` is set.
    """

    n_envs: int
    sequence_length: int | None
    total_steps: int | None
    expected_steps: float | None
    max_time_limit: int
    has_teacher: bool

    @property
    def has_short_episodes(self) -> bool:
        """Whether the time limits are those of a single room, which smaller networks and rollouts learn faster."""
        return self.max_time_limit <= _MAX_SHORT_TIME_LIMIT


class BufferSize(NamedTuple):
    """How many transitions a learner stores, and the override that sets this number."""

    override: str
    transition_count: int


@schema
class AlgorithmConfig:
    """An option of the `algorithm` group. The class variables are its capabilities.

    Attributes:
        is_connected: Whether a trainer supplies the actions, in this process or another.
        uses_reward: Whether it learns from the reward.
        supports_action_masks: Whether its policy never selects an invalid action.
        supports_recurrence: Whether it can train `memory=gru`.
        supports_auxiliary_losses: Whether its update includes the catalog's auxiliary losses.
        supports_teacher: Whether it can learn from a teacher's targets on its own episodes.
        supports_demonstrations: Whether it can learn from recorded episodes.
        requires_teacher: Whether it cannot learn without `train.teacher`.
    """

    is_connected: ClassVar[bool] = True
    uses_reward: ClassVar[bool] = True
    supports_action_masks: ClassVar[bool] = True
    supports_recurrence: ClassVar[bool] = False
    supports_auxiliary_losses: ClassVar[bool] = False
    supports_teacher: ClassVar[bool] = False
    supports_demonstrations: ClassVar[bool] = False
    requires_teacher: ClassVar[bool] = False

    name: str

    def get_action_kind(self) -> ActionKind:
        """Return the kind of action that the policy outputs, which selects the actuator."""
        return "discrete"

    def can_autocast(self) -> bool:
        """Return whether `algorithm.precision=bfloat16` would change the computation."""
        return False

    def get_import_paths(self) -> list[str]:
        """Return the user's classes that this config names."""
        return []


@schema
class NoAlgorithmConfig(AlgorithmConfig):
    """`algorithm=none`: a model or a heuristic acts."""

    is_connected = False
    uses_reward = False


@schema
class MlAgentsConfig(AlgorithmConfig):
    """`algorithm=mlagents`."""

    host: Annotated[str, Field(pattern=r"^([\w.-]+|[\da-fA-F.]*:[\da-fA-F.]*:[\da-fA-F:.]*)$")]
    port: Annotated[Integer, Field(ge=1, le=65535)]
    actions: Annotated[ActionKind, CaseInsensitive]
    connect_seconds: Timeout
    answer_seconds: Timeout | None
    send_statistics: bool

    def get_action_kind(self) -> ActionKind:
        return self.actions


@schema
class LearnerConfig(AlgorithmConfig):
    """A stable-baselines3 model that trains in this process.

    Attributes:
        action_kind: The kind of action that the policy outputs.
        critic_kind: The kind of critic, which selects the default catalog.
    """

    action_kind: ClassVar[ActionKind]
    critic_kind: ClassVar[CriticKind]

    net_arch: Auto[tuple[Width, ...]]
    activation_fn: Activation
    learning_rate: Positive
    final_learning_rate_share: UnitInterval
    gamma: AutoOrNull[UnitInterval]

    def get_action_kind(self) -> ActionKind:
        return self.action_kind

    def get_critic_kind(self) -> CriticKind:
        return self.critic_kind

    def get_learner_class(self) -> Any:
        """Import and return the model's class."""
        return import_built_in_learner(self.name)

    def get_value(self, name: str, default: Any = None) -> Any:
        """Return the hyperparameter `name`, or `default` if this algorithm has none of that name."""
        return getattr(self, name, default)

    def build_network_config(self, memory: NoMemoryConfig | GruConfig) -> ModelConfig | Sb3PolicyConfig:
        """Build the config of the policy's network, with the recurrent core that `memory` describes."""
        raise NotImplementedError

    def get_constructor_kwargs(self) -> dict[str, Any]:
        """Return the learner's keyword arguments: each field that shapes neither the network nor the schedules."""
        excluded = {field.name for config in (CatalogLearnerConfig, ModelConfig) for field in fields(config)}
        kwargs = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in excluded}
        if "precision" in kwargs:
            kwargs["bfloat16"] = kwargs.pop("precision") == "bfloat16"
        return kwargs

    def resolve(self, context: TrainingContext) -> tuple[Self, TrainingContext]:
        """Return this config and `context` with each `auto` replaced. A subclass also fills its own fields."""
        horizon = min(max(_HORIZON_FRACTION * context.max_time_limit, _MIN_HORIZON), _MAX_HORIZON)
        context = fill_auto_fields(context, n_envs=DEFAULT_N_ENVS, sequence_length=DEFAULT_SEQUENCE_LENGTH)
        return fill_auto_fields(self, gamma=1 - 1 / horizon, **self.select_architecture(context)), context

    def select_architecture(self, context: TrainingContext) -> dict[str, Any]:
        """Return the values of `ARCHITECTURE_KEYS` for `context`. Small networks need more steps on large levels."""
        if context.has_short_episodes:
            return {"encoder": "lean", "features_dim": 64, "net_arch": (64,)}
        return {"encoder": "full", "features_dim": 128, "net_arch": (128,)}

    def validate(self, context: TrainingContext) -> None:
        """Raise `InputError` if the resolved config cannot train in `context`."""

    def find_unused_keys(self, context: TrainingContext) -> UnusedKeys:
        """Yield the keys that would have no effect in `context`."""
        if not self.net_arch:
            yield "algorithm.activation_fn", "algorithm.net_arch has no hidden layer"

    def get_buffer_size(self, context: TrainingContext) -> BufferSize | None:
        """Return the size of the replay or rollout buffer in `context`, if it is known."""
        return None

    def get_row_counts(self, context: TrainingContext) -> tuple[int, ...]:
        """Return the numbers of rows that a built-in learner gives its network at once in `context`."""
        raise NotImplementedError

    def get_extra_thread_count(self) -> int:
        """Return how many threads the learner keeps busy in addition to torch's."""
        return 0


@schema
class CatalogLearnerConfig(LearnerConfig):
    """A learner whose networks a catalog builds."""

    supports_recurrence = True
    supports_auxiliary_losses = True

    catalog: str | None
    encoder: Auto[EncoderKind]
    features_dim: Auto[Width]
    attention_heads: HeadCount
    share_features_extractor: bool

    def get_import_paths(self) -> list[str]:
        return [self.catalog] if self.catalog else []

    def build_network_config(self, memory: NoMemoryConfig | GruConfig) -> ModelConfig:
        names = [field.name for field in fields(ModelConfig) if not field.name.startswith("memory_")]
        # A value critic counts as one critic with one quantile.
        return memory.build_model_config({name: self.get_value(name, 1) for name in names})


def import_built_in_learner(name: str) -> Any:
    """Return the learner class that the module `name` of this package defines and registers, if there is one."""
    module_name = f"{__package__}.{name}"
    if not name.isidentifier() or find_spec(module_name) is None:
        return None
    for member in vars(import_module(module_name)).values():
        if isinstance(member, type) and member.__module__ == module_name and "config_class" in vars(member):
            return member
    return None


def check_sequence_fits_batch(context: TrainingContext, batch_size: int) -> None:
    """Raise `InputError` unless a minibatch of `batch_size` steps holds one sequence of `context`."""
    if batch_size < (context.sequence_length or 1):
        raise InputError(
            f"algorithm.batch_size={batch_size} must hold a sequence of memory.sequence_length="
            f"{context.sequence_length} steps."
        )


def count_minibatch_rows(context: TrainingContext, batch_size: int) -> int:
    """Return the number of steps in the complete sequences of `context` that fit in `batch_size`."""
    return batch_size - batch_size % (context.sequence_length or 1)


def check_first_update(context: TrainingContext, first_update_step: int, keys: str) -> None:
    """Raise `InputError` if the budget of `context` ends by `first_update_step`, which the named `keys` determine."""
    if context.total_steps is not None and context.total_steps <= first_update_step:
        raise InputError(
            f"train.total_steps={context.total_steps} would end the run untrained, since the first update follows step "
            f"{first_update_step:,}. Raise it, or lower {keys}."
        )


def fill_auto_fields[T](section: T, **values: Any) -> T:
    """Return a copy of the dataclass `section` in which each field of `values` that is `auto` has that value."""
    changes = {name: value for name, value in values.items() if getattr(section, name, None) is AUTO}
    return replace(section, **changes)  # type: ignore[type-var]
