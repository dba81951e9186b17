# For mlagents-learn, together with: gridschool algorithm=mlagents 'curriculum.stages=[[GoToObj],[GoToLocal]]'
behaviors:
  BabyAI:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      num_epoch: 3
      learning_rate: 2.0e-3
      beta: 0.01
      lambd: 0.8
    reward_signals:
      extrinsic:
        gamma: 0.9
    time_horizon: 16
    max_steps: 30000
    summary_freq: 10000

environment_parameters:
  level:  # The zero-based index of a level in curriculum.stages.
    curriculum:
      - name: GoToObj
        value: 0
        completion_criteria:
          behavior: BabyAI
          measure: reward
          threshold: 0.6
          min_lesson_length: 100
      - name: GoToLocal
        value: 1

env_settings:
  max_lifetime_restarts: 0
