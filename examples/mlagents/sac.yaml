# For mlagents-learn, together with: gridschool algorithm=mlagents algorithm.actions=continuous level=GoToObj
# A short smoke test, with untuned hyperparameters.
behaviors:
  BabyAI:
    trainer_type: sac
    hyperparameters:
      batch_size: 128
      buffer_size: 20000
      buffer_init_steps: 1000
      steps_per_update: 64
      learning_rate: 1.0e-3
      init_entcoef: 0.01
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.9
    time_horizon: 16
    max_steps: 10000
    summary_freq: 5000

env_settings:
  max_lifetime_restarts: 0
