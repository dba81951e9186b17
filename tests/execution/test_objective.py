import json

import pytest

from gridschool.execution.objective import compute_objective
from gridschool.storage.run_directory import RunDirectory, RunRequest


def make_validation_record(env_steps, success_rate):
    return {
        "env_steps": env_steps,
        "episodes": 1,
        "validation/success_rate": success_rate,
        "validation/GoToRedBall/success_rate": success_rate,
        "validation/GoToRedBall/mean_return": 0.9,
    }


@pytest.mark.parametrize(("objective", "expected"), [("area", 0.85), ("success_rate", 1), ("mean_return", 0.9)])
def test_objective_uses_only_validation_records(objective, expected):
    config = {"eval": {"objective": objective}, "train": {"total_steps": 1000}}
    directory = RunDirectory("run")
    directory.create(RunRequest(config, [], [], ""))
    directory.write_result({"status": "finished", "levels": {"GoToRedBall": {}}})
    records = [
        make_validation_record(150, 0.5),
        make_validation_record(300, 1),
        {"env_steps": 300, "test/GoToRedBall/success_rate": 0},
    ]
    directory.metrics_file.write_text("\n".join(map(json.dumps, records)))
    assert compute_objective(directory) == pytest.approx(expected)
