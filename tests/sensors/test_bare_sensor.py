import numpy as np
import pytest
import torch
from helpers import LEVEL_NAMES
from hypothesis import given
from hypothesis import strategies as st

import gridschool
from gridschool.networks.instruction_encoder import InstructionEncoder
from gridschool.sensors.tokenizer import VOCABULARY, encode_words
from gridschool.worlds.observation import N_COLORS, N_OBJECT_TYPES


def tokenize(*texts, max_words=12):
    return torch.tensor([list(encode_words(text, max_words)) for text in texts], dtype=torch.uint8)


@pytest.mark.parametrize("level", ["BossLevel", "MiniGrid-LockedRoom", "LavaCrossingS9N2"])
def test_bare_sensor_encodes_the_raw_observation(level):
    env = gridschool.make_vec_env(level, 4, seed=0, sensor="bare", action_masks=False)
    rng = np.random.default_rng(0)
    env.reset()
    for _ in range(60):
        actions = rng.integers(6, size=4)
        observations, _, dones, _ = env.step(actions)
        for row, done in enumerate(dones):
            fields = env.layout.split(observations[row])
            expected = env.agent.world.get_unwrapped_env(row).gen_obs()
            channels = np.split(fields["image"], [N_OBJECT_TYPES, N_OBJECT_TYPES + N_COLORS], axis=2)
            assert np.array_equal(np.stack([one_hot.argmax(2) for one_hot in channels], 2), expected["image"])
            assert np.flatnonzero(fields["compass"]).tolist() == [expected["direction"]]
            assert np.flatnonzero(fields["last_action"]).tolist() == ([] if done else [actions[row]])
            words = [VOCABULARY[token_id - 1] for token_id in fields["words"] if token_id]
            assert words == expected["mission"].replace(",", "").split()


def test_vocabulary_covers_babyai_missions():
    env = gridschool.make_vec_env(LEVEL_NAMES, 200, seed=0, sensor="bare")
    assert env.layout.split(env.reset())["words"].max() <= len(VOCABULARY)


@given(st.text(), st.integers(1, 9))
def test_arbitrary_text_gives_valid_tokens(text, max_words):
    token_ids = encode_words(text, max_words)
    assert len(token_ids) == max_words
    assert 0 not in token_ids.rstrip(b"\0")
    assert InstructionEncoder()(tokenize(text, max_words=max_words)).isfinite().all()


def test_tokenizer_ignores_case_and_punctuation():
    assert encode_words("Go to the ZEBRA!", 5) == encode_words("go to the zebra", 5)


def test_excess_words_affect_the_last_token():
    assert encode_words("go to the red ball", 3) != encode_words("go to the red key", 3)


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    return InstructionEncoder()


def test_instruction_encoding_depends_on_word_order(encoder):
    first, second = encoder(tokenize("put the red ball next to the blue key", "put the blue ball next to the red key"))
    assert (first - second).abs().max() > 1e-3


def test_batched_instruction_encoding_matches_single_rows(encoder):
    repeated = "put the red ball next to the blue key"
    tokens = tokenize(repeated, "put the blue ball next to the red key", "", "open a door", repeated)
    torch.testing.assert_close(encoder(tokens), torch.cat([encoder(row[None]) for row in tokens]))


def test_instruction_encoder_accepts_float_tokens(encoder):
    # The observation is float32 if any sensor outputs floats.
    tokens = tokenize("open a door", "")
    torch.testing.assert_close(encoder(tokens.float()), encoder(tokens))
