name: OpenDoor
description: Open a named door
gym_id: BabyAI-OpenDoor-v0
fallback_gym_ids: []
difficulty: 3
max_steps: 64
expected_optimal_steps: 12
requires_interaction: true
num_objects: 1
involves_language_composition: false
may_end_on_done: false
may_hide_in_boxes: false
may_change_rules: false
