"""The ML-Agents protocol, tested on messages and models of the real trainer, which `make mlagents` records."""

import json
import socket
import struct
import time
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

import grpc
import numpy as np
import onnx
import pytest
from fake_trainer import RECORDED, read_recording, serve_fake_trainer
from helpers import RELEASED, build_run_spec, load_result
from hypothesis import given
from hypothesis import strategies as st

import gridschool
from gridschool.inference.onnx_session import get_input_columns, import_runtime
from gridschool.integrations.mlagents.academy import Academy
from gridschool.integrations.mlagents.messages import UnityMessage
from gridschool.integrations.mlagents.side_channels import Ranges
from gridschool.integrations.sb3.vec_env import AgentVecEnv
from gridschool.worlds import make_backend

pytestmark = pytest.mark.usefixtures("skip_figures")

PPO_MODEL = RECORDED / "ppo.onnx"
RECURRENT_MODEL = RECORDED / "memory_hybrid.onnx"
SHUTDOWN_MESSAGE = bytes.fromhex("0a03089003")
# The index of a call whose response holds actions.
STEP_CALL = 5


class Replay(NamedTuple):
    process: CompletedProcess
    requests: list[bytes]


@pytest.fixture
def replay(cli):
    """Return a function that runs gridschool against a fake trainer, which sends a recording's responses."""

    def replay_recording(name, *overrides, intercept=None):
        """`intercept` maps the index of a call to a function of (response, gRPC context) that returns the response."""
        recording = read_recording(name)
        responses = [*(response for _, response in recording["calls"]), SHUTDOWN_MESSAGE]
        requests = []

        def handle_request(request, context):
            index = len(requests)
            requests.append(request)
            if intercept and index in intercept:
                return intercept[index](responses[index], context)
            return responses[index]

        with serve_fake_trainer(handle_request) as port:
            arguments = ["algorithm=mlagents", f"algorithm.port={port}", "hydra.run.dir=run", "wandb.mode=disabled"]
            return Replay(cli(*arguments, *recording["overrides"], *overrides), requests)

    return replay_recording


def edit_input(edit):
    """Turn `edit`, which modifies the trainer's part of a parsed message, into an interceptor for `replay`."""

    def intercept(response, _context):
        message = UnityMessage.FromString(response)
        edit(message.unity_input)
        return message.SerializeToString()

    return intercept


@edit_input
def set_newer_protocol_version(unity_input):
    unity_input.initialization_input.protocol_version = "2.0.0"


@edit_input
def drop_handshake(unity_input):
    unity_input.ClearField("initialization_input")


@edit_input
def drop_last_action(unity_input):
    unity_input.rl_input.by_behavior[0].agents.items.pop()


@edit_input
def set_out_of_range_action(unity_input):
    unity_input.rl_input.by_behavior[0].agents.items[0].discrete[0] = 5


@edit_input
def set_nan_action(unity_input):
    unity_input.rl_input.by_behavior[0].agents.items[0].continuous = struct.pack("3f", 0, np.nan, 0)


@edit_input
def truncate_side_channel(unity_input):
    unity_input.rl_input.side_channels = b"short"


def send_shutdown(_response, _context):
    return SHUTDOWN_MESSAGE


def send_invalid_protobuf(_response, _context):
    return b"\xff\xff"


def abort_as_unavailable(_response, context):
    context.abort(grpc.StatusCode.UNAVAILABLE, "x")


def wait_for_client_timeout(response, context):
    while context.is_active():
        time.sleep(0.01)
    return response


@pytest.mark.parametrize("name", ["learn", "script"])
def test_requests_match_those_that_the_real_trainer_accepted(replay, cli, monkeypatch, name):
    with socket.socket() as closed_socket:
        # The connection must ignore this proxy.
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        process, requests = replay(name)
    expected_requests = [request for request, _ in read_recording(name)["calls"]]
    assert requests[1 : len(expected_requests)] == expected_requests[1:]
    handshake = UnityMessage.FromString(requests[0])
    expected_handshake = UnityMessage.FromString(expected_requests[0])
    expected_handshake.unity_output.initialization_output.package_version = (
        handshake.unity_output.initialization_output.package_version
    )
    assert handshake == expected_handshake

    result = load_result("run")
    assert process.returncode == 0
    assert result["status"] == "finished"
    assert result["stopped_by"] == "trainer"
    assert result["levels"] == {}
    assert result["episodes"] > 0
    assert json.loads(Path("run/rollouts.jsonl").read_text())["episodes"] == result["episodes"]
    assert f"success in the last {result['episodes']} episodes" in process.stdout
    assert "sensor=bare" in process.stdout.partition("To test")[2]
    assert "Runs excluded for having no test scores: 1." in cli("report", "run").stdout


