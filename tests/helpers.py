import csv
import json
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.torch
from fork_server import ForkedCommand
from minigrid.envs.babyai.core import verifier

import gridschool
from gridschool.cli import resume
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.jobs import check_job
from gridschool.utils.files import TEMP_SUFFIX
from gridschool.worlds import Percepts
from gridschool.worlds.registration import make_level

LEVEL_NAMES = [
    "GoToRedBall",
    "GoToObj",
    "GoToLocal",
    "PickupLoc",
    "OpenDoor",
    "UnlockLocal",
    "GoTo",
    "PutNextLocal",
    "Synth",
    "BossLevel",
]
LEARNERS = ["tqc", "tqc_discrete", "sac", "ppo"]
SHORT_RUN_OVERRIDES = [
    "train.total_steps=2560",
    "train.n_envs=32",
    "eval.episodes=4",
    "curriculum.episodes_per_eval=4",
    "wandb.mode=disabled",
]
# A short PPO run, which makes eight updates.
MINIMAL_RUN_OVERRIDES = ["algorithm=ppo", "train.n_envs=4", "train.total_steps=128", "level.max_steps=8"]
# The cheapest training run: one PPO update. On a short budget, the derived `n_steps` and `batch_size` make many more.
ONE_UPDATE_OVERRIDES = [
    "algorithm=ppo",
    "algorithm.n_steps=8",
    "algorithm.batch_size=32",
    "train.n_envs=4",
    "train.total_steps=40",
    "level.max_steps=8",
    "eval.episodes=2",
    "curriculum.episodes_per_eval=2",
    "wandb.mode=disabled",
]
# A few updates of TQC, or of another off-policy algorithm that is selected after these.
SHORT_OFF_POLICY_OVERRIDES = [
    "algorithm.learning_starts=32",
    "algorithm.batch_size=64",
    "train.n_envs=8",
    "train.total_steps=96",
    "level.max_steps=8",
    "eval.episodes=2",
    "curriculum.episodes_per_eval=2",
    "wandb.mode=disabled",
]
BOT_OVERRIDES = ["behavior=heuristic", "eval.episodes=1", "wandb.mode=disabled"]
CURRICULUM_OVERRIDES = [
    "curriculum=single_room",
    "curriculum.advance_threshold=0",
    "train.total_steps=4800",
    "eval.every_steps=1000",
    "checkpoint.every_steps=1500",
]
NO_EARLY_STOP_OVERRIDES = [
    *SHORT_RUN_OVERRIDES,
    "algorithm=ppo",
    "train.total_steps=8e3",
    "train.target_success=null",
    "eval.every_steps=1024",
]
EXAMPLES = Path(__file__).parents[1] / "examples"
RELEASED = Path(__file__).parent / "released"
COMMAND = [sys.executable, "-m", "gridschool"]
ROW = np.arange(1)


def run_short_training(*overrides):
    return gridschool.run([*SHORT_RUN_OVERRIDES, *overrides])


def build_run_spec(*overrides, config_dir=None):
    composer = ConfigComposer(config_dir and str(config_dir))
    return check_job(composer.compose([composer.normalize_override(text) for text in overrides])).run_spec


def write_config(path, text):
    """Write `text` to `path` in the user config directory `mine`."""
    file = Path("mine", path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else text.encode())


def load_weights(run_dir):
    return safetensors.torch.load_file(Path(run_dir) / "model" / "weights.safetensors")


def load_metrics(run_dir):
    return [json.loads(line) for line in (Path(run_dir) / "metrics.jsonl").read_text().splitlines()]


def make_minigrid_env(level):
    return make_level(level.gym_id, level.max_steps)


def get_instruction_groups(instr):
    """Return (instruction, verifier status) for each group of `instr`, in execution order."""
    if isinstance(instr, verifier.BeforeInstr):
        return [(instr.instr_a, instr.a_done), (instr.instr_b, instr.b_done)]
    if isinstance(instr, verifier.AfterInstr):
        return [(instr.instr_b, instr.b_done), (instr.instr_a, instr.a_done)]
    return [(instr, False)]


