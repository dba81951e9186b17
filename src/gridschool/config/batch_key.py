"""Decides which runs can train together along a run axis, with the weights that each would get alone."""

from collections.abc import Hashable
from dataclasses import replace

from gridschool.algorithms.registry import is_built_in
from gridschool.config.run_spec import RunSpec
from gridschool.networks.config import ModelConfig
from gridschool.worlds.level_probe import get_level_properties

# torch's CPU kernels reduce rows in blocks, and round a remainder differently. No block then spans two runs.
_ROW_BLOCK_SIZE = 32


def get_batch_key(run_spec: RunSpec) -> Hashable | None:
    """Return a value that is equal for the runs that can share a batch, or `None` if `run_spec` must run alone."""
    if find_batching_restriction(run_spec):
        return None
    learner = run_spec.learner
    context = run_spec.training_context
    brain = run_spec.behavior.brain
    config = run_spec.config
    return (
        learner.name,
        run_spec.network,
        repr(replace(brain, masks=None)),  # type: ignore[arg-type]
        learner.get_row_counts(context),
        context.sequence_length,
        context.has_teacher,
        # A learned entropy coefficient adds a metric.
        isinstance(learner.get_value("ent_coef"), str),
        learner.get_value("precision"),
        config.device,
    )


def find_batching_restriction(run_spec: RunSpec) -> str | None:
    """Return why `run_spec` cannot share a batch with any run, as a phrase that follows "it", or `None` if it can."""
    config = run_spec.config
    if not run_spec.trains:
        return "does not train in this process"
    learner = run_spec.learner
    has_custom_level = not all(get_level_properties(level).is_builtin for level in run_spec.levels)
    # That code may keep global state, and may override what a batch replaces.
    if config.get_import_paths() or has_custom_level or not is_built_in(learner):
        return "has a baseline, a callback, or a class or level of your own"
    # Auxiliary losses and the BabyAI recipe are written for one run.
    if (config.train.teacher and config.teaching.side_weight) or type(run_spec.network) is not ModelConfig:
        return "has auxiliary losses"
    # Several threads split a sum according to its size, and so round it differently in a batch.
    if config.threads + learner.get_extra_thread_count() > 1:
        return "uses several threads"
    # The steps within that limit would depend on the other runs.
    if config.train.max_seconds:
        return "has train.max_seconds"
    if any(count % _ROW_BLOCK_SIZE for count in learner.get_row_counts(run_spec.training_context)):
        return f"has a train.n_envs or a minibatch that is not a multiple of {_ROW_BLOCK_SIZE}"
    return None