def test_steps_decoded_by_the_real_library_match_the_vec_env():
    recording = read_recording("script")
    decoded = recording["seen"]
    run_spec = build_run_spec("algorithm=tqc", *recording["overrides"])
    env = AgentVecEnv(make_backend("minigrid", run_spec.levels, 3), run_spec.behavior)
    env.agent.level_probabilities = np.array([1.0, 0.0])
    env.seed(0)
    mask_columns = get_input_columns(env.layout)["action_masks"]
    sensor_columns = slice(mask_columns.start)
    assert decoded["name"] == "BabyAI?team=2"
    assert decoded["actions"] == [3, [5]]
    assert [size for _, size in decoded["sensors"]] == [*env.layout.sensor_sizes, 3]

    observations = env.reset()
    rewards = np.zeros(3)
    dones = np.zeros(3, bool)
    infos = []
    for step in decoded["steps"]:
        final_infos = [infos[index] for index in step["ended"]]
        assert step["ended"] == dones.nonzero()[0].tolist()
        assert step["observations"] == observations[:, sensor_columns].tolist()
        assert step["forbidden"] == (observations[:, mask_columns] == 0).tolist()
        assert step["rewards"] == np.where(dones, 0, rewards).tolist()
        assert step["last_rewards"] == rewards[dones].tolist()
        assert step["last_observations"] == [
            info["terminal_observation"][sensor_columns].tolist() for info in final_infos
        ]
        assert step["interrupted"] == [info["TimeLimit.truncated"] for info in final_infos]
        assert step["successes"] == [info["is_success"] for info in final_infos]
        env.agent.policy.set_action_buffers(step["continuous"], step["discrete"])
        observations, rewards, dones, infos = env.step_wait()
    assert {is_truncated for step in decoded["steps"] for is_truncated in step["interrupted"]} == {False, True}


def test_environment_parameters_set_the_level_probabilities(replay):
    output = replay("script").process.stdout
    assert [line.partition("levels are ")[2] for line in output.splitlines() if "levels are" in line] == [
        "GoToObj 100%.",
        "GoToLocal 100%.",
        *(f"GoToObj {percent}%, GoToLocal {100 - percent}%." for percent in (33, 75, 50)),
    ]
    # An unknown parameter is logged once.
    assert output.count("'gravity'") == 1


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(1, 16)).filter(lambda pair: pair[0] < pair[1]), min_size=1))
def test_level_probability_is_proportional_to_its_overlap_with_the_ranges(quarter_ranges):
    covered_levels = [quarter // 4 for low, high in quarter_ranges for quarter in range(low, high)]
    overlaps = np.bincount(covered_levels, minlength=4)
    ranges = Ranges([(low / 4, high / 4) for low, high in quarter_ranges])
    assert ranges.compute_probabilities(4) == pytest.approx(overlaps / overlaps.sum())


def test_total_steps_limit_sends_the_shutdown_message(replay):
    process, requests = replay("learn", "train.total_steps=120")
    assert process.returncode == 0
    assert requests[-1] == SHUTDOWN_MESSAGE
    assert load_result("run")["stopped_by"] == "train.total_steps"


def test_statistics_can_be_disabled(replay):
    _, requests = replay("learn", "train.total_steps=120", "algorithm.send_statistics=false")
    assert load_result("run")["episodes"] > 0
    assert not any(UnityMessage.FromString(request).unity_output.rl_output.side_channels for request in requests)


@pytest.mark.parametrize("details", ["Exception calling application: [Errno 32] Broken pipe", "Cancelling all calls"])
def test_trainer_shutdown_before_final_response_exits_zero(replay, details):
    def abort(_response, context):
        context.abort(grpc.StatusCode.UNKNOWN, details)

    assert replay("script", intercept={STEP_CALL: abort}).process.returncode == 0


@pytest.mark.parametrize(
    ("call_index", "interceptor", "message"),
    [
        (0, set_newer_protocol_version, "uses version 2.0.0"),
        (0, drop_handshake, "may be serving another environment"),
        (0, send_invalid_protobuf, "does not implement"),
        (2, send_shutdown, "closed before the first step"),
        (STEP_CALL, drop_last_action, "do not match the 3 agents"),
        (STEP_CALL, set_out_of_range_action, "outside the branches [5]"),
        (STEP_CALL, set_nan_action, "finite"),
        (STEP_CALL, truncate_side_channel, "truncated"),
        (STEP_CALL, abort_as_unavailable, "has stopped or died"),
        (STEP_CALL, wait_for_client_timeout, "has not responded for 1 s"),
    ],
)
def test_trainer_error_fails_the_run_with_a_one_line_message(replay, call_index, interceptor, message):
    process, _ = replay("script", "algorithm.answer_seconds=1", intercept={call_index: interceptor})
    (line,) = process.stderr.splitlines()
    assert message in line
    assert process.returncode == 1
    assert load_result("run")["status"] == "failed"


def test_out_of_range_level_index_fails_the_run(replay, rejection):
    process, requests = replay("script", "curriculum.stages=[[GoToObj]]")
    assert "requests level 1, and this run has only 0 for GoToObj" in process.stderr
    assert requests[-1] == SHUTDOWN_MESSAGE
    assert "mlagents-learn with --resume" in rejection("resume", "run")


def test_connection_timeout_shows_how_to_start_the_trainer(rejection):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        port = closed_socket.getsockname()[1]
        line = rejection("algorithm=mlagents", f"algorithm.port={port}", "algorithm.connect_seconds=0.2")
    assert f"127.0.0.1:{port}" in line
    assert line.endswith("mlagents-learn examples/mlagents/ppo.yaml --run-id=NAME")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("memory=gru", "has its own config"),
        ("algorithm.learning_rate=0.1", "the trainer's own config"),
        ("bonus=explore", "has its own config"),
        ("train.teacher=bot", "has its own config"),
        ("train.target_success=0.9", "neither validates nor tests"),
        ("algorithm.actions=continuous behavior.actuators=split", "its own kinds of action"),
        ("algorithm.host=unix:/some/socket", "algorithm.host"),
        ("train.n_envs=4096", "up to 4 MB"),
    ],
)
def test_override_that_the_trainer_does_not_support_is_rejected(rejection, overrides, message):
    assert message in rejection("algorithm=mlagents", *overrides.split())


