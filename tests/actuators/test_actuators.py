import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridschool.actuators import (
    ActionBuffers,
    ActionSegment,
    ActionSpec,
    ActuatorManager,
    DiscreteActionMask,
    VectorActuator,
)
from gridschool.utils.profiler import Profiler

specs = st.builds(ActionSpec, st.integers(0, 4), st.lists(st.integers(1, 5), max_size=4).map(tuple))


class Receiver:
    def __init__(self, spec, masked_actions=()):
        self.action_spec = spec
        self.masked_actions = masked_actions
        self.received = None

    def on_action_received(self, actions):
        self.received = (actions.continuous_actions.values.tolist(), actions.discrete_actions.values.tolist())

    def write_discrete_action_mask(self, mask):
        for branch, indices in enumerate(self.masked_actions):
            mask.write_mask(branch, indices)


class Provider(Receiver):
    def __init__(self, spec, value):
        super().__init__(spec)
        self.value = value

    def heuristic(self, actions_out):
        actions_out.discrete_actions[0] = self.value


def make_manager(*receivers, n_agents=1):
    actuators = [
        VectorActuator(receiver, receiver.action_spec, name=f"a{index}") for index, receiver in enumerate(receivers)
    ]
    return ActuatorManager(actuators, n_agents)


def test_continuous_action_counts_are_summed():
    assert make_manager(Receiver(ActionSpec(10)), Receiver(ActionSpec(2))).action_spec == ActionSpec(12)


def test_discrete_actions_are_split_by_actuator():
    first = Receiver(ActionSpec.make_discrete(1, 2, 3, 4))
    second = Receiver(ActionSpec.make_discrete(1, 1, 1))
    manager = make_manager(first, second)
    assert manager.action_spec.num_discrete_actions == 7
    assert manager.action_spec.sum_of_discrete_branch_sizes == 13
    manager.update_actions(ActionBuffers.from_discrete_actions(range(7)))
    manager.execute_actions()
    assert first.received[1] == [[0, 1, 2, 3]]
    assert second.received[1] == [[4, 5, 6]]


def test_hybrid_specs_combine():
    spec = ActionSpec.combine(ActionSpec(3, (3, 2, 1)), ActionSpec(1, (35, 122, 1, 3, 8, 3)))
    assert spec.num_continuous_actions == 4
    assert spec.num_discrete_actions == 9
    assert spec.num_actions == 13


def test_actuators_mask_with_local_branch_indices():
    manager = make_manager(
        Receiver(ActionSpec.make_discrete(1, 2, 3), [[], [0], [1, 2]]),
        Receiver(ActionSpec.make_discrete(3, 2, 1), [[0, 2], [1], []]),
    )
    bits = "".join(str(int(is_masked)) for is_masked in manager.write_action_mask().get_masked_actions()[0])
    assert bits == "0 10 011 101 01 0".replace(" ", "")


def test_mask_concatenates_its_branches():
    mask = DiscreteActionMask.create_unmasked([4, 5, 6])
    mask.write_mask(1, [1, 2, 3])
    assert np.flatnonzero(mask.get_masked_actions()).tolist() == [5, 6, 7]
    assert np.array_equal(mask.get_allowed_actions(), ~mask.get_masked_actions())


@pytest.mark.parametrize(("branch", "index"), [(0, 5), (1, 5), (3, 1), (-1, 0), (0, -1)])
def test_mask_rejects_indices_out_of_range(branch, index):
    mask = DiscreteActionMask.create_unmasked([4, 5, 6])
    mask.write_mask(2, [5])
    with pytest.raises(IndexError):
        mask.write_mask(branch, [index])


def test_fully_masked_branch_raises_an_error():
    mask = DiscreteActionMask.create_unmasked([2, 2], n_agents=3)
    mask.write_rows(1, np.array([[0, 1], [0, 0], [1, 1]], bool))
    with pytest.raises(ValueError, match="branch 1 is masked for agent 2"):
        mask.get_allowed_actions()


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        (ActionSpec(4), "name-Continuous"),
        (ActionSpec(0, (2, 3)), "name-Discrete"),
        (ActionSpec(4, (2, 3)), "name-Continuous-4-Discrete-2"),
    ],
)
def test_actuator_name_has_an_action_type_suffix(spec, name):
    assert VectorActuator(Receiver(spec), spec, name="name").name == name


@given(specs)
def test_spec_round_trips_through_a_gymnasium_space(spec):
    assert ActionSpec.from_space(spec.to_space()) == spec


@given(st.lists(specs, min_size=1, max_size=5), st.integers(1, 3))
def test_every_action_reaches_exactly_one_actuator(actuator_specs, n_agents):
    receivers = [Receiver(spec) for spec in actuator_specs]
    manager = make_manager(*receivers, n_agents=n_agents)
    spec = manager.action_spec
    rng = np.random.default_rng(0)
    sent = [rng.integers(99, size=(n_agents, n)) for n in (spec.num_continuous_actions, spec.num_discrete_actions)]
    manager.update_actions(ActionBuffers.from_arrays(*sent))
    manager.execute_actions()
    assert [receiver.received is not None for receiver in receivers] == [
        actuator_spec.num_actions > 0 for actuator_spec in actuator_specs
    ]
    active_receivers = [receiver for receiver in receivers if receiver.received]
    for segment_index, expected in enumerate(sent):
        received = [receiver.received[segment_index] for receiver in active_receivers]
        for row in range(n_agents):
            assert [action for actions in received for action in actions[row]] == expected[row].tolist()


