# @package _global_
# sb3-contrib's TQC unmodified, as a baseline. With 64 environments it replays each step four times, as algorithm=tqc does.
defaults:
  - /shared/stock
  - _self_

algorithm:
  name: tqc_stock
  type: sb3_contrib.TQC
  options:
    batch_size: 256
    buffer_size: 50_000
    learning_starts: 2000
    train_freq: 1
    gradient_steps: 1
    n_steps: 3
    tau: 0.05
    ent_coef: 0.002
    top_quantiles_to_drop_per_net: 2
    policy_kwargs:
      n_quantiles: 25
      n_critics: 2
