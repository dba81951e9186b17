"""Validates that an observation has MiniGrid's default format, which wrappers and custom objects can change."""

from typing import Any

import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX

from gridschool.utils.errors import InputError
from gridschool.utils.jit import jit

# The sizes of MiniGrid's tables. They are literals, because users can add entries to those tables.
N_OBJECT_TYPES = 11
N_COLORS = 6

_UNSEEN = OBJECT_TO_IDX["unseen"]
_EMPTY = OBJECT_TO_IDX["empty"]
_WALL = OBJECT_TO_IDX["wall"]
_AGENT = OBJECT_TO_IDX["agent"]


def find_observation_error(observation: Any) -> str | None:
    """Describe how `observation` differs from MiniGrid's default partial observation. Return `None` if it is valid."""
    if not isinstance(observation, dict) or not observation.keys() >= {"image", "direction", "mission"}:
        return "it is not a dict of image, direction and mission"
    if not isinstance(observation["mission"], str):
        return "its mission is not text"
    if np.ndim(observation["direction"]) or observation["direction"] not in range(4):
        return "its direction is not a number from 0 to 3"
    image = np.asarray(observation["image"])
    if image.ndim != 3 or image.shape[1:] != (len(image), 3) or len(image) % 2 == 0 or image.dtype.kind not in "iu":
        return f"its image has the shape {image.shape} and the type {image.dtype}"
    if not _is_egocentric_view(image):
        return "its image is not the encoded view in front of the agent"
    return None


def require_known_cells(cells: np.ndarray, source: str) -> None:
    """Raise `InputError` if the encoded `cells` have an object or color code that MiniGrid does not define.

    Args:
        cells: An array whose last axis starts with the object code and the color code.
        source: The origin of the cells, as the subject of the error message.
    """
    max_object_code, max_color_code = _find_max_codes(cells.reshape(-1, cells.shape[-1]))
    if max_object_code >= N_OBJECT_TYPES:
        raise _make_unknown_code_error(source, "object", max_object_code, OBJECT_TO_IDX)
    if max_color_code >= N_COLORS:
        raise _make_unknown_code_error(source, "color", max_color_code, COLOR_TO_IDX)


def _is_egocentric_view(image: np.ndarray) -> bool:
    object_codes = image[..., 0]
    # The agent's cell is the middle of the last row, and shows the carried object.
    agent_cell = object_codes[len(image) // 2, -1]
    if agent_cell in (_UNSEEN, _WALL) or (object_codes == _AGENT).any():
        return False
    has_coordinates = (object_codes == np.arange(len(image))[:, None]).all()
    # Unknown codes may be custom objects. Rendered pixels differ in having no floor or wall among them.
    has_floor_or_wall = (((object_codes == _EMPTY) | (object_codes == _WALL)) & (image[..., 2] == 0)).any()
    has_pixels = object_codes.max() > max(OBJECT_TO_IDX.values()) and not has_floor_or_wall
    return not (has_coordinates or has_pixels)


def _make_unknown_code_error(source: str, channel: str, code: int, codes_by_name: dict[str, int]) -> InputError:
    label = next((f"'{name}'" for name, value in codes_by_name.items() if value == code), f"code {code}")
    return InputError(
        f"{source} has the {channel} {label}, which is not one of MiniGrid's, and the built-in sensors would "
        f"misread it. Use one of MiniGrid's {channel}s, or a custom sensor (see docs/extending.md)."
    )


@jit()
def _find_max_codes(cells: np.ndarray) -> tuple[int, int]:
    # Inference calls this on every step, and for one view NumPy's call overhead makes it several times slower.
    return cells[:, 0].max(), cells[:, 1].max()
