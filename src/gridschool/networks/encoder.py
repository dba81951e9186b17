"""The observation encoders."""

import torch
from torch import Tensor, nn

from gridschool.networks.attention import ChoiceAttention, ImageAttention, LeanImageAttention, ObjectAttention
from gridschool.networks.instruction_encoder import InstructionEncoder, LeanInstructionEncoder
from gridschool.networks.run_axis import StackableModule
from gridschool.sensors.layout import Layout


class Conditioner(nn.Module):
    """Replaces the instruction encoder of the first token field, and also reads the hidden state.

    Attributes:
        out_features: The size of the query input that it returns.
    """

    out_features: int

    def forward(self, tokens: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the input of the attention's queries, and a term of size `features_dim` to add to the features."""
        raise NotImplementedError


class ObservationEncoder(StackableModule):
    """Encodes any layout by the roles of its fields. The mission is the query that attends to objects and cells.

    Args:
        layout: The observation's fields.
        features_dim: The size of the output, to which each field with the role "choices" adds.
        n_heads: The number of attention heads for each field.
        conditioner: Conditions the encoder on the hidden state.
        is_lean: Whether images and words get the smaller modules of `algorithm.encoder=lean`.
    """

    def __init__(
        self,
        layout: Layout,
        features_dim: int,
        n_heads: int,
        conditioner: Conditioner | None = None,
        is_lean: bool = False,
    ) -> None:
        super().__init__()
        attention_classes: dict[str, type[ObjectAttention | LeanImageAttention]] = {
            "objects": ObjectAttention,
            "image": LeanImageAttention if is_lean else ImageAttention,
        }
        mission_fields = [field for field in layout.fields if field.role == "mission"]
        flat_fields = mission_fields + [field for field in layout.fields if field.role == "plain"]
        object_fields = [field for field in layout.fields if field.role in attention_classes]
        token_fields = [field for field in layout.fields if field.role == "words"]
        choice_fields = [field for field in layout.fields if field.role == "choices"]
        self._mission_size = sum(field.size for field in mission_fields)
        self._flat_columns = _merge_slices([layout.columns[field.name] for field in flat_fields])
        self._object_columns = [layout.columns[field.name] for field in object_fields]
        self._token_columns = [layout.columns[field.name] for field in token_fields]
        self._choice_columns = [layout.columns[field.name] for field in choice_fields]

        query_size = self._mission_size
        self.conditioner = conditioner
        if conditioner:
            self._conditioner_columns = self._token_columns.pop(0)
            query_size += conditioner.out_features
        instruction_encoders = [
            LeanInstructionEncoder() if is_lean else InstructionEncoder() for _ in self._token_columns
        ]
        self.instruction_encoders = nn.ModuleList(instruction_encoders)
        query_size += sum(encoder.out_features for encoder in instruction_encoders)
        attention = [attention_classes[field.role](field, query_size, n_heads) for field in object_fields]
        self.attention = nn.ModuleList(attention)
        for columns, module in zip(self._object_columns, attention, strict=True):
            if isinstance(module, LeanImageAttention):
                for channels in module.flat_channels:
                    selection = range(layout.size)[columns][channels]
                    self._flat_columns.append(slice(selection.start, selection.stop, selection.step))

        # With separate projections, no gradient is computed for the observation itself.
        flat_size = sum(len(range(layout.size)[columns]) for columns in self._flat_columns)
        self.flat_projection = nn.Linear(flat_size, features_dim)
        self.object_projections = nn.ModuleList(
            nn.Linear(module.out_features, features_dim, bias=False) for module in attention
        )
        self.instruction_projections = nn.ModuleList(
            nn.Linear(encoder.out_features, features_dim, bias=False) for encoder in instruction_encoders
        )
        self.norm = nn.LayerNorm(features_dim)
        self.choice_attention = nn.ModuleList(ChoiceAttention(field, features_dim, n_heads) for field in choice_fields)

    def forward(self, observations: Tensor, states: Tensor | None = None) -> Tensor:
        flat_inputs = torch.cat([observations[:, columns] for columns in self._flat_columns], 1).float()
        mission = flat_inputs[:, : self._mission_size]
        features = self.flat_projection(flat_inputs)

        if self.conditioner:
            query_input, feature_term = self.conditioner(observations[:, self._conditioner_columns], states)
            mission = torch.cat([mission, query_input], 1)
            features = features + feature_term
        for columns, encoder, projection in zip(
            self._token_columns, self.instruction_encoders, self.instruction_projections, strict=True
        ):
            instruction = encoder(observations[:, columns])
            mission = torch.cat([mission, instruction], 1) if mission.shape[1] else instruction
            features = features + projection(instruction)
        for columns, attention, projection in zip(
            self._object_columns, self.attention, self.object_projections, strict=True
        ):
            features = features + projection(attention(observations[:, columns], mission))
        features = self.norm(features.float()).relu_()

        selections = [
            attention(observations[:, columns], features)
            for columns, attention in zip(self._choice_columns, self.choice_attention, strict=True)
        ]
        return torch.cat([features, *selections], 1) if selections else features


class FlatEncoder(nn.Module):
    """Flattens an observation that has no layout."""

    def forward(self, observations: Tensor) -> Tensor:
        return observations.flatten(1).float()


def _merge_slices(slices: list[slice]) -> list[slice]:
    """Return `slices` with adjacent ones joined, so that fewer blocks are copied."""
    merged = slices[:1]
    for current in slices[1:]:
        if merged[-1].stop == current.start:
            merged[-1] = slice(merged[-1].start, current.stop)
        else:
            merged.append(current)
    return merged
