"""Writes run directories with chosen scores, without training, and compares them without rendering figures."""

import csv
import json
from pathlib import Path

from gridschool.reports.comparison import Comparison
from gridschool.reports.csv_export import render_summary_csv
from gridschool.reports.run_loader import read_record
from gridschool.storage.run_directory import find_runs


def write_run(
    name,
    *,
    validations_to_target=3,
    success_rate=1.0,
    status="finished",
    level="A",
    seed=0,
    stages=None,
    overrides=(),
    algorithm=None,
    **hyperparameters,
):
    """Write `runs/<name>` with nine validations, 1,000 steps, 50 episodes and 1 second apart."""
    directory = Path("runs", name)
    directory.mkdir(parents=True)
    algorithm_config = {"name": algorithm, **hyperparameters} if algorithm else hyperparameters
    config = {"seed": seed, "algorithm": algorithm_config, "curriculum": {"stages": stages or [[level]]}}
    request = {"format": 1, "settings": config, "overrides": overrides, "id": name}
    scores = {level: {"success_rate": success_rate, "max_steps": 64, "episodes": 500}} if status == "finished" else {}
    result = {"format": 1, "status": status, "policy": "remote", "sensor": "map", "reward": "level", "levels": scores}
    validations = [
        {
            "env_steps": 1000 * count,
            "episodes": 50 * count,
            "train_seconds": count,
            f"validation/{level}/success_rate": min(1, count / validations_to_target),
        }
        for count in range(1, 10)
    ]
    (directory / "run.json").write_text(json.dumps(request))
    (directory / "result.json").write_text(json.dumps(result))
    (directory / "metrics.jsonl").write_text("".join(json.dumps(metrics) + "\n" for metrics in validations))
    return directory


def update_json(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def load_comparison():
    return Comparison([read_record(run) for run in find_runs(Path("runs"))])


def parse_csv(content):
    return list(csv.DictReader(content.decode("utf-8-sig").splitlines()))


def get_summary_rows():
    return parse_csv(render_summary_csv(load_comparison()))


def get_summary_column(name):
    return [row[name] for row in get_summary_rows()]
