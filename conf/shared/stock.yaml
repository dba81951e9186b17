# @package _global_
# The keys of every stable-baselines3 baseline. It keeps the library's MlpPolicy, which reads the sensor's flat observation.
algorithm:
  net_arch: [256, 256]  # The policy's hidden layers.
  activation_fn: relu
  learning_rate: 1e-3
  final_learning_rate_share: 0.1  # The learning rate decays linearly to this fraction over the budget.
  gamma: auto  # auto derives the discount from the longest time limit.
  options: {}  # For the constructor. Add one with +algorithm.options.NAME=VALUE.
