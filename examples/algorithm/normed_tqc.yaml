# @package _global_
defaults:
  - tqc
  - _self_

algorithm:
  catalog: normed_critics.NormedCritics
