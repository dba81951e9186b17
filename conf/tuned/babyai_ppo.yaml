# @package _global_
# Tuned hyperparameters that apply when algorithm=ppo and curriculum=babyai are both selected.
algorithm:
  n_steps: 32
  n_epochs: 1
  gae_lambda: 0.9
  ent_coef: 0.02
  features_dim: 128
  attention_heads: 2
  net_arch: [128]
  learning_rate: 2e-3
  final_learning_rate_share: 0
  batch_size: 1024

train:
  n_envs: 512
