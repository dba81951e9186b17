import numpy as np
import pytest
import torch
from helpers import RELEASED
from hypothesis import given
from hypothesis import strategies as st

import gridschool
from gridschool.babyai.clause_encoder import ClauseEncoder
from gridschool.babyai.config import INTEGRATOR_STATE_SIZE, TRACKER_STATE_SIZE, RecipeModelConfig
from gridschool.babyai.mission_parser import CLAUSE_SIZE
from gridschool.babyai.mission_sensor import encode_mission
from gridschool.babyai.pretraining import collect_mission_dataset, pretrain_clause_encoder
from gridschool.babyai.subgoal_tracker import SubgoalTracker
from gridschool.sensors.tokenizer import encode_words

MODEL = RELEASED / "taught/0.5.0-babyai_bare"
GRU_SIZE = 8


@pytest.fixture(scope="module")
def tracker():
    """A tracker whose termination logit is the first feature."""
    layout = gridschool.make_agent("GoToObj", 1, sensor="bare").body.layout
    config = RecipeModelConfig.from_kwargs(
        memory_size=GRU_SIZE, subgoal_tracker=True, clause_attention=False, path_integration=False
    )
    module = SubgoalTracker(layout, config)
    module.termination_head = torch.nn.Identity()
    return module


def list_active_clauses(tracker, clause_count, termination_probabilities):
    """Return the clause that the encoder is conditioned on after each step. Clause n has the verb n."""
    state = torch.zeros(1, GRU_SIZE + TRACKER_STATE_SIZE)
    for clause in range(clause_count):
        state[0, GRU_SIZE + clause * (CLAUSE_SIZE + 1)] = 1
    clauses = []
    for probability in termination_probabilities:
        state[:, GRU_SIZE:] = tracker.advance_state(state, torch.tensor([[probability]]).logit())
        query_input, _ = tracker(None, state)
        clauses.append(query_input[0, :CLAUSE_SIZE].argmax().item())
    return clauses


@given(clause_count=st.integers(1, 4), terminations=st.lists(st.sampled_from([0.0, 1.0]), max_size=12))
def test_tracker_cycles_through_the_clauses(tracker, clause_count, terminations):
    assert list_active_clauses(tracker, clause_count, terminations) == (np.cumsum(terminations) % clause_count).tolist()


def test_termination_probability_accumulates(tracker):
    assert list_active_clauses(tracker, 2, [0.3, 0.3]) == [0, 1]


def test_last_clause_uses_a_higher_threshold(tracker):
    assert list_active_clauses(tracker, 2, [1.0, 0.9, 0.9]) == [1, 1, 0]


def test_tracker_advances_after_a_missed_termination(tracker):
    assert list_active_clauses(tracker, 2, [0.0] * 400).index(1) == 346


def test_pretrained_clause_encoder_matches_the_parser():
    torch.manual_seed(0)
    encoder = ClauseEncoder()
    dataset = collect_mission_dataset([gridschool.get_level("PickupLoc")], "envpool", 0, 72)
    pretrain_clause_encoder(encoder, dataset, torch.Generator().manual_seed(0))
    for mission in ("pick up the red ball on your left", "pick up a key"):
        features = encoder(torch.tensor([list(encode_words(mission, 72))]))[0] > 0
        assert features.tolist() == list(encode_mission(mission))[: len(features)]


def test_trained_hidden_state_has_the_mission_and_the_position():
    env_count = 16
    agent = gridschool.make_agent("BossLevel", env_count, model=MODEL)
    agent.seed(0)
    agent.reset()
    envs = [agent.world.get_unwrapped_env(row) for row in range(env_count)]
    missions = list(agent.world.percepts.missions)
    initial_poses = [(np.array(env.agent_pos), env.dir_vec, env.right_vec) for env in envs]
    active_rows = set(range(env_count))
    for _ in range(60):
        # The hidden state is that of the decision, which precedes the step.
        positions = [env.agent_pos for env in envs]
        active_rows -= set(agent.step().done_rows.tolist())
        for row in active_rows:
            start, forward, right = initial_poses[row]
            state = agent.body.hidden_states[row]
            offset = positions[row] - start
            assert state[-TRACKER_STATE_SIZE - INTEGRATOR_STATE_SIZE :][:2].tolist() == [
                offset @ forward,
                offset @ right,
            ]
            assert (
                state[-TRACKER_STATE_SIZE:-2].tolist() == list(encode_mission(missions[row]))[: TRACKER_STATE_SIZE - 2]
            )
    assert active_rows
