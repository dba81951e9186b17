# An Optuna search for algorithm=tqc or tqc_discrete. Repeat the command with the same hydra.sweep.dir to resume it.
defaults:
  - optuna

study_name: tqc_search
storage: sqlite:///${hydra.sweep.dir}/optuna.db
n_trials: 20
max_failure_rate: 1.0
params:
  algorithm.n_quantiles: int(interval(5, 50))
  algorithm.n_critics: int(interval(1, 5))
  algorithm.top_quantiles_to_drop_per_net: int(interval(0, 4))
  algorithm.learning_rate: tag(log, interval(3e-4, 1e-2))
  algorithm.tau: tag(log, interval(0.005, 0.2))
