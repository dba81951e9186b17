"""The actuator that forwards to a receiver."""

from gridschool.actuators.buffers import ActionBuffers
from gridschool.actuators.mask import DiscreteActionMask
from gridschool.actuators.protocols import ActionReceiver, HeuristicProvider
from gridschool.actuators.spec import ActionSpec
from gridschool.utils.profiler import Profiler


class VectorActuator:
    """Forwards actions, masks and the heuristic, and keeps the last buffers."""

    def __init__(
        self,
        receiver: ActionReceiver,
        spec: ActionSpec,
        heuristic_provider: HeuristicProvider | None = None,
        name: str = "VectorActuator",
        profiler: Profiler | None = None,
    ) -> None:
        """Wrap a receiver.

        Args:
            receiver: Receives the actions, and writes the mask.
            spec: The shape of its actions.
            heuristic_provider: Chooses actions when there is no model. Defaults to `receiver`, if that has a heuristic.
            name: The actuator's name, to which a suffix for the action type is appended.
            profiler: Records the time spent in the receiver and in the heuristic.
        """
        if heuristic_provider is None and isinstance(receiver, HeuristicProvider):
            heuristic_provider = receiver
        self._receiver = receiver
        self._heuristic_provider = heuristic_provider
        self.action_spec = spec
        self.name = name + _format_name_suffix(spec)
        self.action_buffers = ActionBuffers.empty()
        profiler = profiler or Profiler()
        self._receive_span = profiler.span(f"{self.name}.on_action_received")
        self._heuristic_span = profiler.span(f"{self.name}.heuristic")

    def on_action_received(self, actions: ActionBuffers) -> None:
        with self._receive_span:
            self.action_buffers = actions
            self._receiver.on_action_received(actions)

    def write_discrete_action_mask(self, mask: DiscreteActionMask) -> None:
        self._receiver.write_discrete_action_mask(mask)

    def heuristic(self, actions_out: ActionBuffers) -> None:
        if self._heuristic_provider is not None:
            with self._heuristic_span:
                self._heuristic_provider.heuristic(actions_out)

    def reset_data(self) -> None:
        self.action_buffers = ActionBuffers.empty()


def _format_name_suffix(spec: ActionSpec) -> str:
    if not spec.num_continuous_actions:
        return "-Discrete"
    if not spec.num_discrete_actions:
        return "-Continuous"
    return f"-Continuous-{spec.num_continuous_actions}-Discrete-{spec.num_discrete_actions}"
