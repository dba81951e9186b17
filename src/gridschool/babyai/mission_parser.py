"""Parses BabyAI's mission language into clauses."""

import re
from dataclasses import dataclass

VERBS = ("go to", "pick up", "open", "put", "other")
OBJECT_TYPES = ("door", "key", "ball", "box", "goal")
# In the order of MiniGrid's codes. They are not read from its table, because users add colors to that.
COLORS = ("red", "green", "blue", "purple", "yellow", "grey")
LOCATIONS = ("in front of you", "on your right", "behind you", "on your left")
MAX_CLAUSES = 4
DESCRIPTION_WORDS = (*COLORS, *OBJECT_TYPES, *LOCATIONS)
# A clause's binary features: the verb, the target, the anchor, and whether the clause is in the second group.
CLAUSE_SIZE = len(VERBS) + 2 * len(DESCRIPTION_WORDS) + 1

_NOUN_PHRASE = rf"(?:({'|'.join(COLORS)}) )?({'|'.join(OBJECT_TYPES)}|object)\b(?: ({'|'.join(LOCATIONS)}))?"
_CLAUSE_PATTERN = re.compile(
    rf"(go to|pick up|open|put) (?:the|a) {_NOUN_PHRASE}(?: next to (?:the|a) {_NOUN_PHRASE})?"
)
_NOUN_PHRASE_PATTERN = re.compile(rf"\b{_NOUN_PHRASE}")


@dataclass(frozen=True)
class Description:
    """The constraints of a noun phrase. `None` matches any value."""

    color: str | None
    object_type: str | None
    location: str | None


@dataclass(frozen=True)
class Clause:
    """One instruction. For "put", `anchor` describes the object that the target must be put next to."""

    verb: str
    target: Description | None
    anchor: Description | None


@dataclass(frozen=True)
class Mission:
    """Groups of clauses. The groups must be completed in order, and the clauses of a group in any order.

    A mission outside the grammar keeps its `words`, and has one clause with the verb "other" that holds the first
    two objects that it mentions.
    """

    groups: tuple[tuple[Clause, ...], ...]
    words: tuple[str, ...] = ()


def parse_mission(text: str) -> Mission:
    """Parse `text`, ignoring case and punctuation. Every text gives a mission."""
    words = re.findall(r"\w+", text.casefold())
    sentence = " ".join(words)
    group_texts = sentence.split(" then ") if " then " in sentence else sentence.split(" after you ")[::-1]
    groups = [[_parse_clause(phrase) for phrase in group_text.split(" and ")] for group_text in group_texts]
    if len(groups) <= 2 and all(len(group) <= 2 and all(group) for group in groups):
        return Mission(tuple(tuple(filter(None, group)) for group in groups))
    mentions = (_make_description(*match.groups()) for match in _NOUN_PHRASE_PATTERN.finditer(sentence))
    clause = Clause("other", target=next(mentions, None), anchor=next(mentions, None))
    return Mission(((clause,),), tuple(words))


def _parse_clause(phrase: str) -> Clause | None:
    match = _CLAUSE_PATTERN.fullmatch(phrase)
    if match is None:
        return None
    verb = match[1]
    has_anchor = match[6] is not None
    if has_anchor != (verb == "put"):
        return None
    target = _make_description(*match.group(2, 3, 4))
    anchor = _make_description(*match.group(5, 6, 7)) if has_anchor else None
    return Clause(verb, target, anchor)


def _make_description(color: str | None, noun: str, location: str | None) -> Description:
    return Description(color, None if noun == "object" else noun, location)
