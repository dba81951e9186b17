name: GoToLocal
description: Go to a named object among distractors
gym_id: BabyAI-GoToLocal-v0
fallback_gym_ids: []
difficulty: 2
max_steps: 64
expected_optimal_steps: 15
requires_interaction: false
num_objects: 4
involves_language_composition: false
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
