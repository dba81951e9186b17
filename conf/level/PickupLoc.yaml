name: PickupLoc
description: Pick up an object, perhaps named by its place
gym_id: BabyAI-PickupLoc-v0
fallback_gym_ids: []
difficulty: 3
max_steps: 64
expected_optimal_steps: 14
requires_interaction: true
num_objects: 4
involves_language_composition: false
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
