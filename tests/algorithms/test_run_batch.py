"""A run's weights do not depend on the batch that it trains in, and no update waits for the device."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import torch
from helpers import RELEASED, build_run_spec
from stable_baselines3.common.callbacks import CallbackList

from gridschool.algorithms.collector import collect_rollouts
from gridschool.algorithms.off_policy import OffPolicyLearner
from gridschool.algorithms.run_batch import RunBatch
from gridschool.config.batch_key import get_batch_key
from gridschool.execution.assembly import build_components, build_learner

COMMON = "train.n_envs=32 algorithm.batch_size=64 level.max_steps=6 algorithm.features_dim=27 algorithm.net_arch=[19]"
GRU = "memory=gru memory.size=11 memory.sequence_length=2"
OFF_POLICY_VARIANTS = (
    "algorithm.learning_starts=32",
    "algorithm.learning_starts=0 algorithm.learning_rate=0.01 algorithm.tau=0.5 level=PutNextLocal",
    "algorithm.learning_starts=64 algorithm.replay_ratio=1 algorithm.n_steps=1 algorithm.gamma=0.5 level=GoToObj",
)
ON_POLICY_VARIANTS = (
    "algorithm.n_steps=6",
    "algorithm.n_steps=6 algorithm.n_epochs=1 algorithm.max_grad_norm=0.1 level=PutNextLocal",
    "algorithm.n_steps=6 algorithm.learning_rate=0.01 level=GoToObj",
)
# For each algorithm, the overrides of three runs. They differ in level, mission length and scalar hyperparameters.
VARIANTS = {
    "ppo": (ON_POLICY_VARIANTS, "algorithm.clip_range=0.05 algorithm.ent_coef=0.1 algorithm.greedy_share=0.25"),
    "imitation": (ON_POLICY_VARIANTS, "algorithm.muon=true"),
    "tqc": (OFF_POLICY_VARIANTS, "algorithm.top_quantiles_to_drop_per_net=0 algorithm.return_knee=null"),
    "tqc_discrete": (OFF_POLICY_VARIANTS, "algorithm.temperature=0.1 algorithm.shift_gain=0.5"),
    "sac": (OFF_POLICY_VARIANTS, "algorithm.buffer_size=96"),
}
MAP_TEACHER = f"train.teacher={RELEASED / '0.3.0-ppo-map'}"
RECIPE = f"sensor=bare {GRU} teaching.side_weight=1 train.teacher={RELEASED / '0.1.0-tqc_discrete-routes'}"
CONFIGS = [
    ("ppo", "sensor=bare behavior.action_masks=false"),
    ("ppo", f"sensor=bare algorithm.encoder=full {GRU}"),
    ("ppo", f"sensor=routes bonus=explore algorithm.precision=bfloat16 {MAP_TEACHER}"),
    ("imitation", f"sensor=view {MAP_TEACHER} algorithm.share_features_extractor=false"),
    ("tqc", "algorithm.n_critics=3 algorithm.n_quantiles=7"),
    ("tqc", f"sensor=bare behavior.actuators=hybrid algorithm.ent_coef=auto {GRU}"),
    ("tqc_discrete", f"sensor=routes {GRU}"),
    ("tqc_discrete", "sensor=bare algorithm.share_features_extractor=false"),
    ("sac", "algorithm.activation_fn=gelu behavior.stack=2"),
]


def build_specs(algorithm, overrides):
    variants, last_overrides = VARIANTS[algorithm]
    variants = [*variants[:-1], f"{variants[-1]} {last_overrides}"]
    return [
        build_run_spec(*f"algorithm={algorithm} {COMMON} {overrides} {variant} seed={seed}".split())
        for seed, variant in enumerate(variants)
    ]


def collect(runs):
    rollouts = []
    for learner in runs:
        callback = CallbackList([])
        callback.init_callback(learner)
        rollouts.append(learner.start_rollout(callback))
    collect_rollouts(runs, rollouts)


def train_together(specs, rollout_count):
    with ExitStack() as stack:
        learners = [stack.enter_context(closing(build_components(spec))).learner for spec in specs]
        for learner in learners:
            learner.start()
        runs = RunBatch([learner.model for learner in learners])
        for _ in range(rollout_count):
            collect(runs)
            runs.learners[0].update_runs(runs).record()
    return runs.learners


@pytest.mark.parametrize(("algorithm", "overrides"), CONFIGS, ids=lambda value: value[:40])
def test_batched_weights_match_a_single_run(algorithm, overrides):
    specs = build_specs(algorithm, overrides)
    (batch_key,) = set(map(get_batch_key, specs))
    assert batch_key is not None
    rollout_count = 2 if algorithm in ("ppo", "imitation") else 4
    for spec, batched in zip(specs, train_together(specs, rollout_count), strict=True):
        (single_run,) = train_together([spec], rollout_count)
        assert batched._n_updates == single_run._n_updates > 0
        torch.testing.assert_close(batched.policy.state_dict(), single_run.policy.state_dict(), atol=0, rtol=0)
        assert batched.logger.name_to_value == pytest.approx(single_run.logger.name_to_value, abs=1e-6, nan_ok=True)


@pytest.fixture
def preserve_parameter_objects():
    """Make a move to the meta device keep the parameters that the optimizers hold, as a move to a GPU does."""
    torch.__future__.set_swap_module_params_on_conversion(True)
    yield
    torch.__future__.set_swap_module_params_on_conversion(False)


def copy_to_meta_device(spec):
    """Return the learner of `spec` on torch's meta device, with the experience that it has collected on the CPU."""
    with closing(build_components(spec)) as components:
        source = components.learner.model
        components.learner.start()
        for _ in range(3):
            collect(RunBatch([source]))
        meta_spec = replace(spec, config=replace(spec.config, device="meta"))
        model = build_learner(meta_spec, source.env, components.env.layout, getattr(source, "teacher", None)).model
    model.num_timesteps = source.num_timesteps
    if isinstance(model, OffPolicyLearner):
        buffer = source.replay_buffer
        for step in range(buffer.size()):
            arrays = (buffer.observations, buffer.next_observations, buffer.actions, buffer.rewards, buffer.dones)
            model.replay_buffer.add(*(array[step] for array in arrays), [{}] * buffer.n_envs)
    else:
        model.rollout_buffer.load_state_dict(source.rollout_buffer.state_dict())
    return model


@pytest.mark.usefixtures("preserve_parameter_objects")
@pytest.mark.parametrize(
    ("algorithm", "overrides", "run_count"),
    [
        *((*config, 1 + index % 2) for index, config in enumerate(CONFIGS)),
        ("ppo", f"{RECIPE} memory.agenda=true memory.odometer=true", 1),
        ("imitation", f"{RECIPE} memory.pointing=true", 1),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_update_never_reads_a_tensor_on_the_host(algorithm, overrides, run_count):
    """A meta tensor has no values, so `item`, `numpy`, a branch on it or a mix of devices raises."""
    specs = build_specs(algorithm, overrides.replace("bfloat16", "float32"))[:run_count]
    runs = RunBatch([copy_to_meta_device(spec) for spec in specs])
    metrics = runs.learners[0].update_runs(runs)
    for learner in runs:
        gradients = [parameter.grad for parameter in learner.policy.network.actor.parameters()]
        assert all(gradient.is_meta for gradient in gradients)
    with pytest.raises(NotImplementedError, match="meta"):
        metrics.record()
