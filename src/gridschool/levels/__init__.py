"""Level definitions and the curriculum."""

from gridschool.levels.curriculum import Curriculum, LevelChooser, flatten_stages
from gridschool.levels.registry import Level, get_level, get_levels_by_difficulty, list_levels

__all__ = [
    "Curriculum",
    "Level",
    "LevelChooser",
    "flatten_stages",
    "get_level",
    "get_levels_by_difficulty",
    "list_levels",
]
