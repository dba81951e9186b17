import pytest
from helpers import EXAMPLES, RELEASED, build_run_spec, write_config

import gridschool

MODEL = RELEASED / "0.1.0-ppo-view"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("level.gym_id=MiniGrid-Empty-6x6", "is not GoToRedBall"),
        ("level.gym_id=MiniGrid-DoorKey-5x5-v0", "or level=MiniGrid-DoorKey-5x5-v0"),
        ("level.name=Synth", "is the name of BabyAI-Synth-v0"),
        ("level.name=BabyAI-Synth-v0", "reads as a gym id"),
        ("level=Unlock", "could be BabyAI-Unlock-v1 or MiniGrid-Unlock-v0"),
        ("level=DoorKey-8x9", "Did you mean 'DoorKey-8x8'?"),
        ("step_caps=native level.max_steps=9", "gives every level MiniGrid's time limit"),
        ("curriculum=babyai level=Synth", "level=Synth would do nothing"),
        ("curriculum=single_room level.max_steps=32", "use curriculum.max_steps"),
        ("curriculum.max_steps=9 level.max_steps=32", "curriculum.max_steps replaces it"),
        ("level=custom level.gym_id=MiniGrid-GoToDoor-5x5-v0 level.may_end_on_done=false", "the masks forbid"),
        (
            "level=custom level.gym_id=unusual_levels:StepPenalty-v0 behavior.action_masks=true",
            "level.may_change_rules=false",
        ),
        (f"algorithm=none train.init_from={MODEL}", "does not train"),
        (f"behavior.model={MODEL}", "add behavior=inference"),
        (f"behavior=heuristic behavior.model={MODEL}", "a heuristic plays"),
        ("behavior.heuristic=random", "Add behavior=heuristic"),
        ("behavior.take_actions_between_decisions=false", "decision_period is 1"),
        ("sensor.terrain_reach=20", "more than 14 steps away"),
        ("algorithm.net_arch=[] algorithm.activation_fn=tanh", "no hidden layer"),
        ("algorithm=ppo algorithm.batch_size=8192", "a rollout has only 1024 steps"),
        ("algorithm=ppo algorithm.share_features_extractor=false algorithm.precision=bfloat16", "shared encoder"),
        (
            "algorithm=tqc_discrete algorithm.share_features_extractor=false algorithm.actor_loss_weight=1",
            "there is none",
        ),
        ("algorithm.train_freq=2 algorithm.gradient_steps=1 algorithm.replay_ratio=8", "fix the ratio"),
        ("algorithm.gradient_steps=1 algorithm.replay_ratio=3", "cannot give algorithm.replay_ratio=3"),
        ("algorithm=ppo train.n_envs=2048 train.total_steps=8e3", "the first update follows step 8,192"),
        ("train.total_steps=512", "would end the run untrained"),
        (f"--config-dir {EXAMPLES} algorithm=a2c +algorithm.options.tensorboard_log=logs", "would be ignored"),
        (f"--config-dir {EXAMPLES} algorithm=a2c +algorithm.options.n_step=3", "Did you mean 'n_steps'?"),
        ("hydra/launcher=joblib", "add -m"),
        ("-m seed=1,2 hydra.run.dir=here", "use hydra.sweep.dir"),
        ("memory=gru algorithm.share_features_extractor=false", "share one state"),
        ("memory=gru algorithm.buffer_size=512", "must hold memory.sequence_length=16"),
        ("memory=gru algorithm.batch_size=8", "must hold a sequence"),
        ("memory=gru behavior=heuristic", "a heuristic plays"),
        ("memory=gru memory.turning=true behavior.decision_period=2", "to see each turn"),
        ("-m memory=gru memory.sequence_length=8,32 algorithm=ppo algorithm.n_steps=16", "must be a multiple"),
        ("memory=gru algorithm=ppo algorithm.n_steps=24", "must be a multiple of memory.sequence_length=16"),
        ("memory.size=32", "It needs memory=gru"),
        ("sensor.max_words=9", "It needs sensor=bare"),
        ("bonus=explore bonus.weight=0 bonus.count_carried=false", "bonus.weight is 0"),
        ("bonus=explore bonus.weight=0 bonus.interaction_weight=0 bonus.sighting_weight=0", "would give no reward"),
        (f"--config-dir {EXAMPLES} algorithm=a2c memory=gru", "one of gridschool's learners"),
        ("level.num_objects=8", "only describes the level"),
        ("-m level=GoToLocal level.num_objects=2,8", "only describes the level"),
        ("behavior.action_masks=false level.may_end_on_done=true", "it shapes the action masks"),
        (
            "level=unusual_levels:StepPenalty-v0 behavior.action_masks=false level.may_change_rules=false",
            "shapes the action",
        ),
        ("algorithm=ppo eval.episodes=${train.n_envs}", "train.n_envs, which then needs a number"),
        (f"--config-path {RELEASED / '0.8.0/taught/.hydra'} +level=GoTo", "has values and no groups"),
        ("level.difficulty=3", "only describes the level"),
        ("train.target_success=null eval.confirm_episodes=10", "no target to confirm"),
        ("train.total_steps=null algorithm.final_learning_rate_share=0.5", "its schedule needs train.total_steps"),
        ("algorithm=ppo train.teacher=bot teaching.weight=0 teaching.final_share=0.5", "teaching.weight is 0"),
        ("behavior=heuristic behavior.heuristic=random sensor=view", "random reads no sensor"),
        ("behavior=heuristic behavior.heuristic=random behavior.stack=2", "random reads no sensor"),
        ("behavior=heuristic sensor.radius=3", "bot reads no sensor"),
        ("behavior.use_child_sensors=false", "behavior.child_sensors is empty"),
        ("+lr=0.1", "Unknown key 'lr'"),
    ],
)
def test_ineffective_or_misleading_key_is_rejected(rejection, arguments, cause):
    assert cause in rejection(*arguments.split())


