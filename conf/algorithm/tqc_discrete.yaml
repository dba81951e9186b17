# @package _global_
# Truncated Quantile Critics with an actor that has a categorical distribution over the valid actions.
defaults:
  - /shared/quantiles
  - _self_

algorithm:
  name: tqc_discrete
  return_knee: 0.1  # Above this return, the value transform is logarithmic. null disables the transform.
  temperature: 0.03  # The actor is fitted to softmax(Q / temperature).
  shift_gain: 1.0  # The scale of the advantages in the dueling critics.
  actor_loss_weight: 1e-3  # The fraction of the actor's gradient that reaches a shared encoder.
  buffer_size: 20_000
  batch_size: 128
  replay_ratio: 2
