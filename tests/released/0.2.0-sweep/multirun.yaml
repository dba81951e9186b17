hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: 0.2.0-sweep
    subdir: ${prepared_folder:}
    plan:
      swept:
      - algorithm
      - seed
      total: 4
      first: 0
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: gridschool
    header: "gridschool trains reinforcement learning agents on MiniGrid's BabyAI\
      \ levels.\n\n  gridschool [key=value ...]       one run\n  gridschool -m key=a,b\
      \ [...]      a sweep\n  gridschool resume DIR            continue a run or a\
      \ sweep\n  gridschool report DIR...         compare runs\n  gridschool play\
      \ RUN_DIR          a GIF of a trained agent\n  gridschool export RUN_DIR   \
      \     its policy as ONNX\n  gridschool levels                the level table\n"
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    formatters:
      simple:
        format: '[%(asctime)s][HYDRA] %(message)s'
    handlers:
      console:
        class: logging.StreamHandler
        formatter: simple
        stream: ext://sys.stdout
    root:
      level: INFO
      handlers:
      - console
    loggers:
      logging_example:
        level: DEBUG
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: .hydra
  overrides:
    hydra:
    - hydra.sweep.dir='0.2.0-sweep'
    - hydra.sweep.dir='0.2.0-sweep'
    - +hydra.sweep.plan={swept:['algorithm','seed'],total:4,first:0}
    - hydra.sweep.subdir='${prepared_folder:}'
    - hydra.mode=MULTIRUN
    task:
    - algorithm=ppo,tqc
    - seed=1,2
    - algorithm.features_dim=8
    - algorithm.attention_heads=1
    - algorithm.net_arch=[8]
    - train.n_envs=8
    - eval.episodes=10
    - curriculum.episodes_per_eval=10
    - eval.every_steps=1280
    - wandb.mode=disabled
    - level=GoToObj
    - train.total_steps=5120
    - algorithm.batch_size=64
  job:
    name: gridschool
    chdir: null
    override_dirname: algorithm.attention_heads=1,algorithm.batch_size=64,algorithm.features_dim=8,algorithm.net_arch=[8],algorithm=ppo,tqc,curriculum.episodes_per_eval=10,eval.episodes=10,eval.every_steps=1280,level=GoToObj,seed=1,2,train.n_envs=8,train.total_steps=5120,wandb.mode=disabled
    id: ???
    num: ???
    config_name: config
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.3'
    cwd: .
    config_sources:
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: gridschool.conf
      schema: pkg
      provider: main
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      experiment: null
      world: minigrid
      sensor: map
      behavior: default
      curriculum: none
      level: GoToObj
      algorithm: tqc
      tuned: none_tqc
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: default
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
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
  total_steps: 5120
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
  every_steps: 500000
wandb:
  mode: disabled
  project: gridschool
  entity: null
  group: null
  tags: []
algorithm:
  name: tqc
  n_quantiles: 25
  n_critics: 2
  top_quantiles_to_drop_per_net: 2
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
  learning_rate: 0.002
  final_learning_rate_share: 0.1
  gamma: null
  batch_size: 64
  buffer_size: 50000
  learning_starts: 2000
  n_steps: 3
  tau: 0.05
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
