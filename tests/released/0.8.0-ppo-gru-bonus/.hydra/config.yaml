seed: 0
step_caps: registry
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
  total_steps: 40000
  max_seconds: null
  max_episodes: null
  target_success: null
  n_envs: 256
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
  episodes: 100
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
  features_dim: 32
  attention_heads: 4
  net_arch:
  - 64
  activation_fn: relu
  share_features_extractor: true
  learning_rate: 0.003
  final_learning_rate_share: 0.1
  gamma: null
  name: ppo
  n_steps: 16
  n_epochs: 2
  batch_size: 512
  gae_lambda: 0.8
  clip_range: 0.2
  ent_coef: 0.01
  vf_coef: 2.0
  greedy_share: 0.0
  max_grad_norm: 0.5
  muon: false
  overlap: false
  precision: auto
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
  name: view
  n_objects: 12
  stack: 1
memory:
  name: gru
  size: 16
  turning: true
  agenda: false
  odometer: false
  pointing: false
  sequence_length: 16
world:
  name: minigrid
bonus:
  name: explore
  weight: 0.01
  interaction_weight: 0.1
  sighting_weight: 0.25
  count_carried: true
  fade: true
