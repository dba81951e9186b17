"""Disjoint ranges of episode seeds for training, validation and testing. All are far above typical manual seeds."""

MAX_RUN_SEED = 2**32 - 1
MAX_EVALUATION_EPISODES = 100_000

FIRST_VALIDATION_SEED = 2**40
# The part of the validation range that confirms a target success rate.
FIRST_CONFIRMATION_SEED = 2**40 + 2**39
# The part of the validation range that calibrates the return predictions of TQC's critics.
FIRST_CALIBRATION_SEED = 2**40 + 2**38
FIRST_TEST_SEED = 2**41


def get_first_training_seed(run_seed: int) -> int:
    """Return the start of the block of 2**48 episode seeds for `run_seed`. Different run seeds share no episode."""
    return (run_seed + 1) << 48
