import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import wandb
import yaml
from helpers import (
    BOT_OVERRIDES,
    EXAMPLES,
    ONE_UPDATE_OVERRIDES,
    load_metrics,
    load_request,
    read_log,
    read_wandb,
    resume_run,
    simulate_killed_run,
    start_command,
)
from wandb_server import WandbServer

import gridschool
from gridschool.utils.dotted_keys import flatten_config

ONLINE_TRAINING = [
    *ONE_UPDATE_OVERRIDES,
    "level.max_steps=2",
    "train.total_steps=128",
    "eval.every_steps=32",
    "checkpoint.every_steps=64",
    "wandb.mode=online",
]
ONLINE_BOT = [*BOT_OVERRIDES, "wandb.mode=online"]


@pytest.fixture
def server(monkeypatch, tmp_path):
    wandb.teardown()
    with WandbServer() as server:
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
        monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))
        monkeypatch.setenv("WANDB_INIT_TIMEOUT", "5")
        yield server
        wandb.teardown()
        server.shutdown()


def get_server_run(server, run_dir):
    return server.runs[load_request(run_dir)["id"]]


def list_uploaded_rows(server, run_dir):
    """Return (env_steps, is_training_row) for each history row on the server. The test's row has no `episodes`."""
    return [(row["env_steps"], "episodes" in row) for row in server.get_history(load_request(run_dir)["id"])]


def list_stored_rows(run_dir):
    """Return the rows of the run directory, in the format and order of `list_uploaded_rows`."""
    rollout_rows = map(json.loads, Path(run_dir, "rollouts.jsonl").read_text().splitlines())
    rows = {(row["env_steps"], "episodes" in row) for row in (*load_metrics(run_dir), *rollout_rows)}
    return sorted(rows, key=lambda row: (row[0], not row[1]))


def run_wandb_cli(*arguments):
    """Run a wandb command against the server in WANDB_BASE_URL."""
    environment = {key: value for key, value in os.environ.items() if key not in ("WANDB_MODE", "WANDB_SERVICE")}
    # `wandb agent` runs the first python on PATH, as in an activated environment.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run([sys.executable, "-m", "wandb", *arguments], check=True, env=environment, timeout=120)


def test_wandb_error_does_not_fail_the_run():
    Path("run").mkdir()
    Path("run/wandb").write_text("a file at the path of wandb's directory")
    assert gridschool.run([*ONE_UPDATE_OVERRIDES, "wandb.mode=offline", "hydra.run.dir=run"])["status"] == "finished"
    assert "wandb failed" in read_log("run")


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", {"project": "pro", "tags": ["a", "b"], "groupName": "gro", "displayName": "nam", "entity": "ent"}),
        (
            "wandb.project=p wandb.tags=[t] wandb.group=g wandb.name=n wandb.entity=e",
            {"project": "p", "tags": ["t"], "groupName": "g", "displayName": "n", "entity": "e"},
        ),
    ],
    ids=["environment", "overrides"],
)
def test_environment_variables_are_the_defaults_of_wandb_keys(server, monkeypatch, overrides, expected):
    for name, value in {"PROJECT": "pro", "TAGS": "a,b", "RUN_GROUP": "gro", "NAME": "nam", "ENTITY": "ent"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    server_run = get_server_run(server, gridschool.run([*ONLINE_BOT, *overrides.split()])["run_dir"])
    assert {key: server_run[key] for key in expected} == expected


def test_online_resume_uploads_each_row_once(server):
    source = gridschool.run(ONLINE_TRAINING)["run_dir"]
    run_id = load_request(source)["id"]
    full_history = server.files[run_id, "wandb-history.jsonl"]
    assert len(full_history) == 5
    # The checkpoint follows the second row.
    for received_count in (0, 1, 3, 5):
        received_rows = full_history[:received_count]
        server.files[run_id, "wandb-history.jsonl"] = received_rows
        server.files[run_id, "wandb-summary.json"] = received_rows[-1:]
        directory = simulate_killed_run(source, f"killed{received_count}")
        resume_run(directory, "wandb.mode=online")
        assert list_uploaded_rows(server, directory) == list_stored_rows(directory), received_count


def test_raised_budget_continues_the_same_wandb_run(server):
    directory = gridschool.run(ONLINE_TRAINING)["run_dir"]
    original_rows = list_stored_rows(directory)
    original_group = get_server_run(server, directory)["groupName"]
    resume_run(directory, "wandb.mode=online", "train.total_steps=192", "threads=2")
    new_rows = [row for row in list_stored_rows(directory) if row[0] > 128]
    assert list_uploaded_rows(server, directory) == original_rows + new_rows
    assert get_server_run(server, directory)["groupName"] == original_group


def test_unreachable_server_leaves_an_offline_run_that_syncs(server, monkeypatch):
    with socket.socket() as closed_socket, monkeypatch.context() as patch:
        closed_socket.bind(("127.0.0.1", 0))
        patch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        patch.setenv("WANDB_INIT_TIMEOUT", "1")
        directory = Path(gridschool.run(ONLINE_TRAINING)["run_dir"])
    assert read_wandb(directory, "summary")["summary"]["status"] == "finished"
    run_wandb_cli("sync", *directory.glob("wandb/offline-run-*"))
    assert list_uploaded_rows(server, directory) == list_stored_rows(directory)


def test_wandb_agent_runs_the_example_sweep(server):
    sweep = yaml.safe_load((EXAMPLES / "wandb_sweep.yaml").read_text())
    sweep["command"] += [*ONLINE_TRAINING, "hydra.run.dir=run"]
    parameters = {key: {"value": 0.004} for key in sweep["parameters"]} | {"algorithm": {"value": "ppo"}}
    server.sweep_config = json.dumps(sweep)
    server.agent_commands = [{"type": "run", "run_id": "trial1", "program": sweep["program"], "args": parameters}]
    run_wandb_cli("agent", "--count", "1", "me/pro/s")

    assert load_request("run")["id"] == "trial1"
    assert load_request("run")["settings"]["algorithm"]["ent_coef"] == 0.004
    server_run = server.runs["trial1"]
    assert server_run["sweep"] == "s"
    assert server_run["project"] == "pro"
    assert list_uploaded_rows(server, "run") == list_stored_rows("run")
    assert sweep["metric"]["name"] in json.loads(server.files["trial1", "wandb-summary.json"][-1])

    # The agent replaces the swept `algorithm` group with its option's name. The group's keys must still be columns.
    config = flatten_config({key: entry["value"] for key, entry in json.loads(server_run["config"]).items()})
    assert config["algorithm"] == "ppo"
    assert config["algorithm.learning_rate"] == 0.004
    assert config["algorithm.n_epochs"] == 2


def test_upload_timeout_does_not_block_the_run(server, monkeypatch):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1")
    server.accepts_uploads = False
    result = gridschool.run(ONLINE_BOT)
    assert result["status"] == "finished"
    assert "wandb sync --include-online" in read_log(result["run_dir"])


def test_sigkill_during_resume_preserves_the_offline_run():
    gridschool.run([*ONLINE_TRAINING, "wandb.mode=offline", "hydra.run.dir=run"])
    original_history = read_wandb("run", "history", "--keys", "env_steps")
    process = start_command(
        "resume", "run", "train.total_steps=10_000_000", until="run/checkpoints/*[2-9]??/model.json"
    )
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.communicate()
    assert read_wandb("run", "history", "--keys", "env_steps") == original_history
