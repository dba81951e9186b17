# @package _global_
# stable-baselines3's DQN unmodified, as a baseline. It has no action masks.
defaults:
  - /shared/stock
  - _self_

algorithm:
  name: dqn
  type: stable_baselines3.DQN
  options:
    batch_size: 256
    buffer_size: 50_000
    learning_starts: 2000
    train_freq: 1
    gradient_steps: 1
    n_steps: 3
    target_update_interval: 2048
    exploration_fraction: 0.02  # The fraction of the budget over which epsilon decays.
    exploration_final_eps: 0.1
