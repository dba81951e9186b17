from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import RELEASED
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gridschool import InputError
from gridschool.storage.checkpoint_codec import decode_state, encode_state
from gridschool.storage.checkpoints import STATE_FILE

LEAVES = st.none() | st.integers() | st.floats(allow_nan=False) | st.text() | st.booleans()
ARRAYS = arrays.arrays(st.sampled_from(["u1", "?", "i8", "f4"]), arrays.array_shapes(min_dims=0, min_side=0))
BINARY_ARRAYS = arrays.arrays("u1", arrays.array_shapes(), elements=st.integers(0, 1))
TREES = st.recursive(
    LEAVES | ARRAYS | BINARY_ARRAYS, lambda x: st.lists(x) | st.dictionaries(st.text("abc"), x), max_leaves=8
)


@given(TREES)
def test_decoding_inverts_encoding(tree):
    np.testing.assert_equal(decode_state(encode_state({"tree": tree}), Path())["tree"], tree, strict=True)


@given(st.data())
def test_changed_byte_never_gives_other_values(data):
    content = bytearray(encode_state({"weights": torch.arange(50.0)}))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        assert decode_state(bytes(content), Path())["weights"].tolist() == list(range(50))
    except InputError as error:
        assert "is corrupt" in str(error)


@pytest.mark.parametrize("file", sorted(RELEASED.rglob(STATE_FILE)), ids=lambda file: file.parents[2].name[:24])
def test_released_checkpoint_is_migrated(file):
    state = decode_state(file.read_bytes(), file)
    assert state["last_validation_step"] <= state["budget"]["env_steps"]
    assert not any("from_flags" in key for key in state["learner"]["modules"]["policy"])
