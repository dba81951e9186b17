from collections import Counter, deque
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gridschool.storage.checkpoint_codec import decode_state, encode_state
from gridschool.utils.object_state import restore_attributes, serialize_attributes

KEYS = st.integers() | st.text(max_size=3) | st.binary(max_size=3) | st.tuples(st.integers(), st.booleans())
VALUES = st.recursive(
    KEYS | st.none() | st.floats(allow_nan=False) | st.sets(KEYS, max_size=3),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3),
    max_leaves=8,
)


def copy_attributes(source, target):
    """Restore the attributes of `source` into `target` by way of a checkpoint's bytes, and return `target`."""
    content = encode_state({"attributes": serialize_attributes(source)})
    restore_attributes(target, decode_state(content, Path())["attributes"])
    return target


def create_learner():
    network = torch.nn.Linear(2, 1)
    optimizer = torch.optim.Adam(network.parameters())
    return SimpleNamespace(network=network, optimizer=optimizer, offset=torch.randn(2), generator=torch.Generator())


def run_update(learner):
    learner.optimizer.zero_grad()
    loss = learner.network(learner.offset + torch.rand(2, generator=learner.generator)).square()
    loss.backward()
    learner.optimizer.step()
    return loss.item()


@given(VALUES, VALUES)
def test_value_is_restored_over_any_current_value(saved, current):
    assert copy_attributes(SimpleNamespace(value=saved), SimpleNamespace(value=current)).value == saved


def test_counter_keeps_its_type():
    counts = copy_attributes(SimpleNamespace(counts=Counter(a=2)), SimpleNamespace(counts=Counter(b=1))).counts
    assert isinstance(counts, Counter)
    assert counts == Counter(a=2)


def test_deque_keeps_its_maxlen():
    window = copy_attributes(SimpleNamespace(window=deque([1, 2], 2)), SimpleNamespace(window=deque(maxlen=2))).window
    assert window.maxlen == 2
    assert list(window) == [1, 2]


def test_function_attribute_is_not_replaced():
    assert copy_attributes(SimpleNamespace(act=5), SimpleNamespace(act=print)).act is print


def test_restored_learner_computes_the_same_losses():
    original = create_learner()
    run_update(original)
    restored = copy_attributes(original, create_learner())
    assert [run_update(restored) for _ in range(3)] == [run_update(original) for _ in range(3)]


def test_restoring_a_missing_network_raises():
    with pytest.raises(ValueError, match="must be built before training"):
        copy_attributes(create_learner(), SimpleNamespace(network=None))


def test_attribute_that_shadows_a_class_default_is_restored():
    class EpisodeCounter:
        count = 0
        history = ()

    original = EpisodeCounter()
    original.count += 3
    original.history += (1,)
    restored = copy_attributes(original, EpisodeCounter())
    assert restored.count == 3
    assert restored.history == (1,)
    assert EpisodeCounter.count == 0
