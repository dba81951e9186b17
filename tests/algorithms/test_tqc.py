import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib import TQC
from sb3_contrib.common.utils import quantile_huber_loss as compute_reference_loss
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger

from gridschool.algorithms.quantile_loss import compute_pairwise_loss, compute_quantile_huber_loss, truncate_quantiles
from gridschool.algorithms.sac import Sac
from gridschool.algorithms.tqc import Tqc


def pair_tensors(reference, model, read):
    """Yield each tensor that `read` returns for the `reference` model, with the matching slice for `model`."""
    head = model.policy.network.actor.head
    for expected, actual in zip(reference.actor.latent_pi.parameters(), head[:-1].parameters(), strict=True):
        yield read(expected), read(actual)
    for name in ("weight", "bias"):
        mean, log_std = read(getattr(head[-1], name)).chunk(2)
        yield read(getattr(reference.actor.mu, name)), mean
        yield read(getattr(reference.actor.log_std, name)), log_std
    yield from pair_critic_tensors(reference.critic, model.critic, read)


def pair_critic_tensors(reference, model, read):
    for index, network in enumerate(reference.q_networks):
        for expected, actual in zip(network[::2], model.critics.heads[::2], strict=True):
            yield read(expected.weight), read(actual.weight)[index].T
            yield read(expected.bias), read(actual.bias)[index, 0]


@pytest.mark.parametrize("ent_coef", [0.2, "auto_0.5"])
@pytest.mark.parametrize("n_steps", [1, 3])
@pytest.mark.parametrize(
    ("reference_class", "learner_class", "quantiles"), [(TQC, Tqc, {"n_quantiles": 7}), (SAC, Sac, {})]
)
def test_update_matches_the_reference_class(ent_coef, n_steps, reference_class, learner_class, quantiles):
    def build_model(cls):
        policy_kwargs = {"net_arch": [32, 16], "n_critics": 3, **quantiles}
        env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))
        return cls(
            "MlpPolicy",
            env,
            ent_coef=ent_coef,
            n_steps=n_steps,
            learning_starts=999,
            policy_kwargs=policy_kwargs,
            seed=0,
        )

    reference = build_model(reference_class).learn(300)
    model = build_model(learner_class)
    model.replay_buffer = reference.replay_buffer
    for expected, actual in pair_tensors(reference, model, lambda weight: weight.data):
        actual.copy_(expected)
    for expected, actual in pair_critic_tensors(
        reference.critic_target, model.critic_target, lambda weight: weight.data
    ):
        actual.copy_(expected.add_(torch.randn_like(expected), alpha=0.1))

    # The reference actor's backward pass also adds to the critics' gradients, so they are read at the critics' step.
    gradients = {}
    for either_model in (reference, model):
        for optimizer in (either_model.actor.optimizer, either_model.critic.optimizer):
            weights = optimizer.param_groups[0]["params"]
            optimizer.register_step_pre_hook(
                lambda *_, weights=weights: gradients.update({weight: weight.grad.clone() for weight in weights})
            )
        either_model.set_logger(Logger(None, []))
        either_model.set_random_seed(1)
        either_model.train(gradient_steps=1, batch_size=64)

    for loss in ("train/critic_loss", "train/actor_loss"):
        assert model.logger.name_to_value[loss] == pytest.approx(reference.logger.name_to_value[loss], rel=1e-5)
    for expected, actual in pair_tensors(reference, model, gradients.__getitem__):
        assert expected.abs().max() > 0
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)
    for expected, actual in pair_critic_tensors(
        reference.critic_target, model.critic_target, lambda weight: weight.data
    ):
        torch.testing.assert_close(actual, expected)
    if ent_coef != 0.2:
        torch.testing.assert_close(model.log_ent_coef.grad, reference.log_ent_coef.grad)


@pytest.mark.parametrize("compute_loss", [compute_quantile_huber_loss, compute_pairwise_loss])
@given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 6), st.integers(1, 7), st.sampled_from([0.05, 1.0, 3.0]))
def test_quantile_loss_matches_sb3_contrib_at_any_threshold(
    compute_loss, n_critics, batch, n_quantiles, n_targets, threshold
):
    generator = torch.Generator().manual_seed(0)
    quantiles = torch.randn(n_critics, batch, n_quantiles, generator=generator, requires_grad=True)
    targets = torch.randn(batch, n_targets, generator=generator)
    actual = compute_loss(quantiles, targets, threshold)
    expected = threshold * compute_reference_loss(
        quantiles.transpose(0, 1) / threshold, targets[:, None] / threshold, sum_over_quantiles=False
    )
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, quantiles) for loss in (actual, expected)))


def test_truncation_drops_the_highest_pooled_quantiles():
    assert truncate_quantiles(torch.tensor([[[9.0, 8, 7]], [[3, 1, 2]]]), 1).tolist() == [[1, 2, 3, 7]]
