name: UnlockLocal
description: Fetch the key, then open the locked door
gym_id: BabyAI-UnlockLocal-v0
fallback_gym_ids: []
difficulty: 4
max_steps: 128
expected_optimal_steps: 25
requires_interaction: true
num_objects: 3
involves_language_composition: false
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