def get_clauses(group, status):
    if isinstance(group, verifier.AndInstr):
        return [(group.instr_a, group.a_done), (group.instr_b, group.b_done)]
    return [(group, status)]


def to_percepts(observation):
    percepts = Percepts.create_empty(1, len(observation["image"]))
    percepts.put(0, observation)
    return percepts


def observe_episode(env, sensor, seed, choose, limit=10_000):
    """Run one episode and update `sensor`. After the reset and each step, yield whether the episode has succeeded."""
    observation, _ = env.reset(seed=seed)
    sensor.reset(ROW, to_percepts(observation))
    yield False
    for _ in range(limit):
        action = choose(env)
        observation, reward, terminated, truncated, _ = env.step(action)
        sensor.update(ROW, to_percepts(observation), np.array([action], np.int32))
        yield reward > 0
        if terminated or truncated:
            return


def run_command(*arguments, cold_start=False, **popen_options):
    """Run the `gridschool` command in a separate process, and return its `CompletedProcess`.

    The process is forked from a server that has imported the libraries. `cold_start` starts a new interpreter instead,
    which takes several seconds, and so does any of the `popen_options`.
    """
    arguments = [str(argument) for argument in arguments]
    if cold_start or popen_options:
        return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False, **popen_options)
    process = ForkedCommand(arguments)
    stdout, stderr = process.communicate()
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)


def start_command(*arguments, until, cold_start=False, start_new_session=False):
    """Start a command as `run_command` does, and return its process once a file matching `until` is not empty."""
    arguments = [str(argument) for argument in arguments]
    if cold_start:
        process = subprocess.Popen(
            [*COMMAND, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=start_new_session,
        )
    else:
        process = ForkedCommand(arguments, merge_stderr=True, start_new_session=start_new_session)
    wait_until(lambda: any(file.stat().st_size for file in Path().glob(until)), process)
    return process


def wait_until(condition, process):
    """Poll `condition` until it returns true. Fail with the output of `process` if that exits first."""
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.02)


def simulate_killed_run(source, name="killed", checkpoints=1):
    """Copy the finished run `source` to `name`, in the state that SIGKILL leaves.

    The copy has only its oldest `checkpoints` checkpoints, no model, and a truncated last line in metrics.jsonl.
    """
    directory = shutil.copytree(source, Path(name), symlinks=True)
    for checkpoint in sorted((directory / "checkpoints").iterdir())[checkpoints:]:
        checkpoint.rename(checkpoint.with_name(f".{checkpoint.name}{TEMP_SUFFIX}"))
    shutil.rmtree(directory / "model")
    running_fields = {"status": "running", "levels": {}, "env_steps": 0}
    (directory / "result.json").write_text(json.dumps(load_result(directory) | running_fields))
    (directory / "metrics.jsonl").write_text((directory / "metrics.jsonl").read_text()[:-30])
    return directory


def resume_run(*arguments):
    resume.main([str(argument) for argument in arguments])


def load_request(run_dir):
    return json.loads((Path(run_dir) / "run.json").read_text())


def load_result(run_dir):
    return json.loads((Path(run_dir) / "result.json").read_text())


def list_job_directories(sweep):
    return sorted(path.parent for path in Path(sweep).glob("*/run.json"))


def list_job_statuses(sweep):
    return [load_result(directory)["status"] for directory in list_job_directories(sweep)]


def read_log(run_dir):
    return (Path(run_dir) / "gridschool.log").read_text()


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def have_equal_weights(run_dir, other_run_dir):
    weights = load_weights(run_dir)
    other_weights = load_weights(other_run_dir)
    return weights.keys() == other_weights.keys() and all(weights[name].equal(other_weights[name]) for name in weights)


@contextmanager
def limit_file_size(byte_count):
    """Make each write beyond `byte_count` bytes of a file raise `OSError`, as on a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def run_wandb_leet(run_dir, *arguments):
    (run,) = Path(run_dir).glob("wandb/offline-run-*")
    return subprocess.check_output([sys.executable, "-m", "wandb", "leet", *arguments, run], text=True)


def read_wandb(run_dir, *arguments):
    return json.loads(run_wandb_leet(run_dir, *arguments))
