"""Opens a run's teacher, and checks that it is compatible with the learner."""

from pathlib import Path

from gridschool.agents.agent import check_level_compatibility
from gridschool.agents.body import build_body
from gridschool.babyai.config import RecipeGruConfig
from gridschool.config.run_config import BOT
from gridschool.config.run_spec import RunSpec
from gridschool.demonstrations.dataset import Dataset, has_minari_metadata, is_dataset
from gridschool.inference.metadata import TeacherKind
from gridschool.utils.errors import InputError, KeyDoesNotApplyError
from gridschool.worlds.level_probe import get_level_properties

_TEACHER_VALUES = "bot, a run, an .onnx file or a directory of demonstrations"


def get_teacher_kind(run_spec: RunSpec) -> TeacherKind | None:
    """Return what `train.teacher` of `run_spec` names, or `None` if the run has no teacher."""
    teacher = run_spec.config.train.teacher
    if teacher is None or not run_spec.trains:
        return None
    if teacher == BOT:
        return "bot"
    path = Path(teacher)
    # A run may hold a copy of a dataset's metadata, for provenance.
    if is_dataset(path) or (not (path / "model").exists() and has_minari_metadata(path)):
        return "demonstrations"
    return "model"


def open_demonstrations(run_spec: RunSpec) -> Dataset:
    return Dataset(Path(str(run_spec.config.train.teacher)))


def compute_teacher_hash(run_spec: RunSpec) -> str | None:
    """Return a value that changes when the teacher of `run_spec` is replaced by other weights or demonstrations."""
    kind = get_teacher_kind(run_spec)
    if kind == "model" and run_spec.teacher_behavior.model:
        return run_spec.teacher_behavior.model.compute_hash()
    if kind == "demonstrations":
        return open_demonstrations(run_spec).size_summary
    return kind


def teacher_has_routes(run_spec: RunSpec) -> bool:
    return get_teacher_kind(run_spec) == "model" and run_spec.teacher_behavior.brain.sensor.name == "routes"


def check_teacher(run_spec: RunSpec) -> None:
    """Raise `InputError` unless the teacher and the learner of `run_spec`, which trains, are compatible."""
    kind = get_teacher_kind(run_spec)
    learner = run_spec.learner
    if kind is None:
        if learner.requires_teacher:
            raise InputError(f"algorithm={learner.name} needs train.teacher: {_TEACHER_VALUES}.")
        _check_recipe(run_spec)
        return

    path = Path(str(run_spec.config.train.teacher))
    if kind != "bot" and not path.exists():
        raise InputError(f"'{path}' does not exist. train.teacher takes {_TEACHER_VALUES}.")
    if kind == "demonstrations" and (path / "model").exists():
        raise InputError(f"'{path}' holds both a model and demonstrations. Name its model/ or its data/ directory.")
    if not learner.supports_teacher:
        raise KeyDoesNotApplyError(
            "train.teacher", f"train.teacher needs algorithm=imitation or ppo, not {learner.name}."
        )
    brain = run_spec.behavior.brain
    if brain.decision_period > 1 or not build_body(brain, 1).coding.is_direct:
        raise InputError(
            "A teacher's target is one of MiniGrid's actions at every step, so the student needs "
            "behavior.decision_period=1, behavior.actuators=single and no child actuators."
        )
    _check_recipe(run_spec)
    if run_spec.config.teaching.side_weight:
        if kind != "model":
            raise InputError("teaching.side_weight needs a model as the teacher. Set it to 0.")
        if not learner.get_value("share_features_extractor"):
            raise InputError("teaching.side_weight needs algorithm.share_features_extractor=true.")

    if kind == "bot":
        _check_bot(run_spec)
    elif kind == "demonstrations":
        _check_demonstrations(run_spec)
    else:
        _check_model(run_spec)


def _check_bot(run_spec: RunSpec) -> None:
    for level in run_spec.levels:
        if not get_level_properties(level).is_babyai:
            raise InputError(f"The bot teaches only BabyAI levels, not '{level.name}'.")


def _check_demonstrations(run_spec: RunSpec) -> None:
    if not run_spec.learner.supports_demonstrations:
        name = run_spec.learner.name
        raise InputError(
            f"algorithm={name} learns on its own episodes, for which demonstrations have no targets. Use "
            f"algorithm=imitation, and then start {name} from that run with train.init_from."
        )
    if len(run_spec.levels) > 1:
        raise InputError("A directory of demonstrations teaches one level, so it cannot be used with a curriculum.")
    open_demonstrations(run_spec).check_compatibility(run_spec.levels[0])


def _check_model(run_spec: RunSpec) -> None:
    brain = run_spec.teacher_behavior.brain
    check_level_compatibility(brain, run_spec.levels)
    if brain.decision_period > 1:
        raise InputError(
            f"The teacher decides only every {brain.decision_period} steps, and must give a target on each."
        )


def _check_recipe(run_spec: RunSpec) -> None:
    config = run_spec.config
    key = config.memory.recipe_key if isinstance(config.memory, RecipeGruConfig) else None
    if key is None:
        return
    if not teacher_has_routes(run_spec):
        raise InputError(
            f"{key} learns from auxiliary losses, so it needs a train.teacher with the routes sensor, such as a run of "
            "experiment=babyai."
        )
    if not config.teaching.side_weight:
        raise InputError(f"{key} learns from auxiliary losses, so it needs a teaching.side_weight above 0.")
    if config.sensor.name != "bare":
        raise InputError(f"{key} reads the mission's words, so it needs sensor=bare.")
    if run_spec.catalog is not None:
        raise InputError(f"{key} selects a catalog itself, so it cannot be used with algorithm.catalog.")
