# @package _global_
# Tuned hyperparameters that apply when algorithm=tqc_discrete and curriculum=babyai are both selected.
algorithm:
  top_quantiles_to_drop_per_net: 0
  temperature: 0.01
  shift_gain: 0.3
  return_knee: 1e-5
  learning_rate: 1e-3
  final_learning_rate_share: 0
  gamma: 0.96
  batch_size: 512
  buffer_size: 30_000
  n_steps: 5
  learning_starts: 2000
  replay_ratio: 2

train:
  n_envs: 256
