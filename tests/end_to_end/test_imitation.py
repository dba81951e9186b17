"""Learning from a teacher: demonstrations, BabyAI's bot or a trained model."""

import json
import shutil
import warnings
from pathlib import Path

import gymnasium as gym
import minari
import pytest
import torch
from gymnasium import spaces
from helpers import (
    LEVEL_NAMES,
    RELEASED,
    build_run_spec,
    have_equal_weights,
    load_metrics,
    load_result,
    resume_run,
    run_short_training,
    simulate_killed_run,
)
from minari.data_collector import EpisodeBuffer
from minigrid.wrappers import FullyObsWrapper
from tiny_runs import assert_same_evaluation, load_network, load_parameter_vector, run_inference, run_tiny_training

from gridschool.babyai.clause_attention import ClauseAttention
from gridschool.babyai.mission_parser import CLAUSE_SIZE
from gridschool.babyai.mission_sensor import encode_mission
from gridschool.cli.main import main
from gridschool.sensors.tokenizer import encode_words

MAP_RUN = RELEASED / "0.3.0-ppo-map"
ROUTES_RUN = RELEASED / "0.1.0-tqc_discrete-routes"
RECURRENT_RUN = RELEASED / "0.4.0-ppo-bare-gru"
# Demonstrations of GoToObj.
STORED_DATASET = RELEASED / "0.8.0/dataset"
STUDENT_OVERRIDES = [
    "sensor=bare",
    "memory=gru",
    "memory.sequence_length=4",
    "behavior.action_masks=false",
    "level=GoToObj",
]
EMPTY_GYM_ID = "MiniGrid-Empty-5x5-v0"
ACTIONS_TO_GOAL = (2, 2, 1, 2, 2)


