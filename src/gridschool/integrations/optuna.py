"""Synchronizes the Optuna study of a search with its run directories."""

from collections.abc import Sequence
from pathlib import Path

from gridschool.execution.objective import compute_objective
from gridschool.storage.run_directory import RunDirectory
from gridschool.utils.dotted_keys import get_override_key


def complete_running_trials(url: str, study_name: str | None, sweep_path: Path, runs: Sequence[RunDirectory]) -> None:
    """Report a result for each trial that an interrupted search left in the state `RUNNING`.

    Args:
        url: The URL of Optuna's storage.
        study_name: The name of the study. Nothing happens if it does not exist.
        sweep_path: The sweep directory.
        runs: The run directories of the search's trials, oldest first.
    """
    import optuna  # noqa: PLC0415 (optional dependency)
    from optuna.trial import TrialState  # noqa: PLC0415 (optional dependency)

    if study_name not in optuna.get_all_study_names(url):
        return
    study = optuna.load_study(study_name=study_name, storage=url)
    overrides_by_run = {run: run.read_request().overrides for run in runs}
    for trial in study.get_trials(states=[TrialState.RUNNING]):
        sampled = {name.lstrip("+"): f"{name}={value}" for name, value in trial.params.items()}
        matches = [
            run
            for run, overrides in overrides_by_run.items()
            if sampled and all(sampled.get(get_override_key(override), override) == override for override in overrides)
        ]
        if matches:
            # If several runs have the sampled values, the newest belongs to this trial.
            run = matches[-1]
            value = compute_objective(run) if run.read_result()["status"] == "finished" else None
            study.tell(trial.number, value, TrialState.FAIL if value is None else TrialState.COMPLETE)
        elif str(sweep_path) in url:
            # The trial was sampled but never stored. In a shared database, it could belong to another process.
            study.tell(trial.number, state=TrialState.FAIL)
