# @package _global_
# The keys of every learner with a catalog's networks. A custom option can include it with `- /shared/network`.
algorithm:
  catalog: null  # A custom class that builds the networks.
  # For the next three keys, auto is the value of the model in train.init_from, or follows from the time limits.
  encoder: auto  # The modules for the image and the words of sensor=bare: lean, or the larger and slower full.
  features_dim: auto  # The width of the encoder's output.
  net_arch: auto  # The hidden layers of the actor and of each critic.
  attention_heads: 4  # How many objects the encoder can attend to in parallel.
  activation_fn: relu
  share_features_extractor: true  # One encoder for actor and critics, or one each.
  learning_rate: 3e-3
  final_learning_rate_share: 0.1  # The learning rate decays linearly to this fraction over the budget.
  gamma: auto  # auto derives the discount from the longest time limit.
