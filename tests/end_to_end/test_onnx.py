"""Exported ONNX files: ML-Agents' tensor contract, agreement with torch, and loading."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import pytest
from helpers import RELEASED, run_short_training
from tiny_runs import assert_same_evaluation, run_inference, run_tiny_training

import gridschool
from gridschool import InputError
from gridschool.cli.main import main
from gridschool.inference.onnx_session import get_input_columns, import_runtime

STORED_RUN = RELEASED / "0.3.0-ppo-map"
# Every algorithm and every sensor, each with and without a GRU, and every type of actuator.
TRAINING_CASES = [
    "tqc sensor=bare",
    "tqc_discrete sensor=map",
    "sac sensor=routes",
    "ppo sensor=view",
    "tqc sensor=view memory=gru",
    "tqc_discrete sensor=routes memory=gru",
    "sac sensor=map memory=gru",
    "ppo sensor=bare memory=gru",
    "ppo behavior.actuators=split behavior.body=custom_components.ChildBody behavior.observables=examine_all",
    "tqc behavior.actuators=hybrid behavior.child_actuators=[custom_components.HybridActuator]",
    "sac behavior.actuators=split algorithm.share_features_extractor=false",
]


def export_model(run_directory, path="path with spaces/agent.onnx"):
    main(["export", str(run_directory), "--out", str(path), "--trust", "custom_components"])
    return Path(path)


def assert_unity_supports_operators(path):
    lines = (RELEASED.parent / "unity_operators.txt").read_text().splitlines()
    supported_operators = set(" ".join(lines[2:]).split())
    model = onnx.load(path)
    assert {opset.domain: opset.version for opset in model.opset_import} == {"": 15}
    assert {node.op_type for node in model.graph.node} <= supported_operators


class ExportedRun:
    """A trained run, an onnxruntime session of its exported file, and an agent that runs it greedily in torch."""

    def __init__(self, result, path):
        self.result = result
        self.path = path
        self.session = import_runtime().InferenceSession(path)
        self.agent = gridschool.make_agent(
            "PickupLoc", 16, model=result["run_dir"], greedy=True, trust=["custom_components"]
        )
        self.input_columns = get_input_columns(self.agent.body.layout)
        self.continuous_action_count = self.agent.body.action_spec.num_continuous_actions
        self.branch_sizes = list(self.agent.body.action_spec.branch_sizes)
        self.memory_size = self.agent.body.hidden_states.shape[1]

    def compute_outputs(self, observations, hidden_states):
        inputs = {name: observations[:, columns].astype(np.float32) for name, columns in self.input_columns.items()}
        if self.memory_size:
            inputs["recurrent_in"] = hidden_states[:, None]
        output_names = [output.name for output in self.session.get_outputs()]
        return dict(zip(output_names, self.session.run(None, inputs), strict=True))


@pytest.fixture(scope="module", params=TRAINING_CASES)
def exported_run(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("exported")
    result = run_tiny_training(*request.param.split(), "level=PickupLoc", f"hydra.run.dir={directory / 'run'}")
    return ExportedRun(result, export_model(result["run_dir"], directory / "agent.onnx"))


@pytest.fixture(scope="module")
def onnx_path(tmp_path_factory):
    """An export of `STORED_RUN`. The suffix is upper case, which must make no difference."""
    return export_model(STORED_RUN, tmp_path_factory.mktemp("onnx") / "agent.ONNX")


def test_file_uses_only_unity_operators(exported_run):
    assert_unity_supports_operators(exported_run.path)


def test_inputs_follow_the_mlagents_contract(exported_run):
    observation_count = len(exported_run.agent.body.sensors)
    if exported_run.continuous_action_count:
        observation_count += 1
    expected_names = [f"obs_{index}" for index in range(observation_count)]
    if exported_run.branch_sizes:
        expected_names.append("action_masks")
    if exported_run.memory_size:
        expected_names.append("recurrent_in")
    inputs = exported_run.session.get_inputs()
    assert [tensor.name for tensor in inputs] == expected_names
    assert {tensor.type for tensor in inputs} == {"tensor(float)"}


def test_outputs_follow_the_mlagents_contract(exported_run):
    batch_size = 3
    memory_size = exported_run.memory_size
    expected_constants = {"version_number": [3], "memory_size": [memory_size]}
    expected_shapes = {}
    if exported_run.continuous_action_count:
        expected_constants["continuous_action_output_shape"] = [exported_run.continuous_action_count]
        for name in ("continuous_actions", "deterministic_continuous_actions"):
            expected_shapes[name] = (batch_size, exported_run.continuous_action_count)
    if exported_run.branch_sizes:
        expected_constants["discrete_action_output_shape"] = [exported_run.branch_sizes]
        for name in ("discrete_actions", "deterministic_discrete_actions"):
            expected_shapes[name] = (batch_size, len(exported_run.branch_sizes))
    if memory_size:
        expected_shapes["recurrent_out"] = (batch_size, 1, memory_size)

    observations = np.zeros((batch_size, exported_run.agent.body.layout.size))
    outputs = exported_run.compute_outputs(observations, np.zeros((batch_size, memory_size), np.float32))
    assert outputs.keys() == {*expected_constants, *expected_shapes, "action_distribution"}
    assert {name: outputs[name].tolist() for name in expected_constants} == expected_constants
    assert {name: outputs[name].shape for name in expected_shapes} == expected_shapes
    for name, output in outputs.items():
        assert np.isfinite(output).all(), name
        assert output.dtype == (np.int64 if name.endswith("discrete_actions") else np.float32), name


def test_outputs_match_torch(exported_run):
    agent = exported_run.agent
    agent.reset()
    for _ in range(10):
        observations = agent.observations
        outputs = exported_run.compute_outputs(observations, agent.body.hidden_states)
        agent.step()
        if exported_run.memory_size:
            # The end of an episode zeroes the hidden state.
            is_running = agent.body.hidden_states.any(axis=1)
            expected_states = agent.body.hidden_states[is_running]
            np.testing.assert_allclose(outputs["recurrent_out"][is_running, 0], expected_states, rtol=0, atol=1e-4)

        expected_actions = agent.body.actuators.stored_actions
        if exported_run.continuous_action_count:
            greedy_actions = outputs["deterministic_continuous_actions"]
            np.testing.assert_allclose(greedy_actions, expected_actions.continuous_actions.values, rtol=0, atol=1e-5)
            assert (outputs["continuous_actions"] != greedy_actions).any()
        if exported_run.branch_sizes:
            greedy_actions = outputs["deterministic_discrete_actions"]
            np.testing.assert_array_equal(greedy_actions, expected_actions.discrete_actions.values)
            branch_offsets = np.cumsum([0, *exported_run.branch_sizes[:-1]])
            action_masks = observations[:, exported_run.input_columns["action_masks"]]
            assert np.take_along_axis(action_masks, outputs["discrete_actions"] + branch_offsets, axis=1).all()


def test_file_reproduces_the_evaluation(exported_run):
    assert_same_evaluation(run_inference(exported_run.path, "trust=[custom_components]"), exported_run.result)


@pytest.mark.parametrize("run_name", ["taught/0.4.0-pointing", "taught/0.5.0-babyai_bare", "paper/0.6.0-dqn"])
def test_stored_network_uses_only_unity_operators(run_name):
    assert_unity_supports_operators(export_model(RELEASED / run_name))


@pytest.mark.parametrize(
    "overrides",
    [
        "algorithm=stock algorithm.type=stable_baselines3.TD3",
        "algorithm=stock algorithm.type=sb3_contrib.CrossQ",
        "algorithm=tqc_stock algorithm.activation_fn=gelu",
        "algorithm=qrdqn algorithm.activation_fn=silu",
    ],
)
def test_sb3_policy_uses_only_unity_operators(overrides):
    result = run_short_training(
        *overrides.split(),
        "algorithm.net_arch=[8]",
        "++algorithm.options.learning_starts=16",
        "++algorithm.options.batch_size=8",
        "++algorithm.options.buffer_size=100",
        "level.max_steps=4",
        "train.n_envs=4",
        "train.total_steps=32",
    )
    assert_unity_supports_operators(export_model(result["run_dir"]))


def test_untraceable_network_is_not_exported(rejection):
    run_tiny_training("tqc", "algorithm.catalog=custom_catalogs.UntraceableCatalog", "hydra.run.dir=run")
    assert "does not compute what" in rejection("export", "run", "--out", "agent.onnx", "--trust", "custom_catalogs")
    assert not Path("agent.onnx").exists()


def test_player_samples_the_same_actions_from_the_file(onnx_path):
    def collect_actions(model_path):
        player = gridschool.load(model_path, seed=3)
        env = gym.make("BabyAI-GoToLocal-v0")
        actions = []
        for seed in range(20):
            observation, _ = env.reset(seed=seed)
            player.reset()
            reward = 0
            while not reward:
                actions.append(player.act(observation))
                observation, reward, _, truncated, _ = env.step(actions[-1])
                assert not truncated
        return actions

    assert collect_actions(onnx_path) == collect_actions(STORED_RUN)


def test_file_contains_no_source_paths(onnx_path):
    assert b"site-packages" not in onnx_path.read_bytes()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sensor=view", "its sensor.name is map, and this agent's is view"),
        ("sensor.radius=3", "its sensor.radius is 7, and this agent's is 3"),
        ("behavior.actuators=split", "its behavior.actuators is single, and this agent's is split"),
        ("behavior.inference_device=cpu", "cannot run an ONNX file"),
    ],
)
def test_override_incompatible_with_the_file_is_rejected(rejection, onnx_path, override, message):
    assert message in rejection("behavior=inference", f"behavior.model={onnx_path}", override)


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda model, _: model.ClearField("metadata_props"), "does not name its sensor"),
        (lambda model, _: model.ClearField("graph"), "cannot load it"),
        (lambda _, metadata: metadata.update(format=99), "Upgrade gridschool"),
        (lambda _, metadata: metadata["brain"]["sensor"].update(radius=3), "its input obs_1 is"),
        (lambda _, metadata: metadata["brain"].update(body="custom_components.ChildBody"), "name it yourself"),
    ],
    ids=["no_metadata", "no_graph", "newer_format", "wrong_sensor", "untrusted_class"],
)
def test_invalid_file_is_rejected(onnx_path, modify, message):
    model = onnx.load(onnx_path, format="protobuf")
    metadata = json.loads(model.metadata_props[0].value)
    modify(model, metadata)
    for entry in model.metadata_props:
        entry.value = json.dumps(metadata)
    onnx.save(model, "modified.onnx")
    with pytest.raises(InputError, match=message):
        gridschool.load("modified.onnx")


def test_onnxruntime_writes_no_telemetry_files(onnx_path, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_", "CI"))}
    environment["HOME"] = str(tmp_path)
    code = f"import gridschool; gridschool.load({str(onnx_path)!r})"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert list(tmp_path.rglob("*onnxruntime*")) == []


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/*.onnx")), ids=lambda path: path.parent.name)
def test_released_file_still_solves_its_level(path):
    (scores,) = run_inference(path, "eval.episodes=30")["levels"].values()
    assert scores["success_rate"] > 0.9
