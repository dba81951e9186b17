name: GoTo
description: Go to a named object, in 3x3 rooms
gym_id: BabyAI-GoTo-v0
fallback_gym_ids: []
difficulty: 5
max_steps: 128
expected_optimal_steps: 30
requires_interaction: true
num_objects: 6
involves_language_composition: false
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
