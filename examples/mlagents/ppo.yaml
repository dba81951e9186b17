# For mlagents-learn, together with: gridschool algorithm=mlagents level=GoToObj
behaviors:
  BabyAI:  # gridschool's behavior.name
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      num_epoch: 3
      learning_rate: 2.0e-3
      beta: 0.01
      lambd: 0.8
    network_settings:
      hidden_units: 128
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
    time_horizon: 16
    max_steps: 40000
    summary_freq: 10000

# When gridschool stops, save the model and exit instead of waiting for a new environment.
env_settings:
  max_lifetime_restarts: 0
