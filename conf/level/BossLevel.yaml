name: BossLevel
description: Instructions joined by and, then and after
gym_id: BabyAI-BossLevel-v0
fallback_gym_ids: []
difficulty: 8
max_steps: 512
expected_optimal_steps: 80
requires_interaction: true
num_objects: 10
involves_language_composition: true
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
