"""The objective that a job returns to a sweeper. It comes from validation, so a search never sees the test seeds."""

import numpy as np

from gridschool.storage.run_directory import RunDirectory


def compute_objective(directory: RunDirectory) -> float | None:
    """Return the objective of a finished run, or `None` if it did not train or its success rate is undefined."""
    config = directory.read_request().settings
    level_names = list(directory.read_result()["levels"])
    validations = [record for record in directory.read_metrics() if "episodes" in record]
    objective = config["eval"]["objective"]
    metric = "success_rate" if objective == "area" else objective
    if not validations:
        return None
    if metric == "success_rate" and any("validation/success_rate" not in record for record in validations):
        return None
    # A level that the curriculum has not activated scores 0.
    curve = [np.mean([record.get(f"validation/{name}/{metric}", 0) for name in level_names]) for record in validations]
    if objective != "area":
        return float(curve[-1])
    # A run that reached its target early keeps its last score for the rest of the budget.
    steps = [record["env_steps"] for record in validations]
    total_steps = max(config["train"]["total_steps"] or 0, steps[-1])
    return float(np.trapezoid([0, *curve, curve[-1]], [0, *steps, total_steps]) / total_steps)
