"""Checks against Unity's real trainer, which `make mlagents` installs and runs. `make test` does not run them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import grpc
import psutil
import pytest
import yaml
from fake_trainer import RECORDED, SERVICE, serve_fake_trainer, write_recording
from helpers import EXAMPLES, MINIMAL_RUN_OVERRIDES, load_result, run_command, run_short_training, start_command

import gridschool

pytestmark = pytest.mark.timeout(1200)
TRAINER_BIN_DIRECTORY = Path(__file__).parents[2] / ".mlagents" / "bin"
IS_RECORDING = bool(os.environ.get("RECORD"))
TRAINER_LOG = Path("trainer.log")
MODEL_FILE = Path("results/check/BabyAI.onnx")
TWO_LEVELS_OVERRIDE = "curriculum.stages=[[GoToObj],[GoToLocal]]"


@pytest.fixture
def port():
    """Return mlagents-learn's fixed port. This fails if it is in use, so that no check connects to another trainer."""
    with socket.create_server(("127.0.0.1", 5004)) as server:
        return server.getsockname()[1]


@contextmanager
def start_program(name, *arguments):
    """Start a program from the trainer's virtual environment, with its output in `TRAINER_LOG`."""
    argv = [TRAINER_BIN_DIRECTORY / name, *map(str, arguments)]
    with TRAINER_LOG.open("w") as log_file:
        process = psutil.Popen(argv, stdout=log_file, stderr=subprocess.STDOUT)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in (*process.children(recursive=True), process):
                member.kill()
        process.wait()


def start_trainer(config_file):
    return start_program("mlagents-learn", config_file, "--run-id=check", "--seed=1")


def build_arguments(port, *overrides):
    return [
        "algorithm=mlagents",
        f"algorithm.port={port}",
        "algorithm.connect_seconds=60",
        "hydra.run.dir=run",
        *overrides,
    ]


