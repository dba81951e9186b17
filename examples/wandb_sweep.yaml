# A hyperparameter search that wandb's server controls. See docs/wandb.md for the commands.
program: gridschool
method: bayes
run_cap: 20
metric:
  name: objective
  goal: maximize
parameters:
  algorithm.learning_rate:
    distribution: log_uniform_values
    min: 0.0003
    max: 0.01
  algorithm.ent_coef:
    values: [0.003, 0.01, 0.03]
command:
  - ${interpreter}
  - -m
  - ${program}
  - algorithm=ppo
  - level=GoToLocal
  - train.total_steps=1e5
  - wandb.mode=online
  - ${args_no_hyphens}
