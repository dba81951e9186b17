seed: 0
step_caps: registry
threads: 1
device: cpu
profile: false
trust: []
algorithm:
  name: tqc
  net_arch:
  - 8
  activation_fn: relu
  learning_rate: 0.002
  final_learning_rate_share: 0.1
  gamma: 0.9
  catalog: null
  features_dim: 8
  attention_heads: 1
  share_features_extractor: true
  n_critics: 2
  batch_size: 256
  buffer_size: 50000
  learning_starts: 500
  n_steps: 3
  tau: 0.1
  replay_ratio: 4.0
  train_freq: 8
  gradient_steps: 1.0
  n_quantiles: 5
  top_quantiles_to_drop_per_net: 2
  huber_threshold: 1.0
  return_knee: 0.03
  precision: float32
  choice_gain: 6.0
  ent_coef: 0.0005
level:
  name: GoToLocal
  description: Go to a named object among distractors
  gym_id: BabyAI-GoToLocal-v0
  fallback_gym_ids: []
  difficulty: 2
  max_steps: 64
  expected_optimal_steps: 15
  requires_interaction: false
  num_objects: 4
  involves_language_composition: false
  may_end_on_done: false
  may_hide_in_boxes: false
  may_change_rules: false
curriculum:
  stages:
  - - GoToLocal
  max_steps: null
  advance_threshold: 0.8
  episodes_per_eval: 4
  patience: 100
  type: null
  options: {}
behavior:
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
  name: BabyAI
  team_id: 0
  model: null
  inference_device: burst
  heuristic: bot
  action_masks: true
sensor:
  name: bare
  max_words: 72
memory:
  name: none
world:
  name: compiled
bonus:
  name: none
train:
  total_steps: 768
  max_seconds: null
  max_episodes: null
  target_success: null
  n_envs: 8
  reward: level
  step_caps: registry
  init_from: null
  teacher: null
  callbacks: []
teaching:
  weight: 1.0
  final_share: 0.05
  far_share: 1.0
  side_weight: 0.0
eval:
  episodes: 4
  every_steps: 8192
  confirm_episodes: 1000
  objective: area
checkpoint:
  every_steps: 500000
wandb:
  mode: disabled
  project: gridschool
  entity: null
  name: null
  group: null
  tags: []
