# @package _global_
# All ten levels from MiniGrid's raw observation. Set train.teacher to a run of experiment=babyai.
defaults:
  - override /algorithm: ppo
  - override /curriculum: babyai
  - override /sensor: bare
  - override /memory: gru
  - override /bonus: explore
  - override /world: envpool

step_caps: native

behavior:
  action_masks: false

algorithm:
  encoder: full
  features_dim: 192
  attention_heads: 6
  batch_size: 2048
  gamma: 0.99
  ent_coef: 0.015
  vf_coef: 1.0
  greedy_share: 0.25
  muon: true
  overlap: true

memory:
  size: 192
  sequence_length: 32
  agenda: true
  odometer: true

bonus:
  weight: 0.008
  interaction_weight: 0.03
  sighting_weight: 0
  fade: false  # Even at a high success rate, the student must learn to explore without revisiting cells.

train:
  total_steps: 28_000_000
  target_success: null
  n_envs: 384
  reward: subgoal
  step_caps: registry  # With native time limits, a few failing episodes would consume most of the steps.

teaching:
  final_share: 0.1
  far_share: 0.15
  side_weight: 10

eval:
  episodes: 1000
  every_steps: 500_000

curriculum:
  # With a teacher, all levels can share one stage. Steps are allocated by each level's failure rate.
  stages:
    - [GoToRedBall, GoToObj, GoToLocal, PickupLoc, OpenDoor, UnlockLocal, GoTo, PutNextLocal, Synth, BossLevel]
  advance_threshold: 0.5
  episodes_per_eval: 40

checkpoint:
  every_steps: 2_000_000
