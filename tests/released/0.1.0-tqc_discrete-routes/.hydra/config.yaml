seed: 0
threads: 1
device: cpu
profile: false
train:
  total_steps: 300000.0
  max_seconds: null
  max_episodes: null
  target_success: 0.98
  n_envs: 64
  reward: level
  init_from: null
eval:
  episodes: 100
  every_steps: null
  confirm_episodes: 1000
checkpoint:
  every_steps: 500000
wandb:
  mode: disabled
  project: gridschool
  entity: null
  group: null
  tags: []
algorithm:
  name: tqc_discrete
  n_quantiles: 25
  n_critics: 2
  top_quantiles_to_drop_per_net: 2
  huber_threshold: 1.0
  return_knee: 0.1
  temperature: 0.01
  shift_gain: 1.0
  actor_loss_weight: 0.001
  catalog: null
  features_dim: 48
  attention_heads: 4
  net_arch:
  - 48
  activation_fn: relu
  share_features_extractor: true
  precision: auto
  learning_rate: 0.002
  final_learning_rate_share: 0.1
  gamma: null
  batch_size: 256
  buffer_size: 20000
  learning_starts: 2000
  n_steps: 3
  tau: 0.05
  replay_ratio: 4
  train_freq: null
  gradient_steps: null
level:
  name: UnlockLocal
  description: Fetch the key, then open the locked door
  gym_id: BabyAI-UnlockLocal-v0
  fallback_gym_ids: []
  difficulty: 4
  max_steps: 128
  expected_optimal_steps: 25
  requires_interaction: true
  num_objects: 3
  involves_language_composition: false
  may_end_on_done: false
  may_hide_in_boxes: false
curriculum:
  stages:
  - - ${level.name}
  advance_threshold: 0.8
  episodes_per_eval: 100
  patience: 100
behavior:
  type: default
  name: BabyAI
  team_id: 0
  model: null
  heuristic: bot
  action_masks: true
sensor:
  name: routes
  n_objects: 2
world:
  name: envpool
