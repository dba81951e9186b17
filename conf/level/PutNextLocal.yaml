name: PutNextLocal
description: Move one object beside another
gym_id: BabyAI-PutNextLocal-v0
fallback_gym_ids: []
difficulty: 6
max_steps: 128
expected_optimal_steps: 20
requires_interaction: true
num_objects: 4
involves_language_composition: true
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
