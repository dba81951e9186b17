defaults:
  - custom
  - _self_

name: LavaRing
# MODULE:ID imports MODULE, which registers ID with gymnasium.
gym_id: lava_ring:LavaRing-v0
max_steps: 64
expected_optimal_steps: 10