def test_message_with_the_maximum_n_envs_is_below_the_grpc_limit(rejection):
    error_line = rejection("algorithm=mlagents", "train.n_envs=4096")
    max_n_envs = int(error_line.split()[-1].strip(".").replace(",", ""))
    academy = Academy(gridschool.make_vec_env("GoToObj", max_n_envs, world="envpool", max_steps=1), True)
    academy.handle_command(UnityMessage().unity_input.rl_input)
    actions = {"behavior": "BabyAI?team=0", "agents": {"items": [{"discrete": [0]}] * max_n_envs}}
    message = academy.handle_command(
        UnityMessage(unity_input={"rl_input": {"by_behavior": [actions]}}).unity_input.rl_input
    )
    assert 0.8 * 2**22 < message.ByteSize() < 2**22


def test_trained_onnx_model_solves_its_level_in_run_and_evaluate(cli):
    inference = ["behavior=inference", f"behavior.model={PPO_MODEL}", "wandb.mode=disabled"]
    scores = gridschool.run([*inference, "level=GoToObj", "eval.episodes=100"])["levels"]
    assert scores["GoToObj"]["success_rate"] > 0.95
    assert cli("evaluate", PPO_MODEL, "--levels", "GoToObj", "--episodes", 100, "--out", "evaluated").returncode == 0
    (job,) = Path("evaluated").glob("*/GoToObj")
    assert load_result(job)["levels"] == scores


def test_recurrent_onnx_model_works_in_run_and_play(cli):
    inference = ["behavior=inference", f"behavior.model={RECURRENT_MODEL}", "wandb.mode=disabled"]
    assert gridschool.run([*inference, "sensor=view", "eval.episodes=1"])["memory"] == "lstm"
    flags = ["--sensor", "view", "--level", "GoToObj", "--episodes", 1, "--out", "video.gif"]
    assert cli("play", RECURRENT_MODEL, *flags).returncode == 0
    assert Path("video.gif").stat().st_size > 1000


def test_recurrent_hybrid_actions_match_onnxruntime():
    agent = gridschool.make_agent("GoToObj", 5, model=RECURRENT_MODEL, sensor="view", greedy=True, max_steps=4)
    session = import_runtime().InferenceSession(RECURRENT_MODEL)
    hidden_states = np.zeros((5, 1, 16), np.float32)
    output_names = ["deterministic_continuous_actions", "deterministic_discrete_actions", "recurrent_out"]
    agent.reset()
    for _ in range(10):
        observations = agent.observations.astype(np.float32)
        inputs = {name: observations[:, columns] for name, columns in get_input_columns(agent.body.layout).items()}
        continuous, discrete, hidden_states = session.run(output_names, inputs | {"recurrent_in": hidden_states})
        assert hidden_states.any()
        hidden_states[agent.step().done_rows] = 0
        actions = agent.body.actuators.stored_actions
        assert actions.continuous_actions.values == pytest.approx(continuous, abs=1e-6)
        assert np.array_equal(actions.discrete_actions.values, discrete)


def test_observation_size_mismatch_names_both_sizes(rejection):
    line = rejection("behavior=inference", f"behavior.model={PPO_MODEL}", "sensor=view")
    for sensor in ("map", "view"):
        sizes = list(gridschool.make_env("GoToObj", sensor=sensor).layout.sensor_sizes)
        assert f"observations of {sizes} values and the branches [7]" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["behavior=inference", f"behavior.model={PPO_MODEL}", "behavior.actuators=split"], "the branches [5, 3]"),
        (["evaluate", PPO_MODEL, "--out", "evaluated"], "--levels"),
        (["play", PPO_MODEL], "--level"),
        (["play", RELEASED / "0.3.0-ppo-map", "--sensor", "view"], "--sensor would do nothing"),
        (["evaluate", "bot", "--levels", "GoTo", "--sensor", "view", "--out", "x"], "--sensor would do nothing"),
    ],
)
def test_arguments_that_do_not_match_the_model_are_rejected(rejection, arguments, message):
    assert message in rejection(*arguments)


def test_onnx_model_from_another_exporter_is_rejected(rejection):
    model = onnx.load(PPO_MODEL)
    del model.graph.output[0]
    onnx.save(model, "other.onnx")
    assert "neither by gridschool" in rejection("behavior=inference", "behavior.model=other.onnx")
