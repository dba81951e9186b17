# @package _global_
# sb3-contrib's QR-DQN unmodified, as a baseline. It has no action masks.
defaults:
  - dqn
  - _self_

algorithm:
  name: qrdqn
  type: sb3_contrib.QRDQN
  options:
    policy_kwargs:
      n_quantiles: 25
