"""A word-level tokenizer for missions. It does not depend on any grammar."""

import re
import zlib
from functools import lru_cache

import numpy as np

from gridschool.sensors.base import Sensor
from gridschool.sensors.layout import N_WORD_CODES, Field
from gridschool.sensors.mission_changes import MissionChangeDetector
from gridschool.worlds import Percepts

# The words of MiniGrid's missions, each of which gets a unique token id. Stored models rely on this order.
_KNOWN_WORDS = """
a after and at avoid ball behind blue box door end fetch find from front get go goal green grey hallway in key lava
left matching maze must near next object of on open opening pick purple put reach red right room rooms square the
then to traverse unlock up use yellow you your
"""
VOCABULARY = tuple(_KNOWN_WORDS.split())
_TOKEN_IDS = {word: token_id for token_id, word in enumerate(VOCABULARY, start=1)}


def encode_word(word: str) -> int:
    """Return the token id of `word`, from 1 to 255. Words outside `VOCABULARY` are hashed to the unused ids."""
    if word in _TOKEN_IDS:
        return _TOKEN_IDS[word]
    first_hashed_id = len(VOCABULARY) + 1
    return first_hashed_id + zlib.crc32(word.encode(errors="replace")) % (N_WORD_CODES - first_hashed_id)


@lru_cache(maxsize=4096)
def encode_words(text: str, max_words: int) -> bytes:
    """Return `max_words` token ids for `text`, padded with zeros. Excess words are merged into the last token."""
    words = re.findall(r"\w+", text.casefold())
    if len(words) > max_words:
        words[max_words - 1 :] = [" ".join(words[max_words - 1 :])]
    return bytes(map(encode_word, words)).ljust(max_words, b"\0")


class WordSensor(Sensor):
    """Encodes the mission as `max_words` token ids."""

    name = "mission"
    is_mission_only = True

    def __init__(self, n_agents: int, max_words: int) -> None:
        super().__init__(n_agents, [Field("words", (max_words,), "words")])
        self._max_words = max_words
        self._change_detector = MissionChangeDetector(n_agents)

    def reset(self, rows: np.ndarray, percepts: Percepts) -> None:
        token_ids = b"".join([encode_words(percepts.missions[row], self._max_words) for row in rows.tolist()])
        self.output[rows] = np.frombuffer(token_ids, np.uint8).reshape(len(rows), -1)
        self._change_detector.record_missions(rows, percepts)

    def update(self, rows: np.ndarray, percepts: Percepts, actions: np.ndarray) -> None:
        changed_rows = self._change_detector.find_changed_rows(rows, percepts)
        if len(changed_rows):
            self.reset(changed_rows, percepts)
