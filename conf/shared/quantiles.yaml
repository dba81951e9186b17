# @package _global_
# The keys of both forms of TQC.
defaults:
  - replay
  - _self_

algorithm:
  n_quantiles: 25  # For each critic.
  top_quantiles_to_drop_per_net: 2  # Dropping the highest from the targets counters overestimation.
  huber_threshold: 1.0  # Errors below it are squared.
  precision: auto  # bfloat16 for the matrix products, on a processor where that is faster.
