# @package _global_
# Tuned hyperparameters that apply when algorithm=tqc and curriculum=babyai are both selected.
algorithm:
  features_dim: 128
  net_arch: [128]
  ent_coef: 0.0002
  top_quantiles_to_drop_per_net: 0
  return_knee: 1e-6
  learning_rate: 1e-3
  final_learning_rate_share: 0
  gamma: 0.96
  tau: 0.1
  batch_size: 512
  buffer_size: 30_000
  n_steps: 7
  learning_starts: 2000
  choice_gain: 1.0
  replay_ratio: 2

train:
  n_envs: 256
