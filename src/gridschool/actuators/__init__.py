"""Unity ML-Agents' action model, batched over agents."""

from gridschool.actuators.action_encoding import ActionCoding, ActionKind
from gridschool.actuators.buffers import ActionBuffers, ActionSegment
from gridschool.actuators.manager import ActuatorManager
from gridschool.actuators.mask import DiscreteActionMask
from gridschool.actuators.protocols import ActionReceiver, Actuator, HeuristicProvider
from gridschool.actuators.spec import ActionSpec
from gridschool.actuators.vector import VectorActuator

__all__ = [
    "ActionBuffers",
    "ActionCoding",
    "ActionKind",
    "ActionReceiver",
    "ActionSegment",
    "ActionSpec",
    "Actuator",
    "ActuatorManager",
    "DiscreteActionMask",
    "HeuristicProvider",
    "VectorActuator",
]
