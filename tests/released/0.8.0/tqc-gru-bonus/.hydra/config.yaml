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
  total_steps: 1024
  max_seconds: null
  max_episodes: null
  target_success: null
  n_envs: 8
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
  episodes: 4
  every_steps: 256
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
  features_dim: 8
  attention_heads: 1
  net_arch:
  - 8
  activation_fn: relu
  share_features_extractor: true
  learning_rate: 0.002
  final_learning_rate_share: 0.1
  gamma: null
  n_critics: 2
  batch_size: 128
  buffer_size: 20000
  learning_starts: 500
  n_steps: 3
  tau: 0.1
  replay_ratio: 2
  train_freq: null
  gradient_steps: null
  n_quantiles: 5
  top_quantiles_to_drop_per_net: 2
  huber_threshold: 1.0
  precision: auto
  name: tqc_discrete
  return_knee: 0.1
  temperature: 0.03
  shift_gain: 1.0
  actor_loss_weight: 0.001
level:
  name: GoToLocal
  description: Go to a named object among distractors
  gym_id: BabyAI-GoToLocal-v0
  fallback_gym_ids: []
  difficulty: 2
  max_steps: 20
  expected_optimal_steps: 15
  requires_interaction: false
  num_objects: 4
  involves_language_composition: false
  may_end_on_done: false
  may_hide_in_boxes: false
  may_change_rules: false
curriculum:
  stages:
  - - GoToRedBall
  - - GoToObj
    - GoToLocal
  - - PickupLoc
  max_steps: null
  advance_threshold: 0
  episodes_per_eval: 4
  patience: 100
  type: null
  options: {}
sensor:
  name: view
  n_objects: 12
  stack: 1
memory:
  name: gru
  size: 8
  turning: true
  agenda: false
  odometer: false
  pointing: false
  sequence_length: 4
world:
  name: minigrid
bonus:
  name: explore
  weight: 0.01
  interaction_weight: 0.1
  sighting_weight: 0.25
  count_carried: true
  fade: true
