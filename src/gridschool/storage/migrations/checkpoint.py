"""The format steps of a checkpoint's state. Each changes the parsed JSON in place, in which arrays are references."""

import re
from collections.abc import Callable
from typing import Any

from gridschool.storage.migrations.agent_state import upgrade_agent_state
from gridschool.storage.migrations.tensor_keys import upgrade_tensor_keys


def _upgrade_1_to_2(state: dict[str, Any]) -> None:
    """Rename the keys, and add those that format 1 omitted when they were empty or before release 0.6."""
    statistics = state.pop("tally", None)
    state["last_validation_step"] = state.pop("validated_at")
    if statistics is None:
        state["last_episode_log_step"] = state["last_validation_step"]
        sums = dict.fromkeys(("episodes", "return", "steps", "success_signals", "successes"), 0.0)
        statistics = {"sums": sums, "returns": 0, "lengths": 0}
    else:
        state["last_episode_log_step"] = statistics.pop("at")
        statistics["sums"]["success_signals"] = statistics["sums"].pop("verdicts")
    state["episode_statistics"] = statistics
    state["level_sampler"] = state.pop("chooser", None)
    state["teacher_hidden_states"] = state.pop("teachers_memory", None)
    state.setdefault("callbacks", [])
    state.setdefault("stopped_by_callback", False)
    state.setdefault("bonus", None)
    state.setdefault("teacher", None)
    state.setdefault("teacher_fingerprint", None)
    best = state.setdefault("best", {"scores": None, "weights": {}})
    best["weights"] = upgrade_tensor_keys(best["weights"])
    upgrade_agent_state(state["agent"])
    state["learner"] = _upgrade_learner_1_to_2(state["learner"])


def _upgrade_learner_1_to_2(learner: dict[str, Any]) -> dict[str, Any]:
    modules = learner["parts"]
    modules["policy"] = {
        re.sub(r"^side_head\.", "auxiliary_losses.0.head.", key): tensor
        for key, tensor in upgrade_tensor_keys(modules["policy"]).items()
    }
    rollout = learner.get("rollout")
    if rollout is not None:
        names = ("action_probs", "features", "active_clause", "is_front_free")
        rollout["targets"] = [dict(zip(names, arrays, strict=False)) for arrays in rollout.pop("notes")]
    # The learner drew from the global generators, so its own continue their streams.
    old_generators = learner["random"]
    generators = {"numpy": old_generators["numpy"], "cpu": old_generators["torch"], "cuda": old_generators["cuda"]}
    other_generators = {"python": old_generators["python"], "action_space": old_generators.get("actions")}
    return {
        "collector": {"has_seen_reward": learner["counters"].pop("has_seen_reward", False)},
        "counters": learner["counters"],
        "modules": modules,
        "tensors": learner["tensors"],
        "logger": {"means": learner["means"], "counts": learner["counts"], "dumped": learner.get("dumped", {})},
        "generators": generators,
        "global_generators": generators | other_generators,
        "hidden_states": learner.get("memory"),
        "pending_rollout": rollout,
        "replay_buffer": learner.get("replay"),
    }


# The step at index n leads from format n + 1 to the next.
CHECKPOINT_STEPS: list[Callable[[dict[str, Any]], None]] = [_upgrade_1_to_2]
