"""Upgrades the parsed JSON of stored files to the newest format. It also has the format steps of runs and sweeps."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from gridschool.storage.migrations.checkpoint import CHECKPOINT_STEPS
from gridschool.storage.migrations.model import MODEL_STEPS
from gridschool.utils.dotted_keys import flatten_config, get_override_key

JsonObject = dict[str, Any]
Kind = Literal["model", "run", "result", "state", "sweep"]


class AddedKey(NamedTuple):
    """A config key that older files lack.

    Attributes:
        key: The dotted key.
        value: The value that preserves the behavior of those files.
        options: The options of the key's group that have it. It is empty if all do.
    """

    key: str
    value: Any
    options: tuple[str, ...] = ()


ADDED_KEYS = (
    AddedKey("curriculum.max_steps", None),
    AddedKey("level.may_change_rules", None),
    AddedKey("wandb.name", None),
    AddedKey("step_caps", "registry"),
    AddedKey("bonus", {"name": "none"}),
    AddedKey("bonus.interaction_weight", 0.0, ("explore",)),
    AddedKey("bonus.sighting_weight", 0.0, ("explore",)),
    AddedKey("memory", {"name": "none"}),
    AddedKey("memory.pointing", False, ("gru",)),
    AddedKey("algorithm.muon", False, ("ppo", "imitation")),
    AddedKey("algorithm.overlap", False, ("ppo", "imitation")),
    AddedKey("algorithm.greedy_share", 0.0, ("ppo",)),
    AddedKey("memory.agenda", False, ("gru",)),
    AddedKey("memory.odometer", False, ("gru",)),
    AddedKey("bonus.fade", True, ("explore",)),
    AddedKey("train.step_caps", None),
    AddedKey("sensor.trail", False, ("map",)),
    AddedKey("algorithm.choice_gain", 1.0, ("tqc", "sac")),
    AddedKey("train.teacher", None),
    AddedKey("train.callbacks", []),
    AddedKey("curriculum.type", None),
    AddedKey("curriculum.options", {}),
    AddedKey("teaching", {"weight": 1.0, "final_share": 0.05, "far_share": 1.0, "side_weight": 0.0}),
    AddedKey("max_batched_runs", "auto"),
)
# Up to release 0.8.0, these keys were stored as null if they were derived.
_KEYS_DERIVED_FROM_NULL = (
    "algorithm.gamma",
    "algorithm.train_freq",
    "algorithm.gradient_steps",
    "eval.every_steps",
    "train.step_caps",
    "level.may_end_on_done",
    "level.may_hide_in_boxes",
    "level.may_change_rules",
)
# The levels for which the registry set a time limit in run format 2.
_TIME_LIMITED_LEVELS = (
    "BossLevel",
    "GoTo",
    "GoToLocal",
    "GoToObj",
    "GoToRedBall",
    "OpenDoor",
    "PickupLoc",
    "PutNextLocal",
    "Synth",
    "UnlockLocal",
)

# The first of these keys that the config of any other learner has identifies the learner that it subclasses.
_LEARNER_SIGNATURES = {
    "gae_lambda": "ppo",
    "n_epochs": "imitation",
    "shift_gain": "tqc_discrete",
    "huber_threshold": "tqc",
    "replay_ratio": "sac",
}


def add_missing_keys(config: JsonObject) -> None:
    """Add to a stored `config`, in place, each key of `ADDED_KEYS` that it lacks."""
    for key, value, options in ADDED_KEYS:
        group, _, name = key.rpartition(".")
        section = config.get(group) if group else config
        if not isinstance(section, dict):
            continue
        if not options or _find_built_in_option(section) in options:
            section.setdefault(name, deepcopy(value))
    # Custom algorithms may have a catalog's networks too, so no list of options identifies them.
    algorithm = config.get("algorithm")
    if isinstance(algorithm, dict) and "features_dim" in algorithm:
        algorithm.setdefault("encoder", "full")


def _find_built_in_option(section: JsonObject) -> str | None:
    """Return the built-in option whose keys a stored `section` has. A custom class's name says nothing about that."""
    name = None if "type" in section else section.get("name")
    if name in _LEARNER_SIGNATURES.values():
        return name
    return next((option for key, option in _LEARNER_SIGNATURES.items() if key in section), name)


def get_newest_format(kind: Kind) -> int:
    """Return the format version in which this release writes files of `kind`."""
    return len(_STEPS[kind]) + 1


def upgrade(kind: Kind, stored: JsonObject) -> JsonObject:
    """Return the file content `stored` in the newest format. It is modified, and is not checked for malformed data."""
    for step in _STEPS[kind][stored["format"] - 1 :]:
        step(stored)
    if kind == "run":
        add_missing_keys(stored["settings"])
    if kind == "sweep":
        run_format = stored.pop("run_format")
        stored["pending"] = {
            name: upgrade("run", run | {"format": run_format}) for name, run in stored["pending"].items()
        }
    if kind == "model":
        for level in stored["levels"]:
            add_missing_keys({"level": level, "sensor": stored["brain"]["sensor"]})
    return stored | {"format": get_newest_format(kind)}


