seed: 0
threads: 1
device: cpu
profile: false
trust: []
behavior:
  name: BabyAI
  team_id: 0
  model: null
  inference_device: burst
  heuristic: bot
  action_masks: true
  body: null
  actuators: single
  child_sensors: []
  child_actuators: []
  use_child_sensors: true
  use_child_actuators: true
  observables: ignore
  stack: 1
  decision_period: 1
  take_actions_between_decisions: true
  type: default
train:
  total_steps: 2560
  max_seconds: null
  max_episodes: null
  target_success: 0.997
  n_envs: 8
  reward: level
  init_from: null
eval:
  episodes: 10
  every_steps: 1280
  confirm_episodes: 1000
  objective: area
checkpoint:
  every_steps: null
wandb:
  mode: disabled
  project: gridschool
  entity: null
  group: null
  tags: []
algorithm:
  name: tqc
  n_quantiles: 24
  n_critics: 4
  top_quantiles_to_drop_per_net: 1
  huber_threshold: 1.0
  return_knee: 0.03
  ent_coef: 0.0005
  catalog: null
  features_dim: 8
  attention_heads: 1
  net_arch:
  - 8
  activation_fn: relu
  share_features_extractor: true
  precision: auto
  learning_rate: 0.006522102720078268
  final_learning_rate_share: 0.1
  gamma: null
  batch_size: 256
  buffer_size: 50000
  learning_starts: 2000
  n_steps: 3
  tau: 0.005531546552120198
  replay_ratio: 4
  train_freq: null
  gradient_steps: null
level:
  name: GoToObj
  description: Go to a named object
  gym_id: BabyAI-GoToObj-v0
  fallback_gym_ids: []
  difficulty: 1
  max_steps: 64
  expected_optimal_steps: 12
  requires_interaction: false
  num_objects: 2
  involves_language_composition: false
  may_end_on_done: false
  may_hide_in_boxes: false
curriculum:
  stages:
  - - ${level.name}
  advance_threshold: 0.8
  episodes_per_eval: 10
  patience: 100
sensor:
  name: map
  n_objects: 12
  radius: 7
  terrain_reach: 4
  locate_named: true
world:
  name: minigrid