@pytest.fixture
def create_minari_dataset(monkeypatch):
    """Return a function that writes one episode of an empty room with Minari's API, and returns the dataset's path."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))

    def create_dataset(wrapper=gym.Wrapper, stored_actions=ACTIONS_TO_GOAL):
        env = wrapper(gym.make(EMPTY_GYM_ID))
        first_observation, _ = env.reset(seed=0)
        steps = [env.step(action) for action in ACTIONS_TO_GOAL]
        next_observations, rewards, terminations, truncations, _ = map(list, zip(*steps, strict=True))
        observations = [first_observation, *next_observations]
        episode = EpisodeBuffer(
            id=0,
            seed=0,
            observations={key: [observation[key] for observation in observations] for key in first_observation},
            actions=list(stored_actions),
            rewards=rewards,
            terminations=terminations,
            truncations=truncations,
        )
        observation_space = spaces.Dict({**env.observation_space.spaces, "mission": spaces.Text(99)})
        with warnings.catch_warnings(action="ignore"):
            minari.create_dataset_from_buffers("walk-v0", [episode], EMPTY_GYM_ID, observation_space=observation_space)
        return Path("minari/walk-v0")

    return create_dataset


def load_model_metadata(result):
    return json.loads(Path(result["run_dir"], "model/model.json").read_text())


@pytest.mark.parametrize("teacher", ["demonstrations", "bot", str(MAP_RUN)], ids=["demonstrations", "bot", "model"])
def test_student_learns_from_teacher(teacher, cli):
    if teacher == "demonstrations":
        main(["record", "bot", "--level", "GoToObj", "--episodes", "60", "--workers", "1", "--out", "recorded"])
        teacher = str(Path("recorded").absolute())
    result = run_short_training(
        "algorithm=imitation",
        "algorithm.features_dim=32",
        "algorithm.learning_rate=1e-2",
        "algorithm.n_steps=4",
        "algorithm.batch_size=64",
        *STUDENT_OVERRIDES,
        "level.max_steps=16",
        f"train.teacher={teacher}",
        "train.n_envs=32",
        "train.total_steps=2560",
        "eval.episodes=30",
        "hydra.run.dir=run",
    )
    # A random policy succeeds in about 10% of the episodes.
    assert result["levels"]["GoToObj"]["greedy_success_rate"] > 0.5
    assert result["teacher"] == teacher
    assert result["reward"] is None
    assert f"masks off, teacher {Path(teacher).name}" in cli("report", "run").stdout


def test_third_party_dataset_is_cloned(create_minari_dataset):
    teacher = create_minari_dataset()
    result = run_tiny_training(
        "imitation",
        "level=Empty-5x5",
        f"train.teacher={teacher}",
        "train.total_steps=512",
        "algorithm.learning_rate=0.02",
    )
    assert result["levels"][EMPTY_GYM_ID]["greedy_success_rate"] == 1


@pytest.mark.parametrize(
    ("dataset_options", "level", "message"),
    [
        ({}, "GoToObj", "Add level=MiniGrid-Empty-5x5-v0"),
        ({"wrapper": FullyObsWrapper}, "Empty-5x5", "not the encoded view"),
        ({"stored_actions": (2, 2, 1, 2, 9)}, "Empty-5x5", "not one of the level's 7"),
    ],
    ids=["level", "observations", "actions"],
)
def test_incompatible_dataset_is_rejected(create_minari_dataset, rejection, dataset_options, level, message):
    teacher = create_minari_dataset(**dataset_options)
    assert message in rejection("algorithm=imitation", f"level={level}", f"train.teacher={teacher}")


def test_dataset_without_spaces_is_rejected(create_minari_dataset, rejection):
    """Minari would infer the spaces by importing the environment that the dataset names."""
    teacher = create_minari_dataset()
    metadata_file = teacher / "data/metadata.json"
    metadata = json.loads(metadata_file.read_text())
    metadata_file.write_text(json.dumps({key: value for key, value in metadata.items() if "space" not in key}))
    message = rejection("algorithm=imitation", "level=Empty-5x5", f"train.teacher={teacher}")
    assert "does not state its observation" in message


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("algorithm=imitation", "needs train.teacher"),
        ("algorithm=imitation train.teacher=missing", "does not exist"),
        ("algorithm=tqc train.teacher=bot", "needs algorithm=imitation or ppo"),
        ("algorithm=ppo train.teacher=bot world=envpool", "use world=minigrid"),
        ("algorithm=ppo train.teacher=bot level=Empty-5x5", "only BabyAI levels"),
        ("algorithm=ppo train.teacher=bot behavior.actuators=split", "behavior.actuators=single"),
        ("algorithm=ppo train.teacher=bot teaching.side_weight=1", "needs a model as the teacher"),
        ("algorithm=ppo train.teacher=bot teaching.far_share=0.5", "routes sensor"),
        ("algorithm=ppo sensor=bare memory=gru memory.pointing=true", "learns from auxiliary losses"),
        ("algorithm=ppo sensor=bare memory=gru memory.agenda=true", "learns from auxiliary losses"),
        ("algorithm=ppo memory=gru memory.agenda=true memory.pointing=true", "two ways to pick a clause"),
        ("algorithm=ppo memory=gru memory.odometer=true", "part of an agenda"),
        ("algorithm=ppo train.teacher=bot train.reward=subgoal", "train.reward=subgoal needs sensor=routes"),
        ("experiment=babyai_bare", "a run of experiment=babyai"),
        ("algorithm=ppo teaching.weight=2", "there is no train.teacher"),
        ("algorithm=imitation train.teacher=bot bonus=explore", "with no reward"),
        ("algorithm=ppo level=GoToObj train.teacher={dataset}", "train.init_from"),
        ("algorithm=imitation train.teacher={dataset} curriculum=single_room", "teaches one level"),
    ],
)
def test_invalid_teacher_configuration_is_rejected(rejection, overrides, message):
    assert message in rejection(*[override.format(dataset=STORED_DATASET) for override in overrides.split()])


RESUME_CASES = {
    "demonstrations": ["imitation", f"train.teacher={STORED_DATASET}"],
    "bot": ["imitation", "train.teacher=bot"],
    "recurrent_teacher": ["ppo", f"train.teacher={RECURRENT_RUN}"],
    "clause_attention": [
        "ppo",
        f"train.teacher={ROUTES_RUN}",
        "train.reward=clause",
        "teaching.side_weight=1",
        "teaching.far_share=0.2",
        "memory.pointing=true",
        "algorithm.muon=true",
        "algorithm.features_dim=64",
    ],
    "subgoal_tracker": [
        "ppo",
        f"train.teacher={ROUTES_RUN}",
        "train.reward=subgoal",
        "teaching.side_weight=1",
        "memory.agenda=true",
        "memory.odometer=true",
        "algorithm.overlap=true",
        "algorithm.greedy_share=0.25",
    ],
}


@pytest.mark.parametrize("case", RESUME_CASES)
def test_resumed_student_matches_uninterrupted_student(case):
    # With a time limit of 12, the checkpoint after 16 steps of each environment falls inside an episode.
    schedule = ["level.max_steps=12", "train.total_steps=128", "checkpoint.every_steps=64", "hydra.run.dir=run"]
    run_tiny_training(*RESUME_CASES[case], *STUDENT_OVERRIDES, *schedule)
    resumed_directory = simulate_killed_run("run")
    resume_run(resumed_directory)
    assert "Resuming after 64 steps." in (resumed_directory / "gridschool.log").read_text()
    assert have_equal_weights(resumed_directory, "run")


@pytest.fixture(scope="module")
def student_run(tmp_path_factory):
    """The result of PPO with a teacher and an auxiliary loss."""
    return run_tiny_training(
        "ppo",
        *STUDENT_OVERRIDES,
        f"train.teacher={ROUTES_RUN}",
        "teaching.side_weight=1",
        "train.total_steps=160",
        "eval.every_steps=32",
        f"hydra.run.dir={tmp_path_factory.mktemp('student') / 'run'}",
    )


def test_teacher_weight_decays_linearly(student_run):
    teacher_weights = [row["train/teacher_weight"] for row in load_metrics(student_run["run_dir"])[:4]]
    assert teacher_weights == pytest.approx([0.81, 0.62, 0.43, 0.24])


def test_student_model_has_the_architecture_of_a_model_without_teacher(student_run):
    metadata = load_model_metadata(student_run)
    expected_metadata = load_model_metadata(run_tiny_training("ppo", *STUDENT_OVERRIDES))
    assert metadata == expected_metadata | {"weights_sha256": metadata["weights_sha256"], "teacher": "model"}


def test_inference_reports_the_teacher_of_its_model(student_run):
    result = run_inference(student_run["run_dir"])
    assert result["teacher"] == "model"
    assert_same_evaluation(result, student_run)


def test_zero_teacher_weight_gives_the_update_of_plain_ppo():
    overrides = ["level=GoToRedBall", "train.n_envs=16", "train.total_steps=400", "algorithm.batch_size=64"]
    # A teacher changes these derived defaults.
    overrides += [
        "algorithm.gae_lambda=0.8",
        "algorithm.greedy_share=0",
        "algorithm.ent_coef=0.01",
        "algorithm.vf_coef=2",
    ]
    run_tiny_training("ppo", *overrides, "hydra.run.dir=plain")
    run_tiny_training("ppo", *overrides, f"train.teacher={MAP_RUN}", "teaching.weight=0", "hydra.run.dir=student")
    # PPO's policy loss applies only after the first reward.
    assert load_metrics("plain")[0]["rollout/success_rate"] > 0
    # Adam amplifies rounding differences. One update moves a parameter by up to 3e-3.
    torch.testing.assert_close(load_parameter_vector("student"), load_parameter_vector("plain"), atol=5e-4, rtol=0)


def test_clause_attention_student_parses_missions_and_exports(cli):
    result = run_tiny_training(
        "imitation",
        *STUDENT_OVERRIDES,
        f"train.teacher={ROUTES_RUN}",
        "teaching.side_weight=5",
        "memory.pointing=true",
        "world=envpool",
        "train.n_envs=16",
        "train.total_steps=2048",
        "algorithm.learning_rate=0.02",
    )
    modules = load_network(result["run_dir"]).modules()
    (attention,) = [module for module in modules if isinstance(module, ClauseAttention)]
    mission = "go to the blue key"
    clause, _ = attention(torch.tensor([list(encode_words(mission, 72))]), torch.zeros(1, 64))
    assert (clause[0] > 0.5).tolist() == list(encode_mission(mission)[:CLAUSE_SIZE])

    cli("export", result["run_dir"], "--out", "agent.onnx")
    assert_same_evaluation(run_inference("agent.onnx"), result)


def test_run_initialized_from_a_student_reports_its_teacher():
    run_tiny_training("imitation", "level=GoToObj", f"train.teacher={STORED_DATASET}", "hydra.run.dir=student")
    result = run_tiny_training("ppo", "level=GoToObj", "train.init_from=student", "hydra.run.dir=run")
    assert result["teacher"] == "demonstrations"
    resume_run("run", "train.total_steps=96")
    assert load_result("run")["teacher"] == "demonstrations"


def test_resume_rejects_a_teacher_with_changed_weights(rejection):
    shutil.copytree(MAP_RUN, "teacher")
    run_tiny_training("imitation", "train.teacher=teacher", "hydra.run.dir=student")
    shutil.copytree(ROUTES_RUN, "teacher", dirs_exist_ok=True)
    assert "has changed" in rejection("resume", "student", "train.total_steps=96")


def test_record_rejects_a_model_with_changed_weights(cli, rejection):
    shutil.copytree(MAP_RUN, "teacher")
    record_command = ["record", "teacher", "--level", "GoToLocal", "--episodes", 2, "--out"]
    cli(*record_command, "recorded")
    assert "a run's directory" in rejection(*record_command, "teacher")
    shutil.copytree(ROUTES_RUN, "teacher", dirs_exist_ok=True)
    assert "recorded with the weights" in rejection(*record_command, "recorded")


def test_exported_subgoal_tracker_reproduces_the_evaluation(cli):
    run_directory = RELEASED / "taught/0.5.0-babyai_bare"
    overrides = ["level=BossLevel", "step_caps=registry", "eval.episodes=6"]
    expected_result = run_inference(run_directory, *overrides)
    assert expected_result["levels"]["BossLevel"]["greedy_success_rate"] > 0.8
    cli("export", run_directory, "--out", "agent.onnx")
    assert_same_evaluation(run_inference("agent.onnx", *overrides), expected_result)


def test_released_clause_attention_student_reproduces_its_scores():
    run_directory = RELEASED / "taught/0.4.0-pointing"
    stored_scores = load_result(run_directory)["levels"]["GoToObj"]
    scores = run_inference(run_directory)["levels"]["GoToObj"]
    assert scores == stored_scores | {"missions": scores["missions"]}


def test_released_clause_attention_student_resumes():
    shutil.copytree(RELEASED / "taught/0.4.0-pointing", "run")
    shutil.copytree(ROUTES_RUN, "teacher")
    assert load_result("run")["env_steps"] < 3200
    resume_run("run", "train.total_steps=3200")
    assert load_result("run")["env_steps"] == 3200


def test_babyai_bare_uses_short_time_limits_only_for_training():
    run_spec = build_run_spec("experiment=babyai_bare", f"train.teacher={ROUTES_RUN}")
    assert [level.name for level in run_spec.levels] == LEVEL_NAMES
    assert {level.max_steps for level in run_spec.levels} == {None}
    assert run_spec.training_levels == tuple(build_run_spec("curriculum=babyai").levels)
