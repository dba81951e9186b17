defaults:
  - none
  - _self_

stages:
  - [GoToRedBall, GoToObj]
type: learning_progress.LearningProgress
options:
  floor: 0.02
