# @package _global_
defaults:
  - /shared/network
  - _self_

algorithm:
  name: a2c
  type: masked_a2c.MaskedA2c
  actions: discrete
  critic: value
  net_arch: [64]
  # Keyword arguments of the constructor.
  options:
    n_steps: 8
    ent_coef: 0.01
    normalize_advantage: true
    use_rms_prop: false
