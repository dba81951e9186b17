# @package _global_
# Soft Actor-Critic. The actor gives a score for each action, and the best valid one is executed.
defaults:
  - /shared/replay
  - _self_

algorithm:
  name: sac
  choice_gain: 6.0  # The scale of the action in a critic's input.
  ent_coef: 0.002  # The coefficient of the entropy bonus, or auto.