def test_segment_writes_modify_the_array():
    array = np.zeros((2, 5), np.float32)
    segment = ActionSegment(array, 1, 3)
    segment[2] = [7, 8]
    assert array[:, 3].tolist() == [7, 8]


@pytest.mark.parametrize("index", [3, -1])
def test_segment_rejects_an_index_out_of_range(index):
    with pytest.raises(IndexError):
        ActionSegment(np.zeros((2, 5)), 1, 3)[index]


def test_segment_cannot_exceed_its_array():
    with pytest.raises(IndexError):
        ActionSegment(np.zeros((2, 5)), 3, 3)


def test_buffers_have_fixed_dtypes():
    buffers = ActionBuffers.from_arrays([0.5], [2, 3])
    assert buffers.continuous_actions.values.dtype == np.float32
    assert buffers.discrete_actions.values.dtype == np.int32


def test_buffers_compare_by_value():
    buffers = ActionBuffers.from_arrays([0.5], [2, 3])
    assert buffers == ActionBuffers.from_arrays([0.5], [2, 3])
    assert buffers != ActionBuffers.from_arrays([0.5], [2, 4])
    with pytest.raises(TypeError):
        hash(buffers)


def test_clear_zeroes_the_buffers():
    buffers = ActionBuffers.from_arrays([0.5], [2, 3])
    buffers.clear()
    assert buffers == ActionBuffers.from_arrays([0], [0, 0])


def test_from_discrete_actions_converts_floats_and_none():
    assert ActionBuffers.from_discrete_actions([1.9, -1.9]) == ActionBuffers.from_arrays(discrete=[1, -1])
    assert ActionBuffers.from_discrete_actions(None) == ActionBuffers.empty()


def test_pack_actions_writes_continuous_actions_first():
    buffers = ActionBuffers.from_arrays([0.5], [2, 3])
    packed = np.full(4, 9.0)
    buffers.pack_actions(packed)
    assert packed.tolist() == [0.5, 2, 3, 9]


def test_pack_actions_rejects_a_short_destination():
    buffers = ActionBuffers.from_arrays([0.5], [2, 3])
    with pytest.raises(ValueError, match=r"length 2 .* 1 continuous and 2 discrete"):
        buffers.pack_actions(np.zeros(2))


def test_heuristic_provider_takes_precedence_over_the_receiver():
    spec = ActionSpec.make_discrete(9)
    chosen = []
    for receiver, provider in [
        (Provider(spec, 1), Provider(spec, 2)),
        (Provider(spec, 1), None),
        (Receiver(spec), None),
    ]:
        out = ActionBuffers.zeros(spec, 1)
        VectorActuator(receiver, spec, provider).heuristic(out)
        chosen.append(out.discrete_actions[0].item())
    assert chosen == [2, 1, 0]


def test_actuator_calls_are_profiled():
    spec = ActionSpec.make_discrete(9)
    profiler = Profiler()
    actuator = VectorActuator(Provider(spec, 1), spec, profiler=profiler)
    buffers = ActionBuffers.zeros(spec, 1)
    actuator.heuristic(buffers)
    actuator.on_action_received(buffers)
    actuator.on_action_received(buffers)
    calls = {name: span.calls for name, span in profiler.spans.items()}
    assert calls == {"VectorActuator-Discrete.on_action_received": 2, "VectorActuator-Discrete.heuristic": 1}


def test_first_use_sorts_and_freezes_the_actuators():
    spec = ActionSpec(1)
    manager = ActuatorManager(VectorActuator(Receiver(spec), spec, name=name) for name in "bCa")
    manager.execute_actions()
    assert [actuator.name[0] for actuator in manager] == ["a", "b", "C"]
    with pytest.raises(RuntimeError):
        manager.add(VectorActuator(Receiver(spec), spec))
    with pytest.raises(RuntimeError):
        manager.remove(next(iter(manager)))


def test_manager_rejects_duplicate_names():
    spec = ActionSpec(1)
    with pytest.raises(ValueError, match="unique"):
        ActuatorManager([VectorActuator(Receiver(spec), spec)] * 2).execute_actions()


def test_update_with_an_empty_segment_zeroes_its_actions():
    manager = make_manager(Receiver(ActionSpec(2, (3,))))
    manager.update_actions(ActionBuffers.from_arrays([1, 1], [2]))
    manager.update_actions(ActionBuffers.from_arrays(discrete=[1]))
    assert manager.stored_actions == ActionBuffers.from_arrays([[0, 0]], [[1]])


def test_update_rejects_a_wrong_length():
    manager = make_manager(Receiver(ActionSpec(2, (3,))))
    with pytest.raises(ValueError, match="Expected 2 continuous actions, got 1"):
        manager.update_actions(ActionBuffers.from_arrays([1]))


def test_reset_data_clears_buffers_actuators_and_mask():
    manager = make_manager(Receiver(ActionSpec.make_discrete(3), [[1]]))
    manager.update_actions(ActionBuffers.from_arrays(discrete=[2]))
    manager.execute_actions()
    (actuator,) = manager
    assert manager.write_action_mask().get_masked_actions().any()
    assert actuator.action_buffers == ActionBuffers.from_arrays(discrete=[[2]])
    manager.reset_data()
    assert actuator.action_buffers.is_empty()
    assert not manager.stored_actions.discrete_actions.values.any()
    assert not manager.discrete_action_mask.get_masked_actions().any()
