"""The step numbers of the wandb runs that previous releases wrote."""


def count_legacy_records(next_step: int, first_step: int) -> int:
    """Return how many records release 0.2.0 sent to a wandb run, or 0 if a later release wrote the run.

    Release 0.2.0 used a record's index as its step, and later releases use its `env_steps`.

    Args:
        next_step: The step that the resumed wandb run expects next.
        first_step: The step of the run's first record in the current numbering.
    """
    return next_step if next_step <= first_step else 0
