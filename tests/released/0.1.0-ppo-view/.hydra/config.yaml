seed: 0
threads: 1
device: cpu
profile: false
train:
  total_steps: 300000.0
  max_seconds: null
  max_episodes: null
  target_success: 0.98
  n_envs: 256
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
  name: ppo
  n_steps: 16
  n_epochs: 2
  gae_lambda: 0.8
  clip_range: 0.2
  ent_coef: 0.01
  vf_coef: 2.0
  max_grad_norm: 0.5
  catalog: null
  features_dim: 48
  attention_heads: 4
  net_arch:
  - 48
  activation_fn: relu
  share_features_extractor: true
  precision: auto
  learning_rate: 0.003
  final_learning_rate_share: 0.1
  gamma: null
  batch_size: 512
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
  name: view
  n_objects: 12
  stack: 1
world:
  name: envpool
