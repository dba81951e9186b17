"""The protocol's protobuf messages, with only the fields that gridschool reads or writes.

Only field numbers and wire types are serialized, so the names here need not equal Unity's. A packed list of floats or
booleans is declared as `bytes`, which NumPy reads and writes in one call. A map is declared as a list of its entries.
"""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

METHOD = "/communicator_objects.UnityToExternalProto/Exchange"
PROTOCOL_VERSION = "1.5.0"

# The values of `Header.status`. Any value other than `STATUS_OK` ends the session.
STATUS_OK = 200
STATUS_CLOSED = 400

# The values of `RlInput.command`.
STEP = 0
RESET = 1
QUIT = 2

# The fields of each message, as a field number and a type. A type that ends in [] is repeated.
# As in Unity, an output goes from the environment to the trainer, and an input from the trainer to the environment.
_MESSAGE_FIELDS: dict[str, dict[str, tuple[int, str]]] = {
    "UnityMessage": {"header": (1, "Header"), "unity_output": (2, "UnityOutput"), "unity_input": (3, "UnityInput")},
    "Header": {"status": (1, "int32")},
    "UnityOutput": {"rl_output": (1, "RlOutput"), "initialization_output": (2, "InitializationOutput")},
    "InitializationOutput": {
        "name": (1, "string"),
        "protocol_version": (2, "string"),
        "brain_parameters": (5, "BrainParameters[]"),
        "package_version": (7, "string"),
        "capabilities": (8, "Capabilities"),
    },
    "Capabilities": {"base_rl_capabilities": (1, "bool"), "hybrid_actions": (4, "bool")},
    "BrainParameters": {"brain_name": (7, "string"), "is_training": (8, "bool"), "action_spec": (9, "ActionSpec")},
    "ActionSpec": {
        "num_continuous_actions": (1, "int32"),
        "num_discrete_actions": (2, "int32"),
        "discrete_branch_sizes": (3, "int32[]"),
    },
    "RlOutput": {"by_behavior": (2, "AgentInfosEntry[]"), "side_channels": (3, "bytes")},
    "AgentInfosEntry": {"behavior": (1, "string"), "agents": (2, "AgentInfoList")},
    "AgentInfoList": {"items": (1, "AgentInfo[]")},
    "AgentInfo": {
        "reward": (7, "float"),
        "done": (8, "bool"),
        "max_step_reached": (9, "bool"),
        "id": (10, "int32"),
        "action_mask": (11, "bytes"),
        "observations": (13, "Observation[]"),
    },
    "Observation": {"shape": (1, "int32[]"), "float_data": (4, "FloatData"), "name": (8, "string")},
    "FloatData": {"data": (1, "bytes")},
    "UnityInput": {"rl_input": (1, "RlInput"), "initialization_input": (2, "InitializationInput")},
    "InitializationInput": {"protocol_version": (2, "string"), "package_version": (3, "string")},
    "RlInput": {"by_behavior": (1, "AgentActionsEntry[]"), "command": (4, "int32"), "side_channels": (5, "bytes")},
    "AgentActionsEntry": {"behavior": (1, "string"), "agents": (2, "AgentActionList")},
    "AgentActionList": {"items": (1, "AgentAction[]")},
    "AgentAction": {"continuous": (6, "bytes"), "discrete": (7, "int32[]")},
}


def _build_message_class() -> Any:
    file = FileDescriptorProto(name="mlagents.proto", syntax="proto3")
    for message_name, fields in _MESSAGE_FIELDS.items():
        message = file.message_type.add(name=message_name)
        for field_name, (number, declared_type) in fields.items():
            type_name = declared_type.removesuffix("[]")
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if declared_type.endswith("[]") else field.LABEL_OPTIONAL
            if type_name in _MESSAGE_FIELDS:
                field.type = field.TYPE_MESSAGE
                field.type_name = f".{type_name}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{type_name.upper()}")
    pool = DescriptorPool()
    pool.Add(file)
    return GetMessageClass(pool.FindMessageTypeByName("UnityMessage"))


# The type of every request and every response.
UnityMessage = _build_message_class()
