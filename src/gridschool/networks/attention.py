"""Attention modules that pool one field of an observation."""

import torch
from torch import Tensor, nn

from gridschool.networks.distributions import compute_short_softmax
from gridschool.networks.optimizer_groups import declare_optimizer_group
from gridschool.networks.precision import disable_autocast
from gridschool.networks.run_axis import StackableModule, add_run_terms, concatenate_runs, split_runs
from gridschool.sensors.layout import Field
from gridschool.worlds.observation import N_OBJECT_TYPES

# A softmax selects one object only once its scores span several units. This scale gets there in tens of updates.
_QUERY_SCALE = 20.0
# The initial score decreases by this much with each slot or step, so that the nearer of two matching objects wins.
_DISTANCE_PENALTY = 0.3
_ABSENCE_PENALTY = 1e4
# Gives the few selected features as much weight as the many others that they are concatenated to.
_CHOICE_SCALE = 3.0
# A cell's first channels are MiniGrid's "unseen", "empty" and "wall". They fill most of an image, so they start masked.
_N_BACKGROUND_CHANNELS = 3
_BACKGROUND_PENALTY = 6.0
_EMPTY_CHANNEL = 1
_N_CELL_FEATURES = 3
# The position of the attended cells matters most, and the largest inputs are learned first.
_POSITION_SCALE = 6.0
# The per-cell filters start sensitive to object types, which are rare compared with walls.
_OBJECT_FILTER_STD = 2.0
_OTHER_FILTER_STD = 0.125


def _build_query_layer(mission_size: int, out_features: int) -> nn.Linear:
    layer = nn.Linear(mission_size, out_features)
    nn.init.normal_(layer.weight, std=0.1 / _QUERY_SCALE)
    nn.init.normal_(layer.bias, std=0.1 / _QUERY_SCALE)
    # `_QUERY_SCALE` is tuned for Adam's step size.
    return declare_optimizer_group(layer, "adam")


class ObjectAttention(StackableModule):
    """Each head scores the objects' attributes against the mission, and returns the weighted sum of their positions."""

    def __init__(self, field: Field, mission_size: int, n_heads: int) -> None:
        super().__init__()
        slot_count, slot_size = field.shape
        self.shape = field.shape
        self.n_attributes = field.n_attributes
        self.n_heads = n_heads
        self.out_features = n_heads * (slot_size - field.n_attributes)
        self.query = _build_query_layer(mission_size, n_heads * field.n_attributes)
        self.rank_scores = nn.Parameter(-_DISTANCE_PENALTY * torch.arange(slot_count).repeat(n_heads, 1))

    def forward(self, objects: Tensor, mission: Tensor) -> Tensor:
        slots = objects.float().unflatten(1, self.shape)
        attributes = slots[..., : self.n_attributes]
        positions = slots[..., self.n_attributes :]
        queries = self.query(mission).float().unflatten(1, (self.n_heads, self.n_attributes)) * _QUERY_SCALE
        with disable_autocast(objects):
            scores = torch.bmm(queries, attributes.transpose(1, 2))
            weights = add_run_terms(scores, [run.rank_scores for run in self.runs]).softmax(2)
            return torch.bmm(weights, positions).flatten(1)


