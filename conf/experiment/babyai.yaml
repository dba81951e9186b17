# @package _global_
# The full BabyAI curriculum with PPO, which scores highest on it.
defaults:
  - override /algorithm: ppo
  - override /curriculum: babyai
  - override /sensor: routes
  - override /world: envpool

train:
  total_steps: 11_000_000
  target_success: null

eval:
  episodes: 1000
  every_steps: 250_000

curriculum:
  patience: 10

checkpoint:
  every_steps: 2_000_000