def test_time_limit_applies_to_the_curriculum_or_the_named_level():
    def get_time_limits(*overrides):
        return [level.max_steps for level in build_run_spec("curriculum=single_room", *overrides).levels]

    assert get_time_limits("curriculum.max_steps=20") == [20] * 4
    assert get_time_limits("level=GoToLocal", "level.max_steps=20") == [64, 64, 20, 64]


def test_added_key_can_be_interpolated():
    assert build_run_spec("+lr=0.25", "algorithm.learning_rate=${lr}").config.algorithm.learning_rate == 0.25


@pytest.mark.parametrize(
    ("name", "gym_id"),
    [
        ("gotoseq", "BabyAI-GoToSeq-v0"),
        ("DoorKey-8x8", "MiniGrid-DoorKey-8x8-v0"),
        ("MiniGrid-Unlock", "MiniGrid-Unlock-v0"),
        ("ObstructedMaze-Full", "MiniGrid-ObstructedMaze-Full-v1"),
        ("MiniGrid-ObstructedMaze-Full-v0", "MiniGrid-ObstructedMaze-Full-v0"),
        ("unusual_levels:Cell-v0", "unusual_levels:Cell-v0"),
    ],
)
def test_level_accepts_a_gym_id_or_its_short_name(name, gym_id):
    write_config("experiment/mine.yaml", f"# @package _global_\ndefaults:\n  - override /level: '{name}'")
    expected = build_run_spec("level=custom", f"level.gym_id={gym_id}").levels
    assert (
        build_run_spec(f"level={name}").levels
        == build_run_spec("experiment=mine", config_dir="mine").levels
        == expected
    )
    assert build_run_spec(f"curriculum.stages=[['{name}']]").levels == expected


def test_native_time_limits_apply_to_every_level():
    assert {level.max_steps for level in build_run_spec("curriculum=babyai", "step_caps=native").levels} == {None}
    env = gridschool.make_env("GoTo", step_caps="native")
    env.reset(seed=0)
    assert env.agent.world.get_unwrapped_env(0).max_steps == 576


def test_stages_may_refer_to_the_level():
    stages = build_run_spec("curriculum.stages=[[GoToObj],['${level.name}']]", "level=GoTo").stages
    assert [level.name for (level,) in stages] == ["GoToObj", "GoTo"]


def test_derived_level_inherits_no_rules_or_fallback_ids():
    write_config("level/Door.yaml", "defaults: [GoToRedBall, _self_]\nname: Door\ngym_id: MiniGrid-GoToDoor-5x5-v0")
    (level,) = build_run_spec("level=Door", config_dir="mine").levels
    assert (level.fallback_gym_ids, level.may_end_on_done) == ((), True)


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("seed: 3", None),
        ("defaults:\n  - override /level: GoToRedBall", ["GoToRedBall"]),
        ("defaults:\n  - override /level: GoTo", ["GoTo"]),
    ],
)
def test_experiment_overrides_the_model_level_only_if_it_names_one(text, levels):
    write_config("experiment/mine.yaml", f"# @package _global_\n{text}")
    model = RELEASED / "0.2.0-sweep/0_ppo_seed-1"
    run_spec = build_run_spec("experiment=mine", "behavior=inference", f"behavior.model={model}", config_dir="mine")
    assert [level.name for level in run_spec.levels] == (levels or ["GoToObj"])


def test_main_config_overrides_the_model_level(cli):
    write_config(
        "test.yaml", "defaults:\n  - config\n  - override level: OpenDoor\n  - override behavior: inference\n  - _self_"
    )
    process = cli(
        "--config-dir",
        "mine",
        "--config-name",
        "test",
        f"behavior.model={MODEL}",
        "eval.episodes=1",
        "wandb.mode=disabled",
    )
    assert "OpenDoor (BabyAI-OpenDoor-v0)" in process.stdout


def test_heuristic_run_has_no_algorithm():
    assert build_run_spec("behavior=heuristic").config.algorithm.name == "none"
