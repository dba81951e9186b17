"""The differences between the files of a current run directory and those of previous releases."""

from gridschool.storage.run_directory import RunDirectory, RunRequest
from gridschool.utils.errors import InputError

# Release 0.1 wrote no run.json, so only these files record its config.
LEGACY_CONFIG_FILES = (".hydra/config.yaml", ".hydra/overrides.yaml")


def require_request_file(run: RunDirectory) -> None:
    """Raise `InputError` if `run` is from release 0.1, which stored neither a request nor checkpoints."""
    if not run.request_file.exists():
        raise InputError(
            f"'{run.path}' has no {run.request_file.name}, so it cannot be resumed: release 0.1 saved only weights. "
            "Start a new run from them with train.init_from."
        )


def check_output_conflicts(run: RunDirectory, request: RunRequest) -> None:
    """Raise `InputError` if resuming a run from before release 0.6 would overwrite a file of the user.

    Such a run has no provenance, and wrote none of the outputs that release 0.6 added.
    """
    if any(provenance.versions for provenance in request.provenances):
        return
    for path in (run.episodes_file, run.rollouts_file, run.best_directory):
        if path.exists():
            raise InputError(f"The run would replace '{path}', which it did not write. Move it elsewhere.")
