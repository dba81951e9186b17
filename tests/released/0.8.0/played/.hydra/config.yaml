seed: 0
step_caps: registry
threads: 1
device: cpu
profile: false
trust: []
behavior:
  name: BabyAI
  team_id: 0
  model: tqc-gru-bonus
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
  type: inference_only
train:
  total_steps: 2000000
  max_seconds: null
  max_episodes: null
  target_success: 0.997
  n_envs: 64
  reward: level
  step_caps: null
  init_from: null
  teacher: null
  callbacks: []
teaching:
  weight: 1.0
  final_share: 0.05
  far_share: 1.0
  side_weight: 0.0
eval:
  episodes: 3
  every_steps: null
  confirm_episodes: 1000
  objective: area
checkpoint:
  every_steps: 500000
wandb:
  mode: disabled
  project: ${oc.env:WANDB_PROJECT,gridschool}
  entity: ${oc.env:WANDB_ENTITY,null}
  name: ${oc.env:WANDB_NAME,null}
  group: ${oc.env:WANDB_RUN_GROUP,null}
  tags: ${oc.env:WANDB_TAGS,''}
algorithm:
  catalog: null
  features_dim: 128
  attention_heads: 4
  net_arch:
  - 128
  activation_fn: relu
  share_features_extractor: true
  learning_rate: 0.002
  final_learning_rate_share: 0.1
  gamma: null
  n_critics: 2
  batch_size: 256
  buffer_size: 50000
  learning_starts: 500
  n_steps: 3
  tau: 0.1
  replay_ratio: 4
  train_freq: null
  gradient_steps: null
  n_quantiles: 25
  top_quantiles_to_drop_per_net: 2
  huber_threshold: 1.0
  precision: auto
  name: tqc
  choice_gain: 6.0
  return_knee: 0.03
  ent_coef: 0.0005
level:
  name: GoToRedBall
  description: Go to the red ball, in one room
  gym_id: BabyAI-GoToRedBallGrey-v0
  fallback_gym_ids:
  - BabyAI-GoToRedBall-v0
  difficulty: 0
  max_steps: 64
  expected_optimal_steps: 10
  requires_interaction: false
  num_objects: 1
  involves_language_composition: false
  may_end_on_done: false
  may_hide_in_boxes: false
  may_change_rules: false
curriculum:
  stages:
  - - ${level.name}
  max_steps: null
  advance_threshold: 0.8
  episodes_per_eval: 100
  patience: 100
  type: null
  options: {}
sensor:
  name: map
  n_objects: 12
  radius: 7
  terrain_reach: 4
  locate_named: true
  trail: true
memory:
  name: none
world:
  name: minigrid
bonus:
  name: none
