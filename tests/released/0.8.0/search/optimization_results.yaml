name: optuna
best_params:
  algorithm.learning_rate: 0.004853646022034711
best_value: 0.125
