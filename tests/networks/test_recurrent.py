import torch
from hypothesis import given
from hypothesis import strategies as st

from gridschool.networks.recurrent import GruCore
from gridschool.worlds.base import LEFT, RIGHT


@given(st.integers(1, 6), st.integers(1, 4), st.integers(0, 99))
def test_unrolled_sequence_matches_torch_gru_cell(step_count, batch_size, seed):
    torch.manual_seed(seed)
    core = GruCore(5, 8, None)
    cell = torch.nn.GRUCell(5, 8)
    cell.weight_ih, cell.bias_ih = core.input_projection.parameters()
    cell.weight_hh, cell.bias_hh = core.hidden_projection.parameters()
    features = torch.randn(step_count, batch_size, 5)
    expected = torch.randn(batch_size, 8)
    episode_starts = torch.rand(step_count, batch_size) < 0.3

    _, states = core(features.flatten(0, 1), None, expected, episode_starts)
    for step, actual in enumerate(states.chunk(step_count)):
        expected = cell(features[step], expected * ~episode_starts[step, :, None])
        torch.testing.assert_close(actual, expected)


@given(st.lists(st.integers(0, 6), min_size=1, max_size=12))
def test_half_of_the_state_rotates_with_the_agent(actions):
    core = GruCore(1, 16, last_action_column=0)
    # With a saturated update gate, each unit keeps its value.
    torch.nn.init.constant_(core.input_projection.bias, 1e4)
    initial_state = torch.arange(16.0)[None]
    episode_starts = torch.zeros(len(actions), 1, dtype=torch.bool)

    _, states = core(torch.zeros(len(actions), 1), torch.eye(7)[actions], initial_state, episode_starts)
    turn_count = actions.count(LEFT) - actions.count(RIGHT)
    assert states[-1].tolist() == [*initial_state[0, :8].roll(2 * turn_count).tolist(), *range(8, 16)]