def get_child_cpu_seconds():
    usage = getrusage(RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_training(config_file, port, *overrides):
    """Return gridschool's completed process, its CPU seconds, and the trainer's final statistics."""
    with start_trainer(config_file) as trainer:
        initial_cpu_seconds = get_child_cpu_seconds()
        # A forked command would not be a child of this process, so its CPU time would not be counted.
        command = run_command(*build_arguments(port, *overrides), cold_start=True)
        cpu_seconds = get_child_cpu_seconds() - initial_cpu_seconds
        assert command.returncode == 0, command.stderr + TRAINER_LOG.read_text()
        assert trainer.wait(60) == 0, TRAINER_LOG.read_text()
    gauges = json.loads(Path("results/check/run_logs/timers.json").read_text())["gauges"]
    statistics = {name.removeprefix("BabyAI.").removesuffix(".mean"): gauge["value"] for name, gauge in gauges.items()}
    return command, cpu_seconds, statistics


def evaluate_model(*overrides):
    result = gridschool.run(["behavior=inference", f"behavior.model={MODEL_FILE}", "wandb.mode=disabled", *overrides])
    return next(iter(result["levels"].values()))


def write_small_config(max_steps, example="ppo", **network_settings):
    config = yaml.safe_load((EXAMPLES / f"mlagents/{example}.yaml").read_text())
    config["behaviors"]["BabyAI"] |= {"max_steps": max_steps, "summary_freq": max_steps // 2}
    config["behaviors"]["BabyAI"]["network_settings"] = {"hidden_units": 16, "num_layers": 1, **network_settings}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    return "config.yaml"


def save_model_fixture(name):
    if IS_RECORDING:
        RECORDED.mkdir(exist_ok=True)
        shutil.copy(MODEL_FILE, RECORDED / f"{name}.onnx")


def read_script_output():
    return json.loads(TRAINER_LOG.read_text().splitlines()[-1])


def record_session(name, port, overrides, trainer):
    """Run gridschool against `trainer` through a proxy that records each call, and return the completed process."""
    calls = []
    with grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel:
        grpc.channel_ready_future(channel).result(60)

        def forward_call(request, context):
            try:
                response = channel.unary_unary(f"/{SERVICE}/Exchange")(request)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())
            calls.append((request.hex(), response.hex()))
            return response

        with serve_fake_trainer(forward_call) as proxy_port:
            command = run_command(*build_arguments(proxy_port, *overrides))
    assert command.returncode == 0, command.stderr
    assert trainer.wait(60) == 0, TRAINER_LOG.read_text()
    if IS_RECORDING:
        script_output = read_script_output() if name == "script" else None
        write_recording(name, overrides=overrides, calls=calls, seen=script_output)
    return command


@pytest.mark.parametrize("world", ["envpool", "minigrid"])
def test_ppo_model_reproduces_trainer_scores(port, world):
    # Exclude numba's first compilation of the sensors from the timing.
    run_short_training(*MINIMAL_RUN_OVERRIDES)
    _, cpu_seconds, statistics = run_training(EXAMPLES / "mlagents/ppo.yaml", port, "level=GoToObj", f"world={world}")
    result = load_result("run")
    scores = evaluate_model("level=GoToObj")
    trainer_success_rate = statistics["gridschool.success_rate"]
    trainer_return = statistics["Environment.CumulativeReward"]
    wall_seconds = result["train_seconds"]
    env_time_fraction = 1 - result["trainer_seconds"] / wall_seconds
    print(f"\n{result['env_steps']:,} steps in {wall_seconds:.0f} s.")
    print(f"gridschool: {env_time_fraction:.1%} of the wall time, and {cpu_seconds:.1f} s of CPU time.")
    print(f"Success: {trainer_success_rate:.1%} in the trainer, {scores['success_rate']:.1%} in gridschool.")
    print(f"Greedy success: {scores['greedy_success_rate']:.1%}.")
    print(f"Return: {trainer_return:.3f} in the trainer, {scores['mean_return']:.3f} in gridschool.")
    assert trainer_success_rate >= 0.97
    assert scores["success_rate"] >= 0.97
    assert scores["success_rate"] == pytest.approx(trainer_success_rate, abs=0.02)
    assert scores["mean_return"] == pytest.approx(trainer_return, abs=0.03)
    assert env_time_fraction < 0.2
    save_model_fixture("ppo")


def test_sac_trains_with_continuous_actuator(port):
    config_file = EXAMPLES / "mlagents/sac.yaml"
    _, _, statistics = run_training(config_file, port, "level=GoToObj", "algorithm.actions=continuous")
    assert statistics["Losses.Q1Loss"] > 0
    assert evaluate_model("level=GoToObj", "eval.episodes=50")["mean_steps"] > 1


def test_trainer_curriculum_advances(port):
    command, _, statistics = run_training(EXAMPLES / "mlagents/curriculum.yaml", port, TWO_LEVELS_OVERRIDE)
    print("\n" + "\n".join(line for line in command.stdout.splitlines() if "trainer's levels" in line))
    assert statistics["Environment.LessonNumber.level"] == 1
    assert "GoToLocal 100%" in command.stdout
    assert {"gridschool.GoToObj.success_rate", "gridschool.GoToLocal.success_rate"} <= statistics.keys()


def test_recurrent_hybrid_model_runs_in_gridschool(port):
    config_file = write_small_config(3000, memory={"memory_size": 16, "sequence_length": 8})
    run_training(config_file, port, "level=GoToObj", "sensor=view", "behavior.actuators=hybrid", "train.n_envs=16")
    assert evaluate_model("level=GoToObj", "sensor=view", "eval.episodes=50")["mean_steps"] > 1
    save_model_fixture("memory_hybrid")


def test_short_training_completes_through_proxy(port):
    overrides = [TWO_LEVELS_OVERRIDE, "sensor=bare", "train.n_envs=3", "curriculum.max_steps=16"]
    with start_trainer(write_small_config(200, "curriculum")) as trainer:
        assert "The trainer closed" in record_session("learn", port, overrides, trainer).stdout


def test_mlagents_envs_script_steps_agents(port):
    overrides = [
        TWO_LEVELS_OVERRIDE,
        "sensor=bare",
        "train.n_envs=3",
        "behavior.actuators=hybrid",
        "behavior.team_id=2",
    ]
    with start_program("python", Path(__file__).with_name("script.py"), port) as script:
        record_session("script", port, overrides, script)
    assert read_script_output()["name"] == "BabyAI?team=2"


def test_trainer_saves_model_when_budget_is_exhausted(port):
    with start_trainer(write_small_config(10**6)) as trainer:
        assert run_command(*build_arguments(port, "train.total_steps=2000")).returncode == 0
        trainer.wait(30)
    assert load_result("run")["stopped_by"] == "train.total_steps"
    assert MODEL_FILE.exists()


@pytest.mark.parametrize(
    ("signal_number", "signals_workers"), [(signal.SIGINT, True), (signal.SIGKILL, True), (signal.SIGKILL, False)]
)
def test_run_exits_without_traceback_after_trainer_is_signaled(port, signal_number, signals_workers):
    with start_trainer(write_small_config(10**6)) as trainer:
        command = start_command(*build_arguments(port, "algorithm.answer_seconds=5"), until="run/rollouts.jsonl")
        workers = trainer.children(recursive=True)
        trainer.send_signal(signal_number)
        if signals_workers:
            for worker in workers:
                worker.send_signal(signal_number)
        start_time = time.monotonic()
        output, _ = command.communicate(timeout=30)
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
    print(f"\nAfter {time.monotonic() - start_time:.1f} s: {output.splitlines()[-1]}")
    assert "Traceback" not in output
    statuses_by_exit_code = {1: "failed"}
    if signal_number == signal.SIGINT:
        # Between two messages, an interrupted trainer is indistinguishable from a killed one, so both are valid.
        statuses_by_exit_code[0] = "finished"
    assert command.returncode in statuses_by_exit_code
    assert load_result("run")["status"] == statuses_by_exit_code[command.returncode]