class LeanImageAttention(StackableModule):
    """Each head scores the cells against the mission, and returns the weighted sum of their positions.

    Attributes:
        flat_channels: The indices in a flat image that the encoder is to read directly: whether each cell is empty, and
            all channels of the agent's cell and of the one in front of it.
    """

    position_encodings: Tensor

    def __init__(self, field: Field, mission_size: int, n_heads: int) -> None:
        super().__init__()
        width, height, channel_count = field.shape
        self.n_channels = channel_count
        self.n_heads = n_heads
        self.query = _build_query_layer(mission_size, n_heads * channel_count)
        with torch.no_grad():
            self.query.bias.view(n_heads, -1)[:, :_N_BACKGROUND_CHANNELS] -= _BACKGROUND_PENALTY / _QUERY_SCALE

        columns, rows = torch.cartesian_prod(torch.arange(width), torch.arange(height)).T
        lateral_distances = (columns - width // 2).abs()
        forward_distances = height - 1 - rows
        self.cell_scores = nn.Parameter(
            (-_DISTANCE_PENALTY * (lateral_distances + forward_distances)).repeat(n_heads, 1)
        )
        distances_to_front = (lateral_distances + (forward_distances - 1).abs()).clamp(max=3)
        encodings = [nn.functional.one_hot(coordinate) for coordinate in (columns, rows, distances_to_front)]
        self.register_buffer("position_encodings", torch.cat(encodings, 1) * _POSITION_SCALE, persistent=False)
        self.out_features = n_heads * self.position_encodings.shape[1]

        agent_cell = width // 2 * height + height - 1
        self._front_and_agent_cells = slice(agent_cell - 1, agent_cell + 1)
        self.flat_channels = [
            slice(_EMPTY_CHANNEL, field.size, channel_count),
            slice((agent_cell - 1) * channel_count, (agent_cell + 1) * channel_count),
        ]

    def forward(self, image: Tensor, mission: Tensor) -> Tensor:
        cells = image.float().unflatten(1, (-1, self.n_channels))
        queries = self._compute_queries(mission)
        with disable_autocast(image):
            weights = self._compute_weights(torch.bmm(queries, cells.transpose(1, 2)))
            return (weights @ self.position_encodings).flatten(1)

    def _compute_queries(self, mission: Tensor) -> Tensor:
        return self.query(mission).float().unflatten(1, (self.n_heads, self.n_channels)) * _QUERY_SCALE

    def _compute_weights(self, scores: Tensor) -> Tensor:
        return add_run_terms(scores, [run.cell_scores for run in self.runs]).softmax(2)


class ImageAttention(LeanImageAttention):
    """Also returns the contents of the attended cells, and a few learned features of every cell.

    The agent's cell and the one in front of it are part of its output.
    """

    def __init__(self, field: Field, mission_size: int, n_heads: int) -> None:
        super().__init__(field, mission_size, n_heads)
        width, height, channel_count = field.shape
        filter_stds = torch.full((channel_count,), _OTHER_FILTER_STD)
        filter_stds[_N_BACKGROUND_CHANNELS:N_OBJECT_TYPES] = _OBJECT_FILTER_STD
        self.filters = nn.Parameter(torch.randn(_N_CELL_FEATURES, channel_count) * filter_stds)
        # A checkpoint's optimizer state and a model's hash follow the order of the parameters, where this one is last.
        cell_scores = self.cell_scores
        del self.cell_scores
        self.cell_scores = cell_scores
        self.out_features += (n_heads + 2) * channel_count + _N_CELL_FEATURES * width * height
        self.flat_channels = []

    def forward(self, image: Tensor, mission: Tensor) -> Tensor:
        cells = image.float().unflatten(1, (-1, self.n_channels))
        queries = self._compute_queries(mission)
        with disable_autocast(image):
            # The filters share one matrix product with the queries.
            run_images = zip(self.runs, split_runs(image, len(self.runs)), strict=True)
            filters = concatenate_runs([run.filters.expand(rows.shape[0], -1, -1) for run, rows in run_images])
            products = torch.bmm(torch.cat([queries, filters], 1), cells.transpose(1, 2))
            scores, cell_features = products.split([self.n_heads, _N_CELL_FEATURES], 1)
            weights = self._compute_weights(scores)
            outputs = (
                weights @ self.position_encodings,
                torch.bmm(weights, cells),
                cell_features,
                cells[:, self._front_and_agent_cells],
            )
            return torch.cat([output.flatten(1) for output in outputs], 1)


class ChoiceAttention(StackableModule):
    """Each head selects one of a field's entries from the other features, and returns it.

    The scores do not depend on the entries' values. A policy that has learned when to approach a landmark has so
    learned it for every direction, and keeps its selection as it turns.
    """

    def __init__(self, field: Field, features_dim: int, n_heads: int) -> None:
        super().__init__()
        self.shape = field.shape
        self.scores = nn.Linear(features_dim, n_heads * field.shape[0])

    def forward(self, choices: Tensor, features: Tensor) -> Tensor:
        values = choices.float().unflatten(1, self.shape)
        with disable_autocast(choices):
            absence_penalties = (values.amax(2) - 1)[:, None] * _ABSENCE_PENALTY
            scores = self.scores(features).unflatten(1, (-1, self.shape[0])) + absence_penalties
            return torch.bmm(compute_short_softmax(scores), values).flatten(1) * _CHOICE_SCALE
