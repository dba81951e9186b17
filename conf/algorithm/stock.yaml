# @package _global_
# Any stable-baselines3 algorithm, as in algorithm=stock algorithm.type=stable_baselines3.A2C
defaults:
  - /shared/stock
  - _self_

algorithm:
  name: stock  # Results then name it after its class, as in a2c_stock.
  type: ???
