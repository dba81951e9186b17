name: optuna
best_params:
  algorithm.learning_rate: 0.0008660383094597553
  algorithm.n_critics: 4
  algorithm.n_quantiles: 24
  algorithm.tau: 0.008591752253879342
  algorithm.top_quantiles_to_drop_per_net: 0
best_value: 0.45
