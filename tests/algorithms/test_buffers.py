import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import NStepReplayBuffer

from gridschool.algorithms.replay_buffer import DeviceReplayBuffer


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 4), st.integers(0, 99))
def test_replayed_sequences_match_the_history(step_count, length, n_steps, seed):
    """The observation is the step's index, so each sample can be checked against the history."""
    rng = np.random.default_rng(seed)
    rewards = rng.random(step_count)
    dones = rng.random(step_count) < 0.3
    truncated = rng.random(step_count) < 0.5
    buffer = DeviceReplayBuffer(
        16, spaces.Box(0, 99, (1,)), spaces.Discrete(2), "cpu", length=length, state_size=1, n_steps=n_steps, gamma=0.5
    )
    for step in range(step_count):
        buffer.states[buffer.pos] = 0 if step == 0 or dones[step - 1] else step
        info = {"TimeLimit.truncated": dones[step] and truncated[step]}
        buffer.add(np.array([step]), np.array([step + 0.5]), np.array([0]), rewards[[step]], dones[[step]], [info])

    np.random.seed(seed)
    batch = buffer.sample(20)
    observations, states, episode_starts = batch.observations
    next_observations, previous_rows = batch.next_observations
    steps = observations.long().view(episode_starts.shape)
    assert (steps.diff(dim=0) == 1).all()
    assert episode_starts.tolist() == np.r_[True, dones][steps].reshape(episode_starts.shape).tolist()
    assert states[:, 0].equal((steps * ~episode_starts).flatten().float())
    for row, first in enumerate(steps.flatten().tolist()):
        last = first
        while not dones[last] and last < min(first + n_steps - 1, steps[-1, row % steps.shape[1]]):
            last += 1
        assert next_observations[row].item() == last + 0.5
        assert observations[previous_rows[row]].item() == last
        assert batch.rewards[row].item() == pytest.approx(np.polyval(rewards[first : last + 1][::-1], 0.5))
        assert batch.discounts[row] == 0.5 ** (last - first + 1)
        assert batch.dones[row] == (dones[last] and not truncated[last])


@given(st.integers(1, 30), st.integers(1, 4), st.integers(0, 99))
def test_feedforward_minibatch_matches_stable_baselines3(step_count, n_steps, seed):
    rng = np.random.default_rng(seed)
    arguments = (36, spaces.Box(0, 1, (2,)), spaces.Box(-1, 1, (3,)), "cpu", 3)
    reference = NStepReplayBuffer(*arguments, n_steps=n_steps, gamma=0.9)
    buffer = DeviceReplayBuffer(*arguments, length=1, state_size=0, n_steps=n_steps, gamma=0.9)
    for _ in range(step_count):
        dones = rng.random(3) < 0.3
        infos = [{"TimeLimit.truncated": done and rng.random() < 0.5} for done in dones]
        transition = (rng.random((3, 2)), rng.random((3, 2)), rng.random((3, 3)), rng.random(3), dones, infos)
        reference.add(*transition)
        buffer.add(*transition)
    minibatches = []
    for either_buffer in (buffer, reference):
        np.random.seed(seed)
        minibatches.append(either_buffer.sample(20))
    torch.testing.assert_close(*minibatches)
