"""A hyperparameter search. A sweeper such as Optuna samples the trials, which then run like other jobs."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf, open_dict

from gridschool.config.run_spec import RunSpec
from gridschool.execution.batch_plan import JobBatch, PlannedJob
from gridschool.execution.job_isolation import record_job_failure
from gridschool.execution.sweep_monitor import supervise_sweep
from gridschool.integrations.hydra.composer import ConfigComposer
from gridschool.integrations.hydra.interpolation import resolve_directory
from gridschool.integrations.hydra.jobs import ValidatedJob, format_hydra_files, write_hydra_files
from gridschool.integrations.hydra.launcher import SweepLauncher, TrialContext, TrialLauncher
from gridschool.integrations.hydra.overrides import (
    check_job_limit,
    format_override,
    get_boundary_overrides,
    get_sweeper_overrides,
)
from gridschool.integrations.hydra.sweep_jobs import SweepValidator, make_sweep_error
from gridschool.integrations.hydra.worker import execute_sweep_job
from gridschool.integrations.optuna import complete_running_trials
from gridschool.storage.migrations.optuna_study import upgrade_study
from gridschool.storage.naming import NON_HYPERPARAMETER_KEYS, Job
from gridschool.storage.run_directory import RunDirectory, RunRequest, find_runs
from gridschool.storage.sweep_directory import HYDRA_FILE, SearchState, SweepDirectory, SweepRecord
from gridschool.utils.dotted_keys import get_override_key
from gridschool.utils.errors import InputError
from gridschool.utils.plugins import get_class_path
from gridschool.worlds.custom_level_wrapper import IS_SUCCESS_HINT
from gridschool.worlds.level_probe import get_level_properties

# Keys that change what the objective measures, besides those of `level`.
_OBJECTIVE_KEYS = ("eval.objective", "step_caps", "train.step_caps", "curriculum.max_steps")
# Keys that do not affect training, besides `NON_HYPERPARAMETER_KEYS`.
_NON_TRAINING_KEYS = ("eval.episodes", "behavior.name", "behavior.team_id")


def run_search(
    composer: ConfigComposer, master_config: DictConfig, overrides: Sequence[str], command: list[str]
) -> None:
    """Start a search, finish an interrupted one, or add trials to a complete one.

    Args:
        composer: Composes each trial.
        master_config: The config of one trial, which selects the sweeper and the launcher.
        overrides: The normalized overrides of the command, including the search space.
        command: The arguments of the command, which are printed if the search is interrupted.
    """
    sweep = SweepDirectory(resolve_directory(master_config, "hydra.sweep.dir"))
    requested_count = master_config.hydra.sweeper.get("n_trials") or 1
    check_job_limit(requested_count, "search", "trials")
    search_space = [*map(composer.normalize_override, get_sweeper_overrides(master_config)), *overrides]
    swept_keys = composer.find_swept_keys(search_space)
    if not swept_keys and not master_config.hydra.sweeper.get("custom_search_space"):
        raise InputError(
            "The search varies no key. Give one a range, such as 'algorithm.learning_rate=interval(1e-4,1e-2)'."
        )
    _reject_unsearchable_keys(swept_keys)
    validator = SweepValidator(composer, master_config, sweep.path, swept_keys, requested_count)
    boundary_jobs = _validate_boundary_jobs(validator, search_space)

    previous_trials = _find_previous_trials(validator, sweep, search_space)
    previous_state = sweep.read().search
    if previous_state and not previous_state.is_complete and previous_state.requested == requested_count:
        total_count = previous_state.total
    else:
        total_count = len(previous_trials) + requested_count
    configs = [job.run_spec.config for job in boundary_jobs]
    # Each trial runs alone.
    examples = [replace(PlannedJob.from_run_spec(sweep.path, job.run_spec), batch_key=None) for job in boundary_jobs]
    master_config.threads = max(config.threads for config in configs)
    launcher = SweepLauncher(master_config, sweep.path, examples, total_count)
    runner = _TrialRunner(replace(validator, job_count=total_count), launcher, overrides, previous_trials)

    state = SearchState([*command, f"hydra.sweep.dir={sweep.path}"], requested_count, total_count, is_complete=False)
    sweep.write(SweepRecord(search=state))
    with supervise_sweep(sweep.path, configs), launcher.open_sweep():
        runner.finish_previous_trials()
        try:
            runner.run_new_trials(max(0, total_count - len(previous_trials)))
        except ValueError:
            # Optuna's sweeper ends by reading the best trial, which raises if all trials have failed.
            statuses = [run.read_result()["status"] for run in find_runs(sweep.path)]
            if statuses != ["failed"] * total_count:
                raise
        sweep.write(SweepRecord(search=replace(state, is_complete=True)))


class _TrialRunner:
    """Runs the sweeper, and validates, stores and launches the trials that it samples."""

    def __init__(
        self,
        validator: SweepValidator,
        launcher: SweepLauncher,
        overrides: Sequence[str],
        previous_trials: list[RunDirectory],
    ) -> None:
        self._validator = validator
        self._launcher = launcher
        self._previous_trials = previous_trials
        parse = validator.composer.parse
        self._hydra_overrides = [override for override in overrides if parse(override).is_hydra_override()]
        self._job_overrides = [override for override in overrides if override not in self._hydra_overrides]
        previous_jobs = [run.read_request().job for run in previous_trials]
        self._next_index = max((job.number + 1 for job in previous_jobs if job), default=0)

    def finish_previous_trials(self) -> None:
        """Finish the interrupted trials, and report to the study every result that it lacks."""
        unfinished = [run for run in self._previous_trials if run.read_result()["status"] not in ("finished", "failed")]
        self._launch_runs(unfinished, 0)
        sweeper_config = self._launcher.master_config.hydra.sweeper
        if url := sweeper_config.get("storage"):
            study_name = sweeper_config.get("study_name")
            upgrade_study(url, study_name)
            complete_running_trials(url, study_name, self._validator.sweep_path, self._previous_trials)

    def run_new_trials(self, count: int) -> None:
        """Let the sweeper sample and run `count` trials."""
        config = deepcopy(self._launcher.master_config)
        hydra = config.hydra
        OmegaConf.set_readonly(hydra, False)
        with open_dict(hydra):
            hydra.launcher = {"_target_": get_class_path(TrialLauncher)}
            if "n_trials" in hydra.sweeper:
                hydra.sweeper.n_trials = count
            sampler = hydra.sweeper.get("sampler")
            # The same seed would sample the first trials again.
            if sampler and sampler.get("seed") is not None:
                sampler.seed += self._next_index
        context = TrialContext(
            self._validator.composer.loader,
            self._launcher.callbacks,  # type: ignore[arg-type]
            launch_trials=self._launch_trials,
        )
        plugins = Plugins.instance()
        plugins.register(TrialLauncher)
        sweeper = plugins.instantiate_sweeper(hydra_context=context, task_function=execute_sweep_job, config=config)
        sweeper.sweep(self._job_overrides)

    def _launch_trials(self, trial_overrides: Sequence[Sequence[str]]) -> list[JobReturn]:
        first_index = self._next_index
        directories = [self._create_trial_directory(overrides) for overrides in trial_overrides]
        runnable = [directory for directory in directories if directory.read_result()["status"] == "waiting"]
        job_returns = dict(zip(runnable, self._launch_runs(runnable, first_index), strict=True))
        return [job_returns.get(directory) or JobReturn(status=JobStatus.COMPLETED) for directory in directories]

    def _launch_runs(self, directories: Sequence[RunDirectory], first_index: int) -> Sequence[JobReturn]:
        return self._launcher.launch([JobBatch((directory.path,)) for directory in directories], first_index)

    def _create_trial_directory(self, overrides: Sequence[str]) -> RunDirectory:
        """Create the run directory of a trial. An invalid trial gets one too, with the error as its result."""
        validator = self._validator
        index = self._next_index
        self._next_index += 1
        try:
            trial = validator.validate_job([*overrides, *self._hydra_overrides], index)
        except InputError as error:
            job = Job(index, validator.job_count, validator.get_swept_values(overrides))
            directory = RunDirectory(validator.sweep_path / job.directory_name)
            directory.create(RunRequest({}, list(overrides), derived_keys=[], setting_digest="", job=job))
            record_job_failure(directory, error)
            return directory
        request = trial.validated.create_request(Job(index, validator.job_count, trial.swept_values))
        directory = RunDirectory(validator.sweep_path / trial.directory_name)
        directory.create(replace(request, is_trial=True))
        write_hydra_files(directory, format_hydra_files(trial.validated))
        return directory


def _reject_unsearchable_keys(keys: Sequence[str]) -> None:
    """Raise `InputError` for a key whose best value would reflect only noise, or an easier objective."""
    for key in keys:
        group = key.partition(".")[0]
        if key == "seed":
            raise InputError(
                "A search would tune the seed, and so select on noise. Give seed one value, and confirm the best "
                "trial on other seeds with a grid sweep."
            )
        if group in NON_HYPERPARAMETER_KEYS or key in _NON_TRAINING_KEYS:
            raise InputError(f"A search cannot tune {key}, since it does not change what a trial learns.")
        if group == "level" or key in _OBJECTIVE_KEYS:
            raise InputError(
                f"A search cannot tune {key}, since it changes what the objective measures. Make one search for each "
                "of its values."
            )


def _validate_boundary_jobs(validator: SweepValidator, search_space: Sequence[str]) -> list[ValidatedJob]:
    """Validate and return the jobs at the lower and upper bounds of `search_space`, which cannot be enumerated."""
    jobs = []
    for overrides in get_boundary_overrides([validator.composer.parse(override) for override in search_space]):
        try:
            job = validator.validate_job(overrides, 0)
            _require_objective(job.validated.run_spec)
        except InputError as error:
            raise make_sweep_error(overrides, error) from error
        jobs.append(job)
    lower = jobs[0]
    upper = jobs[-1]
    if set(lower.validated.run_spec.training_levels) != set(upper.validated.run_spec.training_levels):
        raise InputError("The trials of this search would be validated on different levels, so they do not compare.")
    if "train.total_steps" in validator.swept_keys and upper.validated.run_spec.config.eval.objective == "area":
        raise InputError("A search cannot tune train.total_steps, since eval.objective=area is an average over it.")
    for key, key_error in lower.dropped_keys.items():
        if key in upper.dropped_keys:
            raise make_sweep_error(overrides, key_error)
    return [job.validated for job in jobs]


def _require_objective(run_spec: RunSpec) -> None:
    if not run_spec.trains:
        raise InputError("a search needs jobs that train, since its objective comes from validation.")
    if run_spec.config.eval.objective == "mean_return":
        return
    if not all(get_level_properties(level).has_success_signal for level in run_spec.levels):
        raise InputError(f"success is undefined, so use eval.objective=mean_return. {IS_SUCCESS_HINT}")


def _find_previous_trials(
    validator: SweepValidator, sweep: SweepDirectory, search_space: Sequence[str]
) -> list[RunDirectory]:
    """Return the trials of the same search in `sweep`, or raise `InputError` if it contains a different sweep."""
    has_storage = bool(validator.master_config.hydra.sweeper.get("storage"))
    if has_storage and "?" in str(sweep.path):
        raise InputError(f"Optuna cannot keep its database in '{sweep.path}', since the path holds a '?'.")
    runs = find_runs(sweep.path) if sweep.path.is_dir() else []
    requests = [run.read_request() for run in runs]
    has_same_keys = all(request.job and request.job.swept.keys() <= set(validator.swept_keys) for request in requests)
    is_grid = (sweep.path / HYDRA_FILE).exists()
    if is_grid or not has_storage or not has_same_keys:
        sweep.require_unused()
        return []
    if requests:
        stored_overrides = [override for request in requests for override in request.overrides]
        differences = _get_fixed_overrides(validator, stored_overrides) ^ _get_fixed_overrides(validator, search_space)
        if differences:
            raise InputError(
                f"'{sweep.path}' holds a search that differs in {min(differences)}. Choose another directory."
            )
    return runs


def _get_fixed_overrides(validator: SweepValidator, overrides: Iterable[str]) -> set[str]:
    """Return the canonical text of the `overrides` that all trials share, except those of Hydra and wandb."""
    fixed_overrides = set()
    for override in overrides:
        key = get_override_key(override)
        if key not in validator.swept_keys and not key.startswith(("hydra", "wandb.")):
            fixed_overrides.add(format_override(validator.composer.parse(override)))
    return fixed_overrides
