defaults:
  - _self_
  - algorithm: tqc
  - level: GoToRedBall
  - curriculum: none
  - behavior: default
  - sensor: map
  - memory: none
  - world: auto
  - bonus: none
  # Tuned hyperparameters for the selected curriculum and algorithm, if that file exists.
  - optional tuned: ${curriculum}_${algorithm}
  - experiment: null
  - override hydra/job_logging: none
  # Run as many jobs in parallel as CPUs and memory allow. hydra/launcher=basic runs them serially.
  - override hydra/launcher: joblib

seed: 0
step_caps: registry  # Episode time limits from `gridschool levels`. native uses MiniGrid's, as papers do.
threads: 1  # torch threads per job. 1 keeps parallel jobs from competing for cores.
device: cpu  # Or cuda, cuda:N, or auto.
max_batched_runs: auto  # The most jobs of a sweep that one process trains together. 1 disables batching.
profile: false  # Print a profile of the environment step.
trust: []  # Custom classes or modules that a stored model may import.

behavior:
  name: BabyAI
  team_id: 0
  model: null  # A run directory or an .onnx file, for behavior=inference.
  inference_device: burst  # onnxruntime for an ONNX file and otherwise torch. cpu and gpu use torch.
  heuristic: bot  # Or random, or keyboard, for behavior=heuristic.
  action_masks: auto  # Mask actions that cannot help. auto is true if the policy and the levels support masks.
  body: null  # A custom subclass of Body.
  actuators: single  # split and hybrid use separate actuators for movement and interaction.
  child_sensors: []  # Custom sensors, in addition to the main sensor.
  child_actuators: []
  use_child_sensors: true
  use_child_actuators: true
  observables: ignore  # Which of a body's observables are included. Or exclude_inherited, or examine_all.
  stack: 1  # Number of consecutive outputs that each sensor stacks.
  decision_period: 1  # Environment steps per decision.
  take_actions_between_decisions: true  # Repeat the last action. false takes a no-op action.

# Training stops when any of the first four keys' limits is reached. null disables a limit.
train:
  total_steps: 2_000_000
  max_seconds: null
  max_episodes: null
  target_success: 0.997
  n_envs: 64  # Number of parallel environments.
  reward: level  # The environment's reward. success, clause and subgoal are shaped rewards.
  step_caps: auto  # Time limits for training and validation only: registry or native. auto uses step_caps.
  init_from: null  # A run directory whose weights initialize the networks.
  teacher: null  # The policy to imitate: bot, a run directory, or a directory of demonstrations.
  callbacks: []  # stable-baselines3 callbacks, each as an import path or as {type, options}.

# The loss terms for train.teacher.
teaching:
  weight: 1.0  # Coefficient of the distillation loss, which is added to PPO's loss.
  final_share: 0.05  # The coefficient decays linearly to this fraction over the training budget.
  far_share: 1.0  # Relative weight of a teacher with sensor=routes while its target is distant or unseen.
  side_weight: 0.0  # Coefficient of the auxiliary loss that predicts the teacher's binary sensor features.

eval:
  episodes: 500  # Test episodes per level.
  every_steps: auto  # Steps between validations, or a list by stage. auto derives it from the time limits.
  confirm_episodes: 1000  # Additional episodes that must confirm train.target_success.
  objective: area  # The objective that a search maximizes. Or success_rate, or mean_return.

checkpoint:
  every_steps: 500_000

# No data is uploaded unless the mode is online.
wandb:
  mode: ${oc.env:WANDB_MODE,offline}
  project: ${oc.env:WANDB_PROJECT,gridschool}
  entity: ${oc.env:WANDB_ENTITY,null}
  name: ${oc.env:WANDB_NAME,null}  # null derives the name from the varied keys.
  group: ${oc.env:WANDB_RUN_GROUP,null}  # null groups runs that differ only in seed.
  tags: ${oc.env:WANDB_TAGS,''}  # A list, or a comma-separated string.

hydra:
  job:
    name: gridschool
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}-sweep
    subdir: auto  # The job's number and its swept values.
