name: GoToRedBall
description: Go to the red ball, in one room
gym_id: BabyAI-GoToRedBallGrey-v0
fallback_gym_ids: [BabyAI-GoToRedBall-v0]
difficulty: 0
max_steps: 64
expected_optimal_steps: 10
requires_interaction: false
num_objects: 1
involves_language_composition: false
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
