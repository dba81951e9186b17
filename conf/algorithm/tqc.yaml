# @package _global_
# Truncated Quantile Critics. The actor gives a score for each action, and the best valid one is executed.
defaults:
  - /shared/quantiles
  - _self_

algorithm:
  name: tqc
  choice_gain: 6.0  # The scale of the action in a critic's input.
  return_knee: 0.03  # Above this return, the value transform is logarithmic. null disables the transform.
  ent_coef: 0.0005  # The coefficient of the entropy bonus, or auto.