def list_legacy_derived_keys(values: JsonObject, explicit_keys: Collection[str]) -> list[str]:
    """Return the keys that a release up to 0.8.0 derived.

    Args:
        values: The run's config, by dotted key.
        explicit_keys: The keys and groups that the user set.
    """
    keys = [key for key in _KEYS_DERIVED_FROM_NULL if values.get(key, "") is None]
    keys += [key for key in ("device", "algorithm.precision") if values.get(key) == "auto"]
    candidates = ["behavior.action_masks", "memory.turning", "memory.sequence_length"]
    algorithm = None if "algorithm.type" in values else values.get("algorithm.name")
    if algorithm in ("ppo", "imitation"):
        candidates += ["algorithm.n_steps", "algorithm.batch_size", "algorithm.ent_coef", "train.n_envs"]
    loads_model = values.get("behavior.model") and values.get("behavior.type") != "heuristic_only"
    if loads_model and {"level", "level.gym_id", "curriculum", "curriculum.stages"}.isdisjoint(explicit_keys):
        candidates.append("curriculum.stages")
        candidates += [key for key in values if key.startswith("level.")]
    keys += [key for key in candidates if key in values and key not in explicit_keys]
    return list(dict.fromkeys(keys))


def _upgrade_run_1_to_2(run: JsonObject) -> None:
    """Add the explicit keys and the config hash, and pin the dynamics and update schedule that format 1 implied."""
    config = run["settings"]
    run["stated"] = [get_override_key(override) for override in run["overrides"]]
    run["setting_digest"] = _compute_initial_config_hash(config, run.get("first_values", {}))
    if "level" in config:
        config["level"]["may_change_rules"] = False
    if "replay_ratio" in config.get("algorithm", {}):
        _pin_rounded_schedule(config["algorithm"], config["train"]["n_envs"])


def _upgrade_run_2_to_3(run: JsonObject) -> None:
    """Pin `gamma` to 0.98 if it was derived and a level had MiniGrid's native time limit, as format 2 implied."""
    config = run["settings"]
    if config.get("algorithm", {}).get("gamma", 0) is not None:
        return
    has_time_limit = {name.casefold(): True for name in _TIME_LIMITED_LEVELS}
    has_time_limit[config["level"]["name"].casefold()] = bool(config["level"]["max_steps"])
    curriculum = config["curriculum"]
    level_names = [name.casefold() for stage in curriculum["stages"] for name in stage]
    all_have_time_limits = curriculum.get("max_steps") or all(has_time_limit.get(name) for name in level_names)
    if config.get("step_caps") == "native" or not all_have_time_limits:
        config["algorithm"]["gamma"] = 0.98


def _upgrade_run_3_to_4(run: JsonObject) -> None:
    """Replace the list of explicit keys with the list of derived keys, and add `is_trial` and `content_hashes`."""
    explicit_keys = set(run.pop("stated"))
    add_missing_keys(run["settings"])
    run["derived_keys"] = list_legacy_derived_keys(flatten_config(run["settings"]), explicit_keys)
    run["is_trial"] = None
    target = run.get("subject")
    if target and target["fingerprint"]:
        run["content_hashes"] = {"behavior.model": target["fingerprint"]}


def _compute_initial_config_hash(config: JsonObject, first_values: JsonObject) -> str:
    """Return the hash that release 0.2.0 put in the name of the run's wandb group at the first start."""
    initial_config = json.loads(json.dumps(config))
    for key, value in first_values.items():
        group, _, name = key.rpartition(".")
        section = initial_config[group] if group else initial_config
        section[name] = value
    for key in ("seed", "profile", "trust", "wandb", "checkpoint"):
        initial_config.pop(key, None)
    return hashlib.sha256(json.dumps(initial_config, sort_keys=True).encode()).hexdigest()[:6]


def _pin_rounded_schedule(algorithm: JsonObject, n_envs: int) -> None:
    """Pin the integer update schedule to which format 1 rounded `replay_ratio`, and store the effective ratio."""
    updates_per_step = algorithm["replay_ratio"] * n_envs / algorithm["batch_size"]
    train_freq = algorithm["train_freq"] or max(1, round((algorithm["gradient_steps"] or 1) / updates_per_step))
    gradient_steps = algorithm["gradient_steps"] or max(1, round(updates_per_step * train_freq))
    if gradient_steps != updates_per_step * train_freq:
        ratio = gradient_steps * algorithm["batch_size"] / (train_freq * n_envs)
        algorithm.update(train_freq=train_freq, gradient_steps=gradient_steps, replay_ratio=ratio)


def _upgrade_sweep_1_to_2(sweep: JsonObject) -> None:
    """Add `pending` and `search`. Format 1 was written only for a grid, after all its directories existed."""
    sweep.update(pending={}, search=None)


def _upgrade_sweep_2_to_3(sweep: JsonObject) -> None:
    """Rename two keys, and add the format of the pending runs, which was 2 or 3 and was not recorded."""
    sweep["run_format"] = 3
    sweep["directories"] = sweep.pop("folders")
    if sweep["search"]:
        sweep["search"]["requested"] = sweep["search"].pop("asked")


# The step at index n upgrades format n + 1 to n + 2.
_STEPS: dict[Kind, Sequence[Callable[[JsonObject], None]]] = {
    "model": MODEL_STEPS,
    "run": [_upgrade_run_1_to_2, _upgrade_run_2_to_3, _upgrade_run_3_to_4],
    "result": [],
    "state": CHECKPOINT_STEPS,
    "sweep": [_upgrade_sweep_1_to_2, _upgrade_sweep_2_to_3],
}
