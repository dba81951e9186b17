# @package _global_
# Imitates train.teacher: recorded demonstrations, or the bot or a trained run on the student's own episodes.
defaults:
  - /shared/network
  - _self_

algorithm:
  name: imitation
  n_steps: auto  # Steps of each environment between two updates. docs/algorithms.md gives the rules of auto.
  n_epochs: 1  # Epochs over each rollout.
  batch_size: auto
  max_grad_norm: 0.5
  muon: false  # Train all large matrices with Muon, and not only the recurrent core's.
  overlap: false  # Update asynchronously, on a second core while the next rollout is collected.
  precision: auto  # bfloat16 in the shared encoder, on a processor where that is faster.

train:
  n_envs: auto
