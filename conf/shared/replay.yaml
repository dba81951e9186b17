# @package _global_
# The keys of the off-policy learners.
defaults:
  - network
  - _self_

algorithm:
  n_critics: 2
  batch_size: 256
  buffer_size: 50_000
  learning_starts: 500  # Steps that are collected before the first update.
  n_steps: 3  # Rewards that a target sums before it bootstraps.
  tau: 0.3  # The Polyak coefficient of the target critics.
  replay_ratio: 4  # Transitions replayed for each one collected, whatever train.n_envs is.
  train_freq: auto  # auto derives these two from replay_ratio.
  gradient_steps: auto
