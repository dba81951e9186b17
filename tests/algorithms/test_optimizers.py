from copy import deepcopy

import torch
from torch import nn

from gridschool.algorithms.optimizers import FusedAdam, MuonAdam
from gridschool.networks.optimizer_groups import declare_optimizer_group, select_muon_parameters


def test_fused_adam_matches_torch_adam_across_state_reloads():
    torch.manual_seed(0)
    layer = nn.Linear(5, 3)
    reference_layer = deepcopy(layer)
    optimizers = {
        layer: FusedAdam(layer.parameters(), 0.01),
        reference_layer: torch.optim.Adam(reference_layer.parameters(), 0.01),
    }
    for inputs in torch.randn(6, 4, 5):
        for module, optimizer in optimizers.items():
            optimizer.zero_grad()
            module(inputs).square().sum().backward()
            optimizer.step()
        state = optimizers[layer].state_dict()
        # The stored learning rate replaces this one.
        optimizers[layer] = FusedAdam(layer.parameters(), 0.5)
        optimizers[layer].load_state_dict(state)
    torch.testing.assert_close(layer.state_dict(), reference_layer.state_dict())


def train_layer(build_optimizers):
    torch.manual_seed(0)
    layer = nn.Linear(8, 24)
    optimizers = build_optimizers(layer)
    for _ in range(4):
        layer.weight.grad = torch.randn(24, 8)
        layer.bias.grad = torch.randn(24)
        for optimizer in optimizers:
            optimizer.step()
    return layer.state_dict()


def test_muon_adam_matches_torch_muon_and_adam():
    actual = train_layer(lambda layer: [MuonAdam(layer.parameters(), [layer.weight], 0.01, 1e-8, bfloat16=False)])
    expected = train_layer(
        lambda layer: [
            torch.optim.Muon([layer.weight], 0.06, weight_decay=0, momentum=0.9),
            torch.optim.Adam([layer.bias], 0.01),
        ]
    )
    # torch's Muon rounds to bfloat16.
    torch.testing.assert_close(actual, expected, atol=0.005, rtol=0)


def test_declared_groups_decide_which_matrices_muon_trains():
    network = nn.ModuleDict(
        {
            "declared_muon": declare_optimizer_group(nn.Sequential(nn.Linear(4, 4)), "muon"),
            "declared_adam": declare_optimizer_group(nn.Linear(64, 64), "adam"),
            "large": nn.Linear(64, 64),
            "small": nn.Linear(64, 4),
        }
    )
    names = {parameter: name for name, parameter in network.named_parameters()}

    def select_names(include_undeclared):
        return [names[parameter] for parameter in select_muon_parameters(network, include_undeclared)]

    assert select_names(False) == ["declared_muon.0.weight"]
    assert select_names(True) == ["declared_muon.0.weight", "large.weight"]
