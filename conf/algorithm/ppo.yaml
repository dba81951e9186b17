# @package _global_
# Proximal Policy Optimization, with action masks.
defaults:
  - /shared/network
  - _self_

algorithm:
  name: ppo
  n_steps: auto  # Steps of each environment between two updates. docs/algorithms.md gives the rules of auto.
  n_epochs: 2  # Epochs over each rollout.
  batch_size: auto
  gae_lambda: auto
  clip_range: 0.2
  ent_coef: auto  # The coefficient of the entropy bonus.
  vf_coef: auto  # The coefficient of the value loss.
  greedy_share: auto  # The fraction of the environments that act greedily in training, which teaches the policy to leave loops.
  max_grad_norm: 0.5
  muon: false  # Train all large matrices with Muon, and not only the recurrent core's.
  overlap: false  # Update asynchronously, on a second core while the next rollout is collected.
  precision: auto  # bfloat16 in the shared encoder, on a processor where that is faster.

train:
  n_envs: auto
