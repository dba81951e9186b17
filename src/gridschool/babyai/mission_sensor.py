"""Encodes a mission as binary features: a slot for each clause in execution order, then hashed unparsed words."""

import zlib
from functools import lru_cache
from itertools import pairwise

import numpy as np

from gridschool.babyai.mission_parser import CLAUSE_SIZE, DESCRIPTION_WORDS, MAX_CLAUSES, VERBS, parse_mission
from gridschool.sensors.base import Sensor
from gridschool.sensors.layout import Field
from gridschool.sensors.mission_changes import MissionChangeDetector
from gridschool.worlds import Percepts

WORD_BUCKETS = 32
MISSION_SIZE = MAX_CLAUSES * CLAUSE_SIZE + WORD_BUCKETS


@lru_cache(maxsize=4096)
def encode_mission(text: str) -> bytes:
    """Return the `MISSION_SIZE` binary features of the mission `text`."""
    mission = parse_mission(text)
    features = bytearray(MISSION_SIZE)
    clauses = [(group_index, clause) for group_index, group in enumerate(mission.groups) for clause in group]
    for slot, (group_index, clause) in enumerate(clauses):
        start = slot * CLAUSE_SIZE
        features[start + VERBS.index(clause.verb)] = 1
        features[start + CLAUSE_SIZE - 1] = group_index
        for role, description in enumerate((clause.target, clause.anchor)):
            if description is None:
                continue
            description_start = start + len(VERBS) + role * len(DESCRIPTION_WORDS)
            for word in vars(description).values():
                if word is not None:
                    features[description_start + DESCRIPTION_WORDS.index(word)] = 1
    # Hashing bigrams preserves the word order.
    for bigram in pairwise(("", *mission.words)):
        features[MAX_CLAUSES * CLAUSE_SIZE + zlib.crc32(" ".join(bigram).encode()) % WORD_BUCKETS] = 1
    return bytes(features)


def encode_missions(rows: np.ndarray, percepts: Percepts) -> np.ndarray:
    """Encode the missions of `rows` in `percepts` as an array of shape (rows, `MISSION_SIZE`)."""
    features = b"".join([encode_mission(percepts.missions[row]) for row in rows.tolist()])
    return np.frombuffer(features, np.uint8).reshape(len(rows), MISSION_SIZE)


class MissionSensor(Sensor):
    """Outputs the result of `encode_mission` for the current mission."""

    name = "mission"
    is_mission_only = True

    def __init__(self, n_agents: int) -> None:
        super().__init__(n_agents, [Field("mission", (MISSION_SIZE,), "mission")])
        self._change_detector = MissionChangeDetector(n_agents)

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        self.output[rows] = encode_missions(rows, percepts)
        self._change_detector.record_missions(rows, percepts)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        changed_rows = self._change_detector.find_changed_rows(rows, percepts)
        if len(changed_rows):
            self.reset(changed_rows, percepts)
