import pytest
import torch
from sb3_contrib.common.maskable.distributions import MaskableCategorical
from torch import nn

import gridschool
from gridschool.networks.catalog import TqcCatalog
from gridschool.networks.critics import stack_modules
from gridschool.networks.distributions import MaskedCategorical
from gridschool.networks.value_transform import ValueTransform


@pytest.mark.parametrize("knee", [None, 1e-4, 0.1])
def test_value_transform_is_monotonic_and_invertible(knee):
    transform = ValueTransform(knee)
    returns = torch.tensor([-1, -0.01, 0, 1e-3, 0.5, 1])
    values = transform.transform(returns)
    assert (values.diff() > 0).all()
    assert values[[2, 5]].tolist() == pytest.approx([0, 1])
    torch.testing.assert_close(transform.invert(values), returns)


def test_masked_categorical_matches_sb3_contrib():
    torch.manual_seed(0)
    logits = torch.randn(1, 7)
    action_mask = torch.tensor([[1, 1, 0, 1, 0, 0, 1]], dtype=torch.bool)
    expected = MaskableCategorical(logits=logits, masks=action_mask).probs
    torch.testing.assert_close(MaskedCategorical(logits, action_mask).log_probs().exp(), expected)
    counts = MaskedCategorical(logits.expand(20_000, -1), action_mask).sample().bincount(minlength=7)
    assert not counts[~action_mask[0]].any()
    torch.testing.assert_close(counts / 20_000, expected[0], atol=0.015, rtol=0)


def test_stacked_modules_match_the_individual_modules():
    modules = [nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.ELU(), nn.Linear(5, 2)) for _ in range(3)]
    inputs = torch.randn(3, 4, 3)
    expected = torch.stack([module(batch) for module, batch in zip(modules, inputs, strict=True)])
    torch.testing.assert_close(stack_modules(modules)(inputs), expected)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(("model_config", "shape"), [({}, (2, 3, 25)), ({"n_critics": 4, "n_quantiles": 9}, (4, 3, 9))])
def test_model_config_sets_the_critic_shape(shared, model_config, shape):
    env = gridschool.make_vec_env("GoToLocal", 3, actions="continuous")
    config = model_config | {"share_features_extractor": shared}
    network = TqcCatalog(env.observation_space, env.action_space, config, env.layout).build()
    observations = torch.from_numpy(env.reset())
    quantiles = network.critic(
        network.trunk(observations), network(observations)[0], network.get_action_mask(observations)
    )
    assert quantiles.shape == shape
    assert not torch.equal(quantiles[0], quantiles[1])
    encoders = [name for name in network.state_dict() if name.endswith("flat_projection.weight")]
    assert len(encoders) == (1 if shared else 1 + shape[0])
