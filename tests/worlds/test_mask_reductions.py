from dataclasses import replace

import pytest

import gridschool
from gridschool import InputError, get_level
from gridschool.agents.mask_reductions import describe_mask_reductions
from gridschool.inference.agent_spec import MaskRules
from gridschool.worlds.base import TOGGLE
from gridschool.worlds.level_probe import resolve_level_rules


def get_custom_level(name, **overrides):
    return resolve_level_rules(replace(get_level(f"unusual_levels:{name}-v0"), **overrides))


def describe_default_masks(*levels):
    return describe_mask_reductions(levels, MaskRules.from_levels(levels))


@pytest.mark.parametrize("name", ["FilteredMissions", "Cell", "TripledReward"])
def test_level_with_standard_rules_keeps_all_masks(name):
    level = get_custom_level(name)
    assert MaskRules.from_levels([level]) == MaskRules.from_levels([get_level("GoToLocal")])
    assert describe_default_masks(level) == []


@pytest.mark.parametrize(
    ("name", "key", "effect", "cause"),
    [
        ("StepPenalty", "may_change_rules", "All action masks are off", "a custom step method"),
        ("WalkableObjects", "may_change_rules", "All action masks are off", "object class WalkableBall"),
        ("StochasticActions", "may_change_rules", "All action masks are off", "wrapper StochasticActionWrapper"),
        ("FilledBox", "may_hide_in_boxes", "allow opening boxes", "hide objects in boxes"),
        ("CustomVerifier", "may_end_on_done", "allow 'done'", "verifier PlaceholderInstr"),
    ],
)
def test_reduction_message_names_level_cause_and_override(name, key, effect, cause):
    message, *_ = describe_default_masks(get_level("GoToObj"), get_custom_level(name))
    for fragment in (f"{name}-v0", effect, cause, f"level.{key}=false"):
        assert fragment in message
    assert not any(effect in message for message in describe_default_masks(get_custom_level(name, **{key: False})))


def test_reduction_for_a_builtin_level_has_no_override():
    (message,) = describe_default_masks(resolve_level_rules(get_level("KeyInBox")))
    assert "no override" in message


def test_reduction_message_names_an_explicit_level_key():
    (message,) = describe_default_masks(replace(get_level("GoToObj"), may_end_on_done=True))
    assert "has level.may_end_on_done=true" in message


def test_disabled_masks_message_names_the_behavior_key():
    levels = [get_level("GoToObj")]
    (message,) = describe_mask_reductions(levels, MaskRules.from_levels(levels, enabled=False))
    assert "behavior.action_masks=true" in message


def test_reduction_message_names_the_model_as_the_cause():
    levels = [get_level("GoToObj")]
    (message,) = describe_mask_reductions(levels, replace(MaskRules.from_levels(levels), allow_done=True))
    assert "the model was trained" in message


def test_filled_box_requires_may_hide_in_boxes():
    with pytest.raises(InputError, match=r"level\.may_hide_in_boxes=true"):
        gridschool.make_env(get_custom_level("RareFilledBox")).reset(seed=1000)
    env = gridschool.make_env(get_custom_level("RareFilledBox", may_hide_in_boxes=True))
    env.reset(seed=1000)
    assert env.action_masks()[TOGGLE]
