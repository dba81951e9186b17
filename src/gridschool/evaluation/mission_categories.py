"""Groups missions into categories, so that a result can report success by category."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from gridschool.babyai.mission_parser import COLORS, parse_mission

_MAX_CATEGORIES = 20
_COLOR_PATTERN = re.compile(rf"\b({'|'.join(COLORS)}) ")
_OBJECT_TYPE_PATTERN = re.compile(r"\b(key|ball|box)\b")


@lru_cache(maxsize=4096)
def categorize_mission(text: str) -> str:
    """Return the category of the mission `text`.

    In BabyAI's grammar, this is the verb or the number of clauses. Any other mission's category is its text with the
    colors removed and the object types merged.
    """
    mission = parse_mission(text)
    clauses = [clause for group in mission.groups for clause in group]
    first_clause = clauses[0]
    if first_clause.verb == "other":
        return _OBJECT_TYPE_PATTERN.sub("key/ball/box", _COLOR_PATTERN.sub("", text))
    if len(mission.groups) > 1:
        return f"{len(clauses)} clauses, in order"
    if len(clauses) > 1:
        return f"{len(clauses)} clauses"
    if any(description and description.location for description in (first_clause.target, first_clause.anchor)):
        # The suffix marks a location such as "on your left". It is stored in `result.json`.
        return f"{first_clause.verb}, by place"
    return first_clause.verb


def count_successes_by_category(missions: Sequence[str], successes: Sequence[float]) -> dict[str, dict[str, int]]:
    """Count the episodes and the successes of each category. All but the 20 most frequent are merged into `other`."""
    categories = [categorize_mission(mission) for mission in missions]
    frequent_categories = {category for category, _ in Counter(categories).most_common(_MAX_CATEGORIES)}
    categories = [category if category in frequent_categories else "other" for category in categories]
    episode_counts = Counter(categories)
    success_counts = Counter(category for category, success in zip(categories, successes, strict=True) if success)
    return {
        category: {"episodes": episode_counts[category], "successes": success_counts[category]}
        for category in sorted(episode_counts)
    }
