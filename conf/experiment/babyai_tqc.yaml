# @package _global_
# The full BabyAI curriculum with TQC, which needs reward shaping: a reward for each completed clause.
defaults:
  - babyai
  - override /algorithm: tqc_discrete

train:
  reward: clause
  total_steps: 9_000_000
