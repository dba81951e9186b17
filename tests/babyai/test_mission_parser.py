import pytest
from helpers import LEVEL_NAMES, get_clauses, get_instruction_groups, make_minigrid_env
from hypothesis import given
from hypothesis import strategies as st
from minigrid.envs.babyai.core import verifier

from gridschool import get_level
from gridschool.babyai.mission_parser import (
    COLORS,
    LOCATIONS,
    MAX_CLAUSES,
    OBJECT_TYPES,
    Clause,
    Description,
    Mission,
    parse_mission,
)
from gridschool.babyai.mission_sensor import MISSION_SIZE, encode_mission

VERBS = {verifier.GoToInstr: "go to", verifier.PickupInstr: "pick up", verifier.OpenInstr: "open"}
LOCATION_PHRASES = dict(zip(("front", "right", "behind", "left"), LOCATIONS, strict=True))
FUNCTION_WORDS = ["next to", "the", "a", "and", ", then", "after you"]
GRAMMAR_PHRASES = [*VERBS.values(), "put", *FUNCTION_WORDS, *COLORS, *OBJECT_TYPES, *LOCATIONS]


def to_description(desc):
    return Description(desc.color, desc.type, LOCATION_PHRASES.get(desc.loc))


def to_clause(instr):
    if isinstance(instr, verifier.PutNextInstr):
        return Clause("put", to_description(instr.desc_move), to_description(instr.desc_fixed))
    return Clause(VERBS[type(instr)], to_description(instr.desc), None)


@pytest.mark.parametrize("name", LEVEL_NAMES)
def test_parser_matches_babyai_instruction_tree(name):
    env = make_minigrid_env(get_level(name))
    for seed in range(150 if name == "BossLevel" else 15):
        text = env.reset(seed=seed)[0]["mission"]
        expected_groups = tuple(
            tuple(to_clause(instr) for instr, _ in get_clauses(*group)) for group in get_instruction_groups(env.instrs)
        )
        assert parse_mission(text) == Mission(expected_groups), text


def test_mission_outside_the_grammar_keeps_its_words_and_objects():
    mission = parse_mission("Put the red ball NEAR the blue key!")
    expected = Clause("other", Description("red", "ball", None), Description("blue", "key", None))
    assert mission.groups == ((expected,),)
    assert mission.words[3:5] == ("ball", "near")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("put the red ball next to the blue key", "put the blue key next to the red ball"),
        ("put the red ball next to the blue key", "put the blue ball next to the red key"),
        ("open the door, then go to the box", "open the door after you go to the box"),
        ("open the door, then go to the box", "open the door and go to the box"),
        ("avoid lava, seek water", "seek lava, avoid water"),
    ],
)
def test_encoding_depends_on_word_order(first, second):
    assert encode_mission(first) != encode_mission(second)


@given(st.text() | st.lists(st.sampled_from(GRAMMAR_PHRASES), max_size=30).map(" ".join))
def test_arbitrary_text_has_a_valid_encoding(text):
    assert 1 <= sum(map(len, parse_mission(text).groups)) <= MAX_CLAUSES
    features = encode_mission(text)
    assert len(features) == MISSION_SIZE
    assert set(features) == {0, 1}
