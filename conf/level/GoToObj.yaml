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
may_change_rules: false
