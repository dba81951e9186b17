# A single stage, with the level that `level=` selects.
stages:
  - ["${level.name}"]
max_steps: null  # One time limit for all levels. null keeps each level's limit.
advance_threshold: 0.8  # Validation success rate that every level needs to complete a stage.
episodes_per_eval: 100  # Validation episodes per level.
patience: 100  # Validations in one stage before a stall warning. Training continues.
type: null  # A custom subclass of LevelChooser, which sets the sampling weights of the active levels.
options: {}  # Keyword arguments of its constructor.
